"""Drawing a landmark model's reasons on the radiograph."""

from pathlib import Path

from PIL import ImageDraw, ImageFont

from fedwright.data.decode import open_upright
from fedwright.inference.predict import Prediction

_INK = (255, 200, 0)


def draw(prediction: Prediction, target: Path) -> None:
    """Write a PNG with N, A and B, the lines NA and NB, the angle and the class."""
    assert prediction.points is not None
    image = open_upright(prediction.path).convert("RGB")
    pen, unit = ImageDraw.Draw(image), max(1, round(max(image.size) / 600))
    font = ImageFont.load_default(14 * unit)
    for name, (x, y) in prediction.points.items():
        pen.line([prediction.points["N"], (x, y)], _INK, max(1, unit // 2))
        pen.circle((x, y), 2 * unit, _INK)
        pen.text((x + 5 * unit, y), name, _INK, font, "lm", stroke_width=unit, stroke_fill="black")
    caption = f"ANB {prediction.anb:.1f}°, class {prediction.label} (predicted)"
    pen.text((8 * unit, 8 * unit), caption, _INK, font, stroke_width=unit, stroke_fill="black")
    image.save(target, "PNG", compress_level=1)
