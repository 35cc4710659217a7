"""A model file's own hash: the SHA-256 of the whole file, with zeros in the place where its card holds that hash."""

import hashlib
import json
from mmap import mmap

from pydantic import ValidationError

from fedwright.api.card import METADATA_KEY, UNHASHED, ModelCard
from fedwright.errors import InputError


def with_hash(data: bytes) -> bytes:
    """`data` is a safetensors file whose metadata is `ModelCard.metadata()` of a card that has no hash yet."""
    at = _place(data, UNHASHED)
    assert at is not None
    return b"".join([data[:at], _digest(data, at).encode(), memoryview(data)[at + len(UNHASHED) :]])


def verified_card(data: bytes | mmap, name: object) -> ModelCard:
    """The card of a file that safetensors can read. Cards of format 1 have no hash to verify."""
    metadata = json.loads(_header(data)).get("__metadata__") or {}
    if METADATA_KEY not in metadata:
        raise InputError(
            f"{name} has no fedwright metadata, so its classes are unknown; give an experiment's model.safetensors"
        )
    try:
        card = ModelCard.model_validate_json(metadata[METADATA_KEY])
    except ValidationError as error:
        first = error.errors()[0]
        wrong = ".".join(map(str, first["loc"])) or first.get("ctx", {}).get("field", "its JSON")
        raise InputError(f"{name}'s metadata ({wrong}) is damaged or from a newer release; upgrade fedwright") from None
    if card.format > 1 or card.sha256 != UNHASHED:
        at = _place(data, card.sha256)
        if at is None or _digest(data, at) != card.sha256:
            raise InputError(
                f"{name} is damaged or was edited: its contents do not match the hash that it carries; copy the model "
                "again"
            )
    return card


def _header(data: bytes | mmap) -> bytes:
    return data[8 : 8 + int.from_bytes(data[:8], "little")]


def _place(data: bytes | mmap, sha256: str) -> int | None:
    """The card is JSON within the header's JSON, so no name in it can have quotes that are escaped like these."""
    key = rb"\"sha256\":\""
    at = _header(data).find(key + sha256.encode())
    return None if at < 0 else 8 + at + len(key)


def _digest(data: bytes | mmap, at: int) -> str:
    with memoryview(data) as view:
        digest = hashlib.sha256(view[:at])
        digest.update(UNHASHED.encode())
        digest.update(view[at + len(UNHASHED) :])
    return digest.hexdigest()
