"""Where an image's pixels land on the canvas."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedwright.api.images import Canvas
from fedwright.api.resources.task import Crop

_WHOLE = Crop()


@dataclass(frozen=True, slots=True)
class Geometry:
    """Image coordinates count pixels, with the centre of the top left one at 0, 0. Canvas coordinates run from -1 to 1
    between the canvas's outer edges."""

    canvas: Canvas
    width: int
    height: int
    """The size of the upright image."""
    orientation: int = 1
    """The EXIF orientation that made it upright."""
    aspect: float = 1.0
    """The height of an upright pixel over its width."""

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The left, top, right and bottom edges of the crop."""
        crop = self.canvas.crop or _WHOLE
        left = min(round(crop.left * self.width), self.width - 1)
        top = min(round(crop.top * self.height), self.height - 1)
        right, bottom = round(crop.right * self.width), round(crop.bottom * self.height)
        return left, top, max(right, left + 1), max(bottom, top + 1)

    @property
    def inner(self) -> tuple[int, int]:
        """The width and height of the cropped image on the canvas."""
        size = self.canvas.size
        if self.canvas.fit == "stretch":
            return size, size
        left, top, right, bottom = self.box
        width, height = right - left, (bottom - top) * self.aspect
        scale = size / max(width, height)
        return max(1, round(width * scale)), max(1, round(height * scale))

    @property
    def corner(self) -> tuple[int, int]:
        width, height = self.inner
        return (self.canvas.size - width) // 2, (self.canvas.size - height) // 2

    @property
    def extent(self) -> tuple[float, float]:
        """The shares of the canvas's width and height that the image fills."""
        width, height = self.inner
        return width / self.canvas.size, height / self.canvas.size

    def to_canvas(self, points: ArrayLike) -> NDArray[np.float64]:
        scale, shift = self._affine()
        return np.asarray(points, np.float64) * scale + shift

    def to_image(self, points: ArrayLike) -> NDArray[np.float64]:
        scale, shift = self._affine()
        return (np.asarray(points, np.float64) - shift) / scale

    def from_stored(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Points in the file's own pixel grid, turned as the image was."""
        x, y = (points[..., 1], points[..., 0]) if self.orientation >= 5 else (points[..., 0], points[..., 1])
        if self.orientation in (2, 3, 6, 7):
            x = self.width - 1 - x
        if self.orientation in (3, 4, 7, 8):
            y = self.height - 1 - y
        return np.stack([x, y], -1)

    def to_square(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Upright points with one unit on both axes, as angles and distances need."""
        return points * (1, self.aspect)

    def _affine(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        box, unit = np.array(self.box, np.float64), 2 / self.canvas.size
        scale = np.array(self.inner) / (box[2:] - box[:2]) * unit
        return scale, (0.5 - box[:2]) * scale + np.array(self.corner) * unit - 1
