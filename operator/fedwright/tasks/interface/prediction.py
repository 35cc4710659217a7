"""What a stored model answers. It imports no torch, so that `fedwright predict` can decode while torch is imported.

The tensors themselves come from `Objective.predict`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fedwright.common.errors import InputError
from fedwright.common.text import printable
from fedwright.tasks import KINDS
from fedwright.tasks.interface.document import KindDocument

if TYPE_CHECKING:
    import numpy as np

    from fedwright.api.model_card import ModelCard
    from fedwright.api.resources.sites import Data
    from fedwright.api.resources.task import Task
    from fedwright.data.readers.decode import Decoded
    from fedwright.tasks.interface.scoring import Calibration


class ModelDetails(KindDocument):
    """What a kind's models need to predict, beyond the fields that every card has."""

    part = "prediction"


@dataclass(frozen=True)
class Prediction:
    """One picture's prediction, or the reason why it has none. A kind's subclass adds what its models answer."""

    path: Path
    frame: int | None = None
    """Counted from 1, in a file of several."""
    error: str | None = None

    @property
    def image(self) -> str:
        return printable(f"{self.path}#{self.frame}" if self.frame else str(self.path))

    def __getattr__(self, name: str) -> Any:
        """None for an answer that this prediction lacks, but that some kind gives."""
        if any(name in kind.predictions.answer.__dataclass_fields__ for kind in KINDS.values()):
            return None
        raise AttributeError(f"a prediction has no {name}")


@dataclass(frozen=True)
class Rates:
    threshold: float | None
    sensitivity: float
    specificity: float


@dataclass(frozen=True)
class Threshold:
    """One site's own threshold, and how it does on the validation images that it was fitted to."""

    calibration: Calibration
    images: int
    patients: int
    before: Rates
    after: Rates
    warnings: list[str]


Count = Callable[[Any], Any]
"""From one of the kind's calibrations to its tally of a site's validation images."""


class Predictions:
    """Of the model with this card."""

    answer: ClassVar[type[Prediction]]
    output_advice: ClassVar[str]
    """A sentence on the outputs, for whoever uses the ONNX file."""

    def __init__(self, card: ModelCard) -> None:
        self.card = card

    @classmethod
    def details(cls, task: Task, data: Data | None) -> ModelDetails | None:
        """For a new model's card. `data` is that of the site whose own model it is."""
        return None

    @classmethod
    def from_format_1(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        """A card's `calibration` and `details`, from the fields that only format 1 has."""
        raise ValueError("format 1 has no models of this kind")

    def contradiction(self) -> str | None:
        """A field of the card that does not agree with the others."""
        return None

    def read(self, path: Path, picture: Decoded, outputs: Mapping[str, np.ndarray]) -> Prediction:
        """`outputs` are the picture's rows of what `Objective.predict` gave."""
        raise NotImplementedError

    def columns(self) -> list[str]:
        """Of `fedwright predict`'s table, after `image`."""
        raise NotImplementedError

    def cells(self, prediction: Prediction) -> list[str]:
        """One for each column, safe to open in a spreadsheet."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """What a person who reads that table should know."""
        return []

    def drawer(self) -> Callable[[Prediction, Path], Path]:
        """What draws a prediction on its image, into a folder."""
        raise InputError(
            f"--draw: this model has the {self.card.head} head, so there are no points to draw; leave the option out"
        )

    def tolerance(self, output: str, expected: np.ndarray) -> float | np.ndarray:
        """How far onnxruntime's output may be from PyTorch's, which is `expected`."""
        raise NotImplementedError

    def threshold_fitter(
        self, task: Task, site: str, sensitivity: float | None, specificity: float | None
    ) -> Callable[[Count], Threshold]:
        """It refuses a wrong request at once, before any image is read."""
        raise InputError(f"this model has the {self.card.head} head, which has no threshold to fit; use it as it is")
