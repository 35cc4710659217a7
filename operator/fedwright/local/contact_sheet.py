"""A contact sheet: some of each site's pictures, grouped by their targets, as the model gets them."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from fedwright.common.errors import InputError
from fedwright.common.files import replacing
from fedwright.common.text import printable
from fedwright.data.dataset import SiteData

_COLUMNS, _TILE, _GAP, _LINE = 8, 160, 6, 18
_MAX_ROWS = 400
_TITLE = "fedwright contact sheet"
_PAPER, _INK, _POINTS = (235, 235, 235), (20, 20, 20), (255, 200, 0)


class ContactSheet:
    def __init__(self, path: Path) -> None:
        """Refuses at once a path that could lose a file."""
        if path.suffix.casefold() != ".png" or not path.absolute().parent.is_dir():
            raise InputError(f"--contact-sheet: {path} is not the name of a .png file in an existing folder")
        if path.exists() and not _is_sheet(path):
            raise InputError(f"--contact-sheet: {path} exists and is no contact sheet; choose another name")
        self._path, self._rows = path, list[Image.Image]()
        self._font = ImageFont.load_default(12)

    def add(self, site: str, data: SiteData) -> None:
        groups = data.kind.groups(data.targets)
        for name, images in [*groups.items(), ("nearly blank", np.array(data.blank, np.int64))]:
            if len(images) and len(self._rows) < _MAX_ROWS:
                shown = images[np.unique(np.linspace(0, len(images) - 1, _COLUMNS).round().astype(int))]
                self._rows.append(self._row(f"Site {site}, {name}: {len(shown)} of {len(images):,}", data, shown))

    def write(self) -> None:
        """Readable by its owner alone, since it shows patients. Without any picture, nothing is written."""
        if not self._rows:
            return
        text = PngImagePlugin.PngInfo()
        text.add_text("Title", _TITLE)
        try:
            with replacing(self._path) as file:
                os.fchmod(file.fileno(), 0o600)
                Image.fromarray(np.concatenate([*map(np.asarray, self._rows)])).save(file, "PNG", pnginfo=text)
        except OSError as error:
            raise InputError(f"--contact-sheet: cannot write {self._path}: {error.strerror}") from None

    def _row(self, title: str, data: SiteData, images: NDArray[np.int64]) -> Image.Image:
        row = Image.new("RGB", (_GAP + _COLUMNS * (_TILE + _GAP), _TILE + 2 * _LINE + 2 * _GAP), _PAPER)
        pen, points = ImageDraw.Draw(row), data.kind.points(data.targets)
        pen.text((_GAP, _GAP), title, _INK, self._font)
        for column, image in enumerate(images):
            left, top = _GAP + column * (_TILE + _GAP), _GAP + _LINE
            pixels = data.pixels[data.rows[image]]
            tile = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
            method = Image.Resampling.NEAREST if tile.width < _TILE else Image.Resampling.BICUBIC
            row.paste(tile.resize((_TILE, _TILE), method), (left, top))
            for x, y in [] if points is None else (points[image] + 1) / 2 * _TILE:
                pen.circle((left + float(x), top + float(y)), 2, _POINTS)
            name = printable(data.names[image])
            while pen.textlength(name, self._font) > _TILE:
                name = "…" + name[2:]
            pen.text((left, top + _TILE + 2), name, _INK, self._font)
        return row


def _is_sheet(path: Path) -> bool:
    with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
        return image.info.get("Title") == _TITLE
    return False
