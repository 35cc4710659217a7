"""A site's decoded images, kept as bytes where the trainer needs them."""

from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedwright.api.images import SPLITS, Split
from fedwright.data.dataset import SiteData
from fedwright.tasks.interface.objective import Batch

_GPU_SHARE = 0.4  # of the free memory; the rest is left for the model
_UPLOAD_BYTES = 64 << 20

Indices = NDArray[np.int64]


class Images:
    """One or more sites' data, indexed as one. Pixels that the GPU has no room for stream from the host."""

    def __init__(self, parts: list[SiteData], device: torch.device, *, share: float = 1.0) -> None:
        """`share` is how much of the GPU is this process's."""
        self.parts, self.device = parts, device
        self._starts = np.cumsum([0, *(len(part.rows) for part in parts)])
        self.shape = parts[0].pixels.shape[1:]
        self.strata = np.concatenate([part.strata for part in parts])
        self.patients = np.concatenate([p.patients * len(parts) + k for k, p in enumerate(parts)])
        names = [name for name in parts[0].targets if all(name in part.targets for part in parts)]
        self.targets = {name: np.concatenate([part.targets[name] for part in parts]) for name in names}
        self._targets = {name: torch.from_numpy(target).to(device) for name, target in self.targets.items()}
        self._extents = torch.from_numpy(np.concatenate([part.extents for part in parts])).to(device)
        size = len(self.patients) * int(np.prod(self.shape))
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
        """The bytes with their targets, and the images' extents."""
        return Batch(pixels, {name: target[indices] for name, target in self._targets.items()}), self._extents[indices]

    def read(self, rows: Indices) -> tuple[Batch, Tensor]:
        """As `batch`, from indices on the host."""
        there = torch.from_numpy(np.ascontiguousarray(rows)).to(self.device)
        return self.batch(self.pixels(rows, there), there)

    def _gather(self, indices: Indices) -> NDArray[np.uint8]:
        gathered = np.empty((len(indices), *self.shape), np.uint8)
        for part, start in zip(self.parts, self._starts, strict=False):
            own = (indices >= start) & (indices < start + len(part.rows))
            gathered[own] = part.pixels[part.rows[indices[own] - start]]
        return gathered

    def _upload(self) -> Tensor:
        resident = torch.empty((len(self.patients), *self.shape), dtype=torch.uint8, device=self.device)
        step = max(1, _UPLOAD_BYTES // int(np.prod(self.shape)))
        for start in range(0, len(resident), step):
            block = np.arange(start, min(start + step, len(resident)))
            resident[start : start + step] = torch.from_numpy(self._gather(block))
        return resident
