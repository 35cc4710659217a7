"""What a model learns: its head, its loss, its predictions, and how they are tallied. It runs where torch is."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, Self

from torch import Tensor
from typing_extensions import TypeVar

from fedwright.common.errors import SiteCode, SiteError
from fedwright.tasks.interface.scoring import Calibration, Tally

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from fedwright.api.model_card import ModelCard
    from fedwright.api.planning.plan import Run
    from fedwright.api.resources.sites import Data
    from fedwright.api.resources.task import Task
    from fedwright.models.build import Encoder
    from fedwright.models.network import Network

_Calibration = TypeVar("_Calibration", bound=Calibration, default=Any)

Tensors = Mapping[str, Tensor]
Form = Literal["plain", "points", "sign", "mask"]
"""How a target follows its image through augmentation.

- `plain` stays as it is.
- `points`, [batch, point, (x, y)] in the image's [-1, 1] coordinates, move with the image, but not with an
  elastic distortion.
- `sign`, [batch], is negated when the image is mirrored.
- `mask`, [batch, channel, y, x], is resampled with the image, without blending its values.
"""


class Batch(NamedTuple):
    images: Tensor
    targets: Tensors


class Objective(Generic[_Calibration]):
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

    def prepare(self, run: Run, network: Network, targets: Mapping[str, NDArray[Any]]) -> None:
        """Called once before a run, with its network on the device and the targets of its training images."""

    def loss(self, output: Tensor, targets: Tensors) -> Tensor:
        """What training minimises."""
        return self.losses(output, targets).mean()

    def losses(self, output: Tensor, targets: Tensors) -> Tensor:
        """One loss per image."""
        raise NotImplementedError

    def category(self, targets: Tensors) -> Tensor:
        """The index of each image's one right output. Only a strategy that declares this head asks for it."""
        raise NotImplementedError

    def predict(self, output: Tensor, calibration: _Calibration | None) -> dict[str, Tensor]:
        """A stored model's answers by name, each with a row per image, in operations that ONNX has."""
        raise NotImplementedError

    def accumulator(
        self, calibration: _Calibration | None = None, withheld: Collection[int] = (), min_count: int = 0
    ) -> Accumulator:
        """`withheld` are columns of the site's summary. Without a calibration, the tally is one to fit it on."""
        raise NotImplementedError


class Accumulator:
    """Takes one model's outputs on one split batch by batch, and keeps none of them."""

    def add(self, output: Tensor, targets: Tensors, patients: NDArray[np.int64]) -> None:
        raise NotImplementedError

    def tally(self) -> Tally:
        raise NotImplementedError


class Mean:
    """A running mean over batches."""

    def __init__(self) -> None:
        self._sum, self._count = 0.0, 0

    def add(self, values: Tensor) -> None:
        self._sum += finite(values).double().sum().item()
        self._count += len(values)

    @property
    def value(self) -> float:
        return self._sum / self._count


def finite(values: Tensor) -> Tensor:
    """The values, unless they show that the model has diverged."""
    if not values.isfinite().all():
        raise SiteError(SiteCode.DIVERGED, "the model's outputs on the evaluated images are not finite")
    return values
