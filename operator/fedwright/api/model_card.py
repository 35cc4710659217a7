"""The metadata of a stored model: all that is needed to predict with it, and the file's own hash.

The hash is the SHA-256 of the whole file, with zeros in the place where the card holds it.
"""

import hashlib
import json
from collections.abc import Mapping
from mmap import mmap
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from fedwright.api.base import Document
from fedwright.api.catalog import MODEL_PATTERN, STRATEGIES
from fedwright.api.images import DECODING, DataSummary, Preprocessing
from fedwright.api.planning.plan import LOCAL, Run
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.task import SPECS, Head
from fedwright.common.errors import InputError
from fedwright.tasks import kind_with
from fedwright.tasks.interface.prediction import ModelDetails, Predictions
from fedwright.tasks.interface.scoring import Calibration

METADATA_KEY = "fedwright"
UNHASHED = "0" * 64


class ModelCard(Document):
    format: Literal[1, 2] = 2
    model: str = Field(pattern=MODEL_PATTERN)
    head: Head
    strategy: str = Field(pattern=f"^({'|'.join([*STRATEGIES, LOCAL])})$")
    classes: list[str] = Field(min_length=1, max_length=100)
    """The names of the model's outputs."""
    preprocessing: Preprocessing
    decoding: int = Field(1, ge=1, le=DECODING)
    """The version of decoding that it was trained on."""
    group_norm: bool = False
    """Whether GroupNorm stands in for BatchNorm, as differential privacy needs."""
    complete: bool
    """False for a global model that lacks the sites' private parts."""
    site: str | None = None
    """The site whose own model this is."""
    synthetic: bool
    details: ModelDetails | None = None
    calibration: Calibration | None = None
    sha256: str = Field(UNHASHED, pattern=r"^[0-9a-f]{64}$")
    """Of the file that holds this card, as `api/model_card.py` defines it. Format 1 has none."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: object) -> object:
        """Format 1 had its kinds' own fields among the common ones."""
        if not isinstance(fields, dict) or fields.get("format") != 1:
            return fields
        if not any(fields.get("head") in spec.heads for spec in SPECS):
            return fields
        common = {key: fields[key] for key in map(to_camel, cls.model_fields) if key in fields}
        return fields if common == fields else kind_with(fields["head"]).predictions.from_format_1(fields) | common

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if wrong := "classes" if len(set(self.classes)) < len(self.classes) else self.predictions.contradiction():
            raise PydanticCustomError("contradiction", "{field} contradicts the other fields", {"field": wrong})
        return self

    @classmethod
    def of(
        cls,
        run: Run,
        spec: ExperimentSpec,
        calibration: Calibration | None,
        *,
        complete: bool = True,
        site: str | None = None,
    ) -> Self:
        return cls(
            **run.model_dump(include={"head", "strategy", "classes", "preprocessing", "group_norm"}),
            model=run.model.name,
            decoding=DECODING,
            complete=complete,
            site=site,
            synthetic=any(each.data.synthetic for each in spec.sites),
            details=kind_with(run.head).predictions.details(spec.task, spec.site(site).data if site else None),
            calibration=calibration,
        )

    @property
    def predictions(self) -> Predictions:
        return kind_with(self.head).predictions(self)

    def outdated(self, sites: Mapping[str, DataSummary]) -> str | None:
        """Why the model does not suit these sites' images as they are decoded now."""
        if changed := [name for name, data in sorted(sites.items()) if data.decoding > self.decoding]:
            return (
                f"this release decodes images of site {' and site '.join(changed)} differently from the one that "
                "trained it, so it must be retrained"
            )
        return None

    def metadata(self) -> dict[str, str]:
        # One key, because safetensors orders several at random and equal models should be equal files.
        return {METADATA_KEY: self.model_dump_json()}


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
