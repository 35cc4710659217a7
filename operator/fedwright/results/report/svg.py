"""The pieces that charts are drawn from. ElementTree escapes all text, so a class's name is never markup."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self
from xml.etree.ElementTree import Element, tostring

from fedwright.results.report.wording import xml_safe

INK, MUTED, RULE, GREY = "#1c2530", "#5a6675", "#e2e7ed", "#8b96a3"
# Okabe and Ito's colours, which stay apart for colour-blind readers, and then Tol's.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933")
FONT_SIZE, LINE_HEIGHT = 12, 14
_FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"
_DASHES = ("none", "6 3", "2 2")


@dataclass(frozen=True)
class Pen:
    colour: str
    dash: str = "none"

    @classmethod
    def number(cls, index: int) -> Self:
        lap, place = divmod(index, len(PALETTE))
        return cls(PALETTE[place], _DASHES[lap % len(_DASHES)])

    def stroke(self, width: float) -> dict[str, str | float]:
        return {"fill": "none", "stroke": self.colour, "stroke_width": width, "stroke_dasharray": self.dash}


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: tuple[float, ...]
    root: bool = False
    """Draws square roots, so that one tall peak does not flatten the rest."""
    factor: float = 1
    """What the ticks are written as multiples of."""

    @classmethod
    def around(cls, label: str, values: Iterable[float], digits: int = 3, *, root: bool = False) -> Self:
        """With round ticks that enclose the values, and have at most `digits` after the point."""
        known = list(values) or [0.0]
        low, high = min(known), max(known)
        rough = max((high - low) / 5, abs(high) * 1e-3 if digits else 0, 10.0**-digits)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough * (1 - 1e-9))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = tuple(index * step for index in range(min(first, last - 1), last + 1))
        power = math.floor(math.log10(max(-ticks[0], ticks[-1])))
        if power > 5 or (power < -2 and digits > 3):  # such ticks would be too long
            return cls(f"{label} (× 1e{power})", ticks[0], ticks[-1], ticks, root, 10.0**power)
        return cls(label, ticks[0], ticks[-1], ticks, root)

    def share(self, value: float) -> float:
        share = min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))
        return math.sqrt(share) if self.root else share


def shape(tag: str, *children: Element, **attributes: str | float) -> Element:
    written = {
        name.replace("_", "-"): xml_safe(value) if isinstance(value, str) else f"{round(value, 2):g}"
        for name, value in attributes.items()
    }
    element = Element(tag, written)
    element.extend(children)
    return element


def text(x: float, y: float, content: str, anchor: str = "start", **attributes: str | float) -> Element:
    element = shape("text", x=x, y=y, text_anchor=anchor, **attributes)
    element.text = xml_safe(content)
    return element


def paragraph(x: float, y: float, lines: Sequence[str], anchor: str = "start", **attributes: str | float) -> Element:
    """Text of several lines, the first at `y`."""
    element = text(x, y, lines[0], anchor, **attributes)
    for line in lines[1:]:
        element.append(span := shape("tspan", x=x, dy=LINE_HEIGHT))
        span.text = xml_safe(line)
    return element


def canvas(width: float, height: float, description: str, children: Iterable[Element]) -> Element:
    width, height = math.ceil(width), math.ceil(height)
    return shape(
        "svg",
        *children,
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        role="img",
        aria_label=description,
        font_family=_FONT,
        font_size=FONT_SIZE,
        fill=INK,
    )


def size(drawing: Element) -> tuple[float, float]:
    return float(drawing.attrib["width"]), float(drawing.attrib["height"])


def markup(drawing: Element) -> str:
    return tostring(drawing, encoding="unicode")


def width_of(content: str) -> float:
    """A generous guess, since only the reader's machine knows the font."""
    ems = (
        1.0
        if letter in "mwMW@%" or unicodedata.east_asian_width(letter) in "WF"
        else 0.74
        if letter.isupper()
        else 0.56
        for letter in content
    )
    return FONT_SIZE * sum(ems)


def wrapped(content: str, width: float) -> list[str]:
    """In lines of at most this width. Nothing is cut out, since two long names may differ anywhere."""
    lines = [""]
    for word in re.split(r"(?<=[ _/-])", content):
        for piece in [word] if width_of(word) <= width else word:
            if lines[-1] and width_of(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return lines
