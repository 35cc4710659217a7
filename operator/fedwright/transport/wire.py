"""A message as gRPC frames: one JSON head, then the bytes of its arrays in chunks."""

import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import Field, NonNegativeInt, ValidationError

from fedwright.api.base import Document
from fedwright.transport.records import Spooled, as_array, of_kind

CHUNK = 1 << 20
MAX_HEAD = 16 << 20
MAX_ARRAY_BYTES = 8 << 30
_MAX_ITEMS = 8

_Name = Annotated[str, Field(max_length=64)]


class WireError(Exception):
    """The peer sent something that is no message, or one past a limit."""


class ArrayHead(Document):
    record: _Name
    name: _Name
    size: NonNegativeInt
    repeat: bool = False
    """The bytes are those last sent under these names on this stream, and do not follow."""


class Head(Document):
    type: _Name = ""
    group: _Name = ""
    error: _Name | None = None
    finished: bool = False
    succeeded: bool = False
    configs: dict[_Name, Annotated[dict[_Name, str], Field(max_length=_MAX_ITEMS)]] = Field({}, max_length=_MAX_ITEMS)
    arrays: list[ArrayHead] = Field([], max_length=_MAX_ITEMS)


class Sender:
    """One direction of one stream. With `remember`, an array that the peer already holds is not sent again."""

    def __init__(self, *, remember: bool) -> None:
        self._sent: dict[tuple[str, str], bytes] | None = {} if remember else None

    def frames(self, head: Head, records: RecordDict | None = None) -> Iterator[bytes]:
        records = records or RecordDict()
        arrays = {
            (r, name): array.data
            for r, record in of_kind(records, ArrayRecord).items()
            for name, array in record.items()
        }
        known = self._sent or {}
        heads = [
            ArrayHead(record=record, name=name, size=len(data), repeat=known.get((record, name)) is data)
            for (record, name), data in arrays.items()
        ]
        if self._sent is not None and arrays:
            self._sent = arrays
        configs = {name: dict(record) for name, record in of_kind(records, ConfigRecord).items()}
        yield head.model_copy(update={"configs": configs, "arrays": heads}).model_dump_json().encode()
        for array, data in zip(heads, arrays.values(), strict=True):
            if not array.repeat:
                for start in range(0, len(data), CHUNK):
                    yield data[start : start + CHUNK]


class Receiver:
    """One direction of one stream. With a `spool` folder, it keeps nothing, and a large message goes to disk."""

    def __init__(self, frames: Iterator[bytes], spool: Path | None = None, spool_above: int = -1) -> None:
        self._frames, self._spool, self._spool_above = frames, spool, spool_above
        self._last: dict[tuple[str, str], Array] = {}
        self.bytes_read = 0

    def read(self, limit: int = MAX_ARRAY_BYTES) -> tuple[Head, RecordDict]:
        """The next message, whose arrays may total `limit` bytes. Raises EOFError if the stream ends first."""
        try:
            head = Head.model_validate_json(self._next(MAX_HEAD))
        except ValidationError:
            raise WireError("a message's head is malformed") from None
        if (size := sum(array.size for array in head.arrays)) > limit:
            raise WireError(f"a message of {size:,} bytes is past the limit of {limit:,}")
        if {array.record for array in head.arrays} & set(head.configs):
            raise WireError("a message names one record twice")
        records = RecordDict({name: ConfigRecord(dict(values)) for name, values in head.configs.items()})
        arrays = {(array.record, array.name): self._array(array, size) for array in head.arrays}
        grouped: dict[str, ArrayRecord] = {}
        for (record, name), array in arrays.items():  # one by one, since the constructor would copy a `Spooled`
            grouped.setdefault(record, ArrayRecord())[name] = array
        records.update(grouped)
        if arrays and self._spool is None:
            self._last = arrays
        return head, records

    def _array(self, head: ArrayHead, total: int) -> Array:
        if head.repeat:
            if (known := self._last.get((head.record, head.name))) is None:
                raise WireError("a message repeats an array that was never sent")
            return known
        if self._spool is None or total <= self._spool_above:
            return as_array(b"".join(self._chunks(head.size)))
        spooled = Spooled(self._spool / uuid.uuid4().hex)
        with spooled.path.open("wb") as file:
            file.writelines(self._chunks(head.size))
        return spooled

    def _chunks(self, size: int) -> Iterator[bytes]:
        for start in range(0, size, CHUNK):
            expected = min(CHUNK, size - start)
            if len(chunk := self._next(expected)) != expected:
                raise WireError("a chunk is shorter than its head announced")
            yield chunk

    def _next(self, limit: int) -> bytes:
        if (frame := next(self._frames, None)) is None:
            raise EOFError
        if len(frame) > limit:
            raise WireError("a frame is longer than it may be")
        self.bytes_read += len(frame)
        return frame
