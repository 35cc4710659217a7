"""What a model learns: its head, its loss, its predictions, and how they are tallied. It runs where torch is."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

from fedwright.common.errors import SiteCode, SiteError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from torch import Tensor

    from fedwright.api.model_card import ModelCard
    from fedwright.api.planning.plan import Run
    from fedwright.api.resources.sites import Data
    from fedwright.api.resources.task import Task
    from fedwright.models.build import Encoder
    from fedwright.models.network import Network
    from fedwright.tasks.interface.scoring import Calibration, Tally

Form = Literal["plain", "points", "sign", "mask"]
"""How a target follows its image through augmentation.

- `plain` stays as it is.
- `points`, [batch, point, (x, y)] in the image's [-1, 1] coordinates, move with the image.
- `sign`, [batch], is negated when the image is mirrored.
- `mask`, [batch, channel, y, x], is resampled with the image, without blending its values.
"""


class Batch(NamedTuple):
    images: Tensor
    targets: Mapping[str, Tensor]


class Objective:
    """`loss` and `losses` run in a captured CUDA graph and under `vmap`, so they must not wait for the device."""

    forms: ClassVar[Mapping[str, Form]]
    """The targets that a batch holds, by their names in `SiteData.targets`."""

    @classmethod
    def of_site(cls, task: Task, data: Data | None) -> Self:
        """`data` is None where several sites' images are pooled."""
        return cls()

    @classmethod
    def of_model(cls, card: ModelCard) -> Self:
        return cls()

    @classmethod
    def network(cls, encoder: Encoder) -> Network:
        """The head on an encoder."""
        return encoder.with_linear_head()

    def prepare(self, run: Run, network: Network, targets: Mapping[str, NDArray[np.generic]]) -> None:
        """Called once before a run, with its network on the device and the targets of its training images."""

    def loss(self, output: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """What training minimises."""
        return self.losses(output, targets).mean()

    def losses(self, output: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """One loss per image."""
        raise NotImplementedError

    def predict(self, output: Tensor, calibration: Calibration) -> dict[str, Tensor]:
        """A stored model's answers by name, each with a row per image, in operations that ONNX has."""
        raise NotImplementedError

    def accumulator(
        self, calibration: Calibration | None = None, withheld: Collection[int] = (), min_count: int = 0
    ) -> Accumulator:
        """`withheld` are columns of the site's summary. Without a calibration, the tally is one to fit it on."""
        raise NotImplementedError


class Accumulator:
    """Takes one model's outputs on one split batch by batch, and keeps none of them."""

    def add(self, output: Tensor, targets: Mapping[str, Tensor], patients: NDArray[np.int64]) -> None:
        raise NotImplementedError

    def tally(self) -> Tally:
        raise NotImplementedError


def finite(value: Tensor) -> float:
    """A figure of an evaluation, which fails the site if the model has diverged."""
    if not math.isfinite(number := value.item()):
        raise SiteError(SiteCode.DIVERGED, "the model's outputs on the evaluated images are not finite")
    return number


def create_task(head, standard, class_weights=None):  # type: ignore[no-untyped-def]
    from fedwright.tasks.cephalometry.objective import LandmarkTask
    from fedwright.tasks.classification.objective import Task

    return Task(class_weights) if head == "class" else LandmarkTask(standard, class_weights)
