"""The four kinds of chart. They know nothing of experiments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from fedwright.results.intervals import Interval
from fedwright.results.report.svg import GREY, INK, MUTED, RULE, Axis, Pen, canvas, shape, shortened, text, width_of

Point = tuple[float, float]

_MOST_POINTS = 300
_ROW, _LABEL_WIDTH = 22, 200
_HEAT = (8, 81, 156)


@dataclass(frozen=True)
class Line:
    points: Sequence[Point]
    pen: Pen
    width: float = 1.8
    mark: Point | None = None


@dataclass(frozen=True)
class Estimate:
    label: str
    value: float | None
    interval: Interval | None
    colour: str
    note: str


Cell = tuple[str, float | None]
"""Its text, and its shade from 0 to 1."""


def lines(title: str, x: Axis, y: Axis, drawn: Sequence[Line], *, notes: Sequence[tuple[str, str]] = ()) -> Element:
    """`notes` are texts and their colours, for the lower right corner."""
    left, top, right, bottom = 50, 26, 246, 206

    def place(point: Point) -> Point:
        return left + (right - left) * x.share(point[0]), bottom - (bottom - top) * y.share(point[1])

    parts = [_title(left, title, right - left), *_ticks_below(x, lambda value: place((value, 0))[0], top, bottom)]
    for tick in y.ticks:
        level = place((0, tick))[1]
        parts.append(shape("line", x1=left, x2=right, y1=level, y2=level, stroke=RULE))
        parts.append(text(left - 5, level + 4, _tick(tick), "end", fill=MUTED))
    parts.append(_upright(12, (top + bottom) / 2, y.label))
    for line in drawn:
        kept = [*line.points[:-1][:: 1 + len(line.points) // _MOST_POINTS], *line.points[-1:]]
        path = " ".join("{:.1f},{:.1f}".format(*place(point)) for point in kept)
        parts.append(shape("polyline", points=path, stroke_linejoin="round", **line.pen.stroke(line.width)))
        if mark := line.mark or (kept[0] if len(kept) == 1 else None):
            across, down = place(mark)
            parts.append(shape("circle", cx=across, cy=down, r=line.width + 1.8, fill=line.pen.colour))
    for row, (note, colour) in enumerate(reversed(notes)):
        parts.append(text(right - 5, bottom - 7 - 14 * row, note, "end", fill=colour, font_weight="bold"))
    return canvas(right + 14, bottom + 40, f"{title}: {y.label} against {x.label}", parts)


def forest(axis: Axis, rows: Sequence[Estimate], reference: float) -> Element:
    """A point and its interval in each row, beside the line that means no effect."""
    labels, left = _row_labels([row.label for row in rows], 8)
    right, bottom = left + 260, 8 + _ROW * len(rows)

    def place(value: float) -> float:
        return left + (right - left) * axis.share(value)

    parts = [*labels, *_ticks_below(axis, place, 8, bottom)]
    parts.append(shape("line", x1=place(reference), x2=place(reference), y1=8, y2=bottom, stroke=INK))
    for index, row in enumerate(rows):
        level = 8 + _ROW * (index + 0.5)
        if row.interval:
            start, end = map(place, row.interval)
            parts.append(shape("line", x1=start, x2=end, y1=level, y2=level, **Pen(row.colour).stroke(2)))
        if row.value is not None:
            parts.append(shape("circle", cx=place(row.value), cy=level, r=4.5, fill=row.colour))
        parts.append(text(right + 14, level + 4, row.note, fill=MUTED))
    return canvas(right + 20 + max(width_of(row.note) for row in rows), bottom + 40, axis.label, parts)


def bars(label: str, rows: Mapping[str, Sequence[int]], colours: Sequence[str]) -> Element:
    """A stacked bar in each row."""
    axis = Axis.around(label, [0, *map(sum, rows.values())], whole=True)
    labels, left = _row_labels(list(rows), 8)
    right, bottom = left + 300, 8 + _ROW * len(rows)

    def place(value: float) -> float:
        return left + (right - left) * axis.share(value)

    parts = [*labels, *_ticks_below(axis, place, 8, bottom)]
    for row, counts in enumerate(rows.values()):
        top, done = 12 + _ROW * row, 0
        for count, colour in zip(counts, colours, strict=True):
            start, end = place(done), place(done + count)
            parts.append(shape("rect", x=start, y=top, width=end - start, height=_ROW - 8, fill=colour))
            done += count
        parts.append(text(place(done) + 5, top + 11, f"{done:,}", fill=MUTED))
    return canvas(right + 60, bottom + 40, label, parts)


def heat(
    title: str, columns: Sequence[str], rows: Sequence[tuple[str, Sequence[Cell]]], axes: tuple[str, str]
) -> Element:
    """A shaded grid. `axes` names the columns and the rows."""
    names = [shortened(name, 120) for name in columns]
    longest = max(map(width_of, names))
    across = max(44, *(width_of(content) + 8 for _, cells in rows for content, _ in cells))
    if len(columns) <= 4:
        across = max(across, longest + 8 if longest < 70 else 0, 132 / len(columns))
    down = 38 if len(rows) <= 4 else 24
    row_names = [name for name, _ in rows]
    labels, left = _row_labels(names if row_names == list(columns) else row_names, 26, indent=18, step=down)
    right, bottom = left + across * len(columns), 26 + down * len(rows)
    parts = [_title(left, title, right - left), *labels, _upright(12, (26 + bottom) / 2, axes[1])]
    for row, (_, cells) in enumerate(rows):
        for column, (content, shade) in enumerate(cells):
            x, y = left + across * column, 26 + down * row
            parts.append(shape("rect", x=x, y=y, width=across - 1, height=down - 1, fill=_shade(shade)))
            ink = GREY if shade is None else "#fff" if shade > 0.68 else INK
            parts.append(text(x + across / 2, y + down / 2 + 3.5, content, "middle", fill=ink))
    level = longest + 4 <= across
    for column, name in enumerate(names):
        x = left + across * (column + 0.5)
        parts.append(text(x, bottom + 13, name, "middle") if level else _upright(x + 4, bottom + 5, name, "end", INK))
    foot = bottom + (30 if level else longest + 20)
    parts.append(text((left + right) / 2, foot, axes[0], "middle", fill=MUTED))
    return canvas(right + 10, foot + 10, f"{title}: {axes[1]} against {axes[0]}", parts)


def _title(left: float, title: str, room: float) -> Element:
    return text(left, 16, shortened(title, room / 1.1), font_weight="bold", font_size=12)


def _upright(x: float, y: float, label: str, anchor: str = "middle", colour: str = MUTED) -> Element:
    return text(x, y, label, anchor, fill=colour, transform=f"rotate(-90 {x:g} {y:g})")


def _row_labels(names: Sequence[str], top: float, indent: float = 0, step: float = _ROW) -> tuple[list[Element], float]:
    """The labels, and where the plot starts to their right."""
    short = [shortened(name, _LABEL_WIDTH) for name in names]
    edge = indent + 6 + max(map(width_of, short))
    return [text(edge, top + step * (row + 0.5) + 4, name, "end") for row, name in enumerate(short)], edge + 8


def _ticks_below(axis: Axis, place: Callable[[float], float], top: float, bottom: float) -> Iterator[Element]:
    for tick in axis.ticks:
        yield shape("line", x1=place(tick), x2=place(tick), y1=top, y2=bottom, stroke=RULE)
        yield text(place(tick), bottom + 15, _tick(tick), "middle", fill=MUTED)
    yield text((place(axis.low) + place(axis.high)) / 2, bottom + 32, axis.label, "middle", fill=MUTED)


def _tick(value: float) -> str:
    return f"{value:.4g}".replace("-", "−") if abs(value) < 1e4 else f"{value / 1000:.3g}k"


def _shade(shade: float | None) -> str:
    if shade is None:
        return "#f4f5f7"
    depth = 0.04 + 0.96 * min(1.0, max(0.0, shade))
    return "#" + "".join(f"{round(255 + (channel - 255) * depth):02x}" for channel in _HEAT)
