"""A site's decoded images, kept as bytes where the trainer needs them."""

from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedwright.api.images import SPLITS, Split
from fedwright.api.resources.task import AnbStandard
from fedwright.data.dataset import SiteData
from fedwright.tasks.classification.objective import Batch

_GPU_SHARE = 0.4  # of the free memory; the rest is left for the model
_UPLOAD_BYTES = 64 << 20

Indices = NDArray[np.int64]


class Images:
    """One or more sites' data, indexed as one. Pixels that the GPU has no room for stream from the host."""

    def __init__(
        self, parts: list[SiteData], standard: AnbStandard | None, device: torch.device, *, share: float = 1.0
    ) -> None:
        """`share` is how much of the GPU is this process's."""
        self.parts, self.standard, self.device = parts, standard, device
        self._starts = np.cumsum([0, *(len(part.labels) for part in parts)])
        self.shape = parts[0].pixels.shape[1:]
        self.labels = np.concatenate([part.labels for part in parts])
        self.patients = np.concatenate([p.patients * len(parts) + k for k, p in enumerate(parts)])
        self._labels, self._extents = self._column("labels"), self._column("extents")
        landmarks = all(part.points is not None for part in parts)
        self._points = self._column("points") if landmarks else None
        self._facing = self._column("facing") if landmarks else None
        size = len(self.labels) * int(np.prod(self.shape))
        fits = device.type == "cuda" and size < share * _GPU_SHARE * torch.cuda.mem_get_info(device)[0]
        self._resident: Tensor | None = None
        if fits:
            with suppress(torch.OutOfMemoryError):  # another process on the same GPU was quicker
                self._resident = self._upload()

    def indices(self, split: Split, fold: int, folds: int | None) -> Indices:
        splits = np.concatenate([part.fold(fold, folds) if folds else part.splits for part in self.parts])
        return np.flatnonzero(splits == SPLITS.index(split))

    def pixels(self, on_host: Indices, on_device: Tensor, out: Tensor | None = None) -> Tensor:
        """The bytes of the images at the given indices."""
        if self._resident is not None:
            return torch.index_select(self._resident, 0, on_device, out=out)
        gathered = torch.from_numpy(self._gather(on_host))
        return gathered.to(self.device) if out is None else out.copy_(gathered)

    def unload(self) -> bool:
        """Stream from the host from now on. Returns whether that freed any of the GPU's memory."""
        held, self._resident = self._resident is not None, None
        return held

    def batch(self, pixels: Tensor, indices: Tensor) -> tuple[Batch, Tensor]:
        """The images' targets and extents."""
        if self._points is None or self._facing is None:
            return Batch(pixels, self._labels[indices]), self._extents[indices]
        batch = Batch(pixels, self._labels[indices], self._points[indices], self._facing[indices])
        return batch, self._extents[indices]

    def _column(self, name: str) -> Tensor:
        return torch.from_numpy(np.concatenate([getattr(part, name) for part in self.parts])).to(self.device)

    def _gather(self, indices: Indices) -> NDArray[np.uint8]:
        gathered = np.empty((len(indices), *self.shape), np.uint8)
        for part, start in zip(self.parts, self._starts, strict=False):
            own = (indices >= start) & (indices < start + len(part.rows))
            gathered[own] = part.pixels[part.rows[indices[own] - start]]
        return gathered

    def _upload(self) -> Tensor:
        resident = torch.empty((len(self.labels), *self.shape), dtype=torch.uint8, device=self.device)
        step = max(1, _UPLOAD_BYTES // int(np.prod(self.shape)))
        for start in range(0, len(resident), step):
            block = np.arange(start, min(start + step, len(resident)))
            resident[start : start + step] = torch.from_numpy(self._gather(block))
        return resident
