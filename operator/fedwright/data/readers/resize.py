"""Resizing one image to several sizes cheaply."""

from PIL import Image

HALVE_FROM = 3.8
"""An image at least this many times the wanted size is halved first. The recipe in docs/predict.md does the same."""


class Pyramid:
    """An image and its halvings, each made when first needed. Halving costs far less than a wide filter."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self._levels = [image]

    def resized(self, size: tuple[int, int], method: Image.Resampling) -> Image.Image:
        width, height, level = float(self.image.width), float(self.image.height), 0
        while min(width / size[0], height / size[1]) >= HALVE_FROM:
            width, height, level = width / 2, height / 2, level + 1
            if level == len(self._levels):
                self._levels.append(self._levels[-1].reduce(2))
        return self._levels[level].resize(size, method, (0, 0, width, height))
