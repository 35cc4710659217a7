"""What a report is made of: tables, cards and figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal
from xml.etree.ElementTree import Element

from fedwright.results.report import svg, wording
from fedwright.results.report.svg import LINE_HEIGHT, Pen, canvas, shape, width_of

Tone = Literal["good", "bad", "plain"]
Term = tuple[str, str, str]
"""A technical term, the pattern that finds it, and its meaning."""

_PAGE_WIDTH, _MARGIN = 1060, 12


@dataclass(frozen=True)
class Table:
    title: str
    head: list[str]
    rows: list[list[str]]
    note: str = ""
    labels: int = 1
    """How many of the first columns are names. The rest are numbers."""
    folded: bool = False
    """Whether the reader opens it."""
    names: int = 1
    """How many of the first columns tell the rows apart. On a narrow screen they stay while the others scroll."""


def from_records(
    title: str, records: Sequence[dict[str, str]], note: str = "", *, labels: int = 1, folded: bool = False
) -> Table:
    head = list(dict.fromkeys(name for record in records for name in record))
    rows = [[record.get(name, wording.NONE) for name in head] for record in records]
    return Table(title, head, rows, note, labels, folded, names=labels)


@dataclass(frozen=True)
class Card:
    site: str
    badge: str
    tone: Tone
    sentences: list[str]
    figures: list[tuple[str, str]] = field(default_factory=list)
    """Values and their labels."""
    table: Table | None = None


@dataclass(frozen=True)
class Figure:
    """Panels that reflow in the page, and lie in a grid in a file of their own."""

    name: str
    """The file's, below `figures/`."""
    title: str
    caption: str
    panels: list[Element]
    legend: dict[str, Pen] = field(default_factory=dict)

    @property
    def keys(self) -> list[Element]:
        return [_key(label, pen) for label, pen in self.legend.items()]

    def file(self, *, synthetic: bool) -> bytes:
        title = self.title + (" (synthetic scans)" if synthetic else "")
        keys, keys_right, keys_bottom = _flowed(self.keys, 34)
        panels, right, bottom = _flowed(self.panels, keys_bottom)
        width = max(right, keys_right, _MARGIN + 1.3 * width_of(title)) + _MARGIN
        parts = [
            shape("rect", width="100%", height="100%", fill="#fff"),
            svg.text(_MARGIN, 24, title, font_size=14, font_weight="bold"),
        ]
        drawing = canvas(width, bottom + _MARGIN, title, [*parts, *keys, *panels])
        drawing.set("xmlns", "http://www.w3.org/2000/svg")
        return svg.markup(drawing).encode()


def _key(label: str, pen: Pen) -> Element:
    sample = shape("line", x1=2, x2=24, y1=10, y2=10, **pen.stroke(3))
    lines = svg.wrapped(label, 280)
    return canvas(
        44 + max(map(width_of, lines)), 6 + LINE_HEIGHT * len(lines), label, [sample, svg.paragraph(30, 14, lines)]
    )


def _flowed(drawings: Sequence[Element], top: float) -> tuple[list[Element], float, float]:
    """The drawings in rows, and the right and bottom edges that they reach."""
    placed, x, right, bottom = [], float(_MARGIN), 0.0, top
    for drawing in drawings:
        width, height = svg.size(drawing)
        if x + width > _PAGE_WIDTH and x > _MARGIN:
            x, top = _MARGIN, bottom
        placed.append(shape("g", drawing, transform=f"translate({x:g} {top:g})"))
        x += width
        right, bottom = max(right, x), max(bottom, top + height)
    return placed, right, bottom
