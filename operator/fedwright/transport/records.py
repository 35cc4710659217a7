"""How documents and tensors sit in a Flower message.

A set of tensors is one `Array` that holds a safetensors file, so the same bytes are sent, spooled and checkpointed.
"""

import weakref
from pathlib import Path
from typing import TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import BaseModel

STYPE = "safetensors"
SENDER = "sender"
"""The record that names a reply's site. `StreamGrid` overwrites it with the name in the site's certificate."""

_BODY, _TENSORS = "body", "tensors"
_Body = TypeVar("_Body", bound=BaseModel)
_Record = TypeVar("_Record", ArrayRecord, ConfigRecord)


class Spooled(Array):
    """An array whose bytes are in a file, which lasts as long as the array does."""

    def __init__(self, path: Path) -> None:
        super().__init__("uint8", (0,), STYPE, b"")
        self.path = path
        weakref.finalize(self, path.unlink, missing_ok=True)


def as_array(data: bytes) -> Array:
    return Array("uint8", (len(data),), STYPE, data)


def content(body: BaseModel | str | None, **tensors: bytes | None) -> RecordDict:
    records = RecordDict()
    if body is not None:
        records[_BODY] = ConfigRecord({"json": body if isinstance(body, str) else body.model_dump_json()})
    if arrays := {name: as_array(data) for name, data in tensors.items() if data is not None}:
        records[_TENSORS] = ArrayRecord(arrays)
    return records


def of_kind(records: RecordDict, kind: type[_Record]) -> dict[str, _Record]:
    """Flower's own views form reference cycles, which would keep every round's models until the next collection."""
    return {name: record for name, record in records.items() if isinstance(record, kind)}


def body_of(records: RecordDict, kind: type[_Body]) -> _Body:
    """Raises ValueError unless the message holds a valid `kind`."""
    return kind.model_validate_json(str(of_kind(records, ConfigRecord).get(_BODY, ConfigRecord()).get("json", "")))


def array_of(records: RecordDict, name: str) -> Array | None:
    return of_kind(records, ArrayRecord).get(_TENSORS, ArrayRecord()).get(name)


def bytes_of(records: RecordDict, name: str) -> bytes | None:
    array = array_of(records, name)
    if isinstance(array, Spooled):
        return array.path.read_bytes()
    return None if array is None else array.data


def parts(records: RecordDict) -> list[bytes]:
    """All that a message carries: its body, and then its arrays."""
    bodies = [str(text).encode() for text in of_kind(records, ConfigRecord).get(_BODY, ConfigRecord()).values()]
    return [*bodies, *(array.data for record in of_kind(records, ArrayRecord).values() for array in record.values())]


def sign(records: RecordDict, site: str) -> RecordDict:
    records[SENDER] = ConfigRecord({"site": site})
    return records


def sender_of(records: RecordDict) -> str:
    return str(of_kind(records, ConfigRecord)[SENDER]["site"])
