"""What a regression model answers: a value for each target, in the units of the sites' tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedwright.tasks.interface.prediction import Prediction, Predictions

if TYPE_CHECKING:
    from fedwright.data.readers.decode import Decoded


@dataclass(frozen=True, kw_only=True)
class ValuePrediction(Prediction):
    values: dict[str, float]


class ValuePredictions(Predictions):
    answer = ValuePrediction
    output_advice = "Its output `values` has a column for each target, in the target's own units."

    def read(self, path: Path, picture: Decoded, outputs: Mapping[str, np.ndarray]) -> ValuePrediction:
        values = dict(zip(self.card.classes, outputs["values"].tolist(), strict=True))
        return ValuePrediction(path, picture.frame, values=values)

    def columns(self) -> list[str]:
        return self.card.classes

    def cells(self, prediction: Prediction) -> list[str]:
        return [f"{value:.7g}" for value in prediction.values.values()]  # float32 holds seven digits

    def tolerance(self, output: str, expected: np.ndarray) -> np.ndarray:
        """A share of each target's size, since its units may be any."""
        return np.asarray(1e-3 * np.abs(expected).max(axis=0))


PREDICTIONS = ValuePredictions
