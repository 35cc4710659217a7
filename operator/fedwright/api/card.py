"""The metadata of a stored model: all that is needed to predict with it."""

from typing import Literal, Self

from pydantic import Field

from fedwright.api.base import Document
from fedwright.api.catalog import MODEL_PATTERN, STRATEGIES
from fedwright.api.images import Preprocessing
from fedwright.api.plan import LOCAL, Run
from fedwright.api.task import AnbStandard, Head

METADATA_KEY = "fedwright"


class ModelCard(Document):
    format: Literal[1] = 1
    model: str = Field(pattern=MODEL_PATTERN)
    head: Head
    strategy: str = Field(pattern=f"^({'|'.join([*STRATEGIES, LOCAL])})$")
    classes: list[str] = Field(min_length=2, max_length=100)
    preprocessing: Preprocessing
    group_norm: bool = False
    """Whether GroupNorm stands in for BatchNorm, as differential privacy needs."""
    complete: bool
    """False for a global model that lacks the sites' private parts."""
    site: str | None = None
    """The site whose own model this is."""
    synthetic: bool
    anb_standard: AnbStandard | None
    angle_error: float | None
    """A landmark model's root mean square error on validation data, in degrees."""

    @classmethod
    def of(cls, run: Run, **rest: object) -> Self:
        shared = run.model_dump(include={"head", "strategy", "classes", "preprocessing", "group_norm"})
        return cls.model_validate({"model": run.model.name, **shared, **rest})

    def metadata(self) -> dict[str, str]:
        # One key, because safetensors orders several at random and equal models should be equal files.
        return {METADATA_KEY: self.model_dump_json()}
