"""The one reader of images, for training, checking and predicting."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from fedwright.api.images import Canvas
from fedwright.api.resources.sites import Slices
from fedwright.data.readers.formats import frames_in, opened
from fedwright.data.readers.frame import Frame, Unreadable
from fedwright.data.readers.geometry import Geometry
from fedwright.data.readers.resize import Pyramid

__all__ = ["Decoded", "Unreadable", "fit", "read_frames"]


@dataclass(frozen=True)
class Decoded:
    pixels: NDArray[np.uint8]
    """[channels, size, size]"""
    geometry: Geometry
    frame: int | None = None
    """Its number, from 1, in a file of several frames."""
    decoding: int = 1
    """The first version of decoding that gave these pixels."""

    def for_model(self, decoding: int) -> "Decoded | str":
        """Itself, or the reason why a model that was trained on this version of decoding cannot take it."""
        if self.decoding <= decoding:
            return self
        return "this release decodes it differently from the one that trained the model, so the model must be retrained"

    @property
    def extent(self) -> tuple[float, float]:
        """The shares of the canvas's width and height that the centred image fills."""
        return self.geometry.extent

    def to_image(self, points: ArrayLike) -> NDArray[np.float64]:
        return self.geometry.to_image(points)


def read_frames(path: Path, canvas: Canvas, slices: Slices | None = None) -> list[Decoded]:
    """Every frame of a file, or those in `slices`. Raises `Unreadable`."""
    with opened(path) as file:
        return [fit(frame, canvas) for frame in frames_in(file, slices, canvas.window)]


def fit(frame: Frame, canvas: Canvas, at_hand: Pyramid | None = None) -> Decoded:
    """Put a frame on the canvas. `at_hand` saves work if it is of the same image."""
    image = frame.image
    geometry = Geometry(canvas, image.width, image.height, frame.orientation, frame.aspect)
    if canvas.crop:
        image = image.crop(geometry.box)
    if canvas.channels == 1 and image.mode != "L":
        image = image.convert("L")
    (width, height), (left, top) = geometry.inner, geometry.corner
    pyramid = at_hand if at_hand and at_hand.image is image else Pyramid(image)
    resized = np.asarray(pyramid.resized((width, height), Image.Resampling.BICUBIC))
    pixels = np.zeros(canvas.shape, canvas.dtype)
    pixels[:, top : top + height, left : left + width] = resized if resized.ndim == 2 else resized.transpose(2, 0, 1)
    reshaped = frame.aspect != 1 and canvas.fit == "pad"
    return Decoded(pixels, geometry, frame.number, max(frame.decoding, 2 if reshaped else 1))
