"""The metadata of a stored model: all that is needed to predict with it."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from fedwright.api.base import Document
from fedwright.api.calibration import Calibration
from fedwright.api.catalog import MODEL_PATTERN, STRATEGIES
from fedwright.api.images import DECODING, DataSummary, Preprocessing
from fedwright.api.plan import LOCAL, Run
from fedwright.api.task import SKELETAL_CLASSES, AnbStandard, Head

METADATA_KEY = "fedwright"
UNHASHED = "0" * 64


class ModelCard(Document):
    format: Literal[1, 2] = 2
    model: str = Field(pattern=MODEL_PATTERN)
    head: Head
    strategy: str = Field(pattern=f"^({'|'.join([*STRATEGIES, LOCAL])})$")
    classes: list[str] = Field(min_length=2, max_length=100)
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
    anb_standard: AnbStandard | None
    calibration: Calibration = Calibration()
    sha256: str = Field(UNHASHED, pattern=r"^[0-9a-f]{64}$")
    """Of the file that holds this card, as `api/model_file.py` defines it. Format 1 has none."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: object) -> object:
        if isinstance(fields, dict) and fields.get("format") == 1 and "angleError" in fields:
            rest = {name: value for name, value in fields.items() if name != "angleError"}
            return rest | {"calibration": {"angleError": fields["angleError"]}}
        return fields

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        measures_anb = self.anb_standard and self.calibration.angle_error is not None
        sound = {
            "classes": len(set(self.classes)) == len(self.classes),
            "head": self.head != "landmarks" or (measures_anb and len(self.classes) == len(SKELETAL_CLASSES)),
            "calibration": self.calibration.fits(len(self.classes)),
        }
        if wrong := [field for field, holds in sound.items() if not holds]:
            raise PydanticCustomError("contradiction", "{field} contradicts the other fields", {"field": wrong[0]})
        return self

    @classmethod
    def of(cls, run: Run, **rest: object) -> Self:
        shared = run.model_dump(include={"head", "strategy", "classes", "preprocessing", "group_norm"})
        return cls.model_validate({"model": run.model.name, "decoding": DECODING, **shared, **rest})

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
