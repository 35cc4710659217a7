"""The forms in which models cross: as they are, as float16, or masked. Strategies see float32 in every case."""

import numpy as np
import safetensors.numpy

from fedwright.common.errors import FedwrightError
from fedwright.common.tensors import Shapes
from fedwright.privacy.secure_aggregation import masks
from fedwright.server.rounds.uploads import Lazy
from fedwright.strategies.fedavg import Array, Arrays, Upload
from fedwright.transport.compression import halve, halved_shapes


class Encoding:
    """As they are."""

    def shapes(self, model: Shapes, extras: Shapes) -> Shapes:
        """What an upload must hold."""
        return {**model, **extras}

    def decode(self, uploads: list[Upload], current: Arrays) -> list[Upload]:
        return uploads

    def settle(self, merged: dict[str, Array]) -> dict[str, Array]:
        """The global model with the values that the sites will get, so that the one stored is the one validated."""
        return merged

    def encode(self, weights: bytes) -> bytes:
        return weights


class Halved(Encoding):
    def shapes(self, model: Shapes, extras: Shapes) -> Shapes:
        return {**halved_shapes(model), **extras}

    def decode(self, uploads: list[Upload], current: Arrays) -> list[Upload]:
        return [Upload(upload.images, _widened(upload.tensors)) for upload in uploads]

    def settle(self, merged: dict[str, Array]) -> dict[str, Array]:
        return dict(_widened(halve(merged, merged)))

    def encode(self, weights: bytes) -> bytes:
        tensors = safetensors.numpy.load(weights)
        return safetensors.numpy.save(halve(tensors, tensors))


def _widened(tensors: Arrays) -> Arrays:
    def widen(name: str) -> Array:
        tensor = tensors[name]
        return tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor

    return Lazy(tensors, widen)


class Masked(Encoding):
    """The strategy gets one upload: the sites' weighted mean, which is all that the server can know."""

    def shapes(self, model: Shapes, extras: Shapes) -> Shapes:
        return masks.masked_shapes(model, extras)

    def decode(self, uploads: list[Upload], current: Arrays) -> list[Upload]:
        files = [upload.tensors for upload in uploads]
        if masks.total(masks.CHECK, files).any():
            raise FedwrightError(
                "the sites' masks do not cancel, so the round was not used; run the same release at every site",
                reason="MasksDiffer",
            )
        images = sum(upload.images for upload in uploads)
        return [Upload(images, Lazy(files[0], lambda name: masks.mean(name, files, current.get(name), images)))]
