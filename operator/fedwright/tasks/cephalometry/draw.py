"""Drawing a landmark model's reasons on the radiograph."""

import itertools
from pathlib import Path

from PIL import ImageDraw, ImageFont

from fedwright.api.resources.sites import Slices
from fedwright.common.errors import InputError
from fedwright.data.readers.formats import frames_in, opened
from fedwright.tasks.interface.prediction import Prediction

_INK = (255, 200, 0)
_LONGEST_STEM = 50  # leaves room for the suffix in a name of 255 bytes


def draw(prediction: Prediction, folder: Path) -> Path:
    """Write a PNG with N, A and B, the lines NA and NB, the angle and the class."""
    only = Slices(first=prediction.frame, last=prediction.frame) if prediction.frame else None
    with opened(prediction.path) as file:
        image = next(frames_in(file, only)).image.convert("RGB")
    pen, unit = ImageDraw.Draw(image), max(1, round(max(image.size) / 600))
    font = ImageFont.load_default(14 * unit)
    for name, (x, y) in prediction.points.items():
        pen.line([prediction.points["N"], (x, y)], _INK, max(1, unit // 2))
        pen.circle((x, y), 2 * unit, _INK)
        pen.text((x + 5 * unit, y), name, _INK, font, "lm", stroke_width=unit, stroke_fill="black")
    caption = f"ANB {prediction.anb:.1f}°, class {prediction.label} (predicted)"
    pen.text((8 * unit, 8 * unit), caption, _INK, font, stroke_width=unit, stroke_fill="black")
    target = _free_name(folder, prediction)
    try:
        image.save(target, "PNG", compress_level=1)
    except OSError as error:
        raise InputError(f"--draw: cannot write {target}: {error.strerror}; choose another folder") from None
    return target


def _free_name(folder: Path, prediction: Prediction) -> Path:
    """Never an existing file: it may be another folder's image of the same name, or a radiograph itself."""
    stem = prediction.path.stem
    stem = stem if len(stem.encode(errors="replace")) <= 4 * _LONGEST_STEM else stem[:_LONGEST_STEM]
    stem += f"-frame{prediction.frame}" if prediction.frame else ""
    names = itertools.chain([f"{stem}-anb.png"], (f"{stem}-anb-{number}.png" for number in itertools.count(2)))
    return next(folder / name for name in names if not (folder / name).exists())
