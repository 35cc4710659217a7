"""The kinds of chart. They know nothing of experiments, and all but a large grid fit a phone unscaled."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from fedwright.results.intervals import Interval
from fedwright.results.report.svg import (
    GREY,
    INK,
    LINE_HEIGHT,
    MUTED,
    RULE,
    Axis,
    Pen,
    canvas,
    paragraph,
    shape,
    text,
    width_of,
    wrapped,
)

Point = tuple[float, float]

_MOST_POINTS = 300
_LEFT, _RIGHT, _STRIP, _NAME_WIDTH = 20, 310, 14, 130
_WASH = "#f4f5f7"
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
Patch = tuple[Interval, Interval, float]
"""A rectangle's ranges across and up, and its shade."""


def lines(
    title: str,
    x: Axis,
    y: Axis,
    drawn: Sequence[Line],
    *,
    notes: Sequence[tuple[str, str]] = (),
    patches: Sequence[Patch] = (),
) -> Element:
    """`notes` are texts and their colours, for the lower right corner."""
    left, right = 58, 254
    heading, top = _title(left, title, right - left)
    bottom = top + 180

    def place(point: Point) -> Point:
        return left + (right - left) * x.share(point[0]), bottom - (bottom - top) * y.share(point[1])

    parts = [heading, *_ticks_below(x, lambda value: place((value, 0))[0], top, bottom)]
    for tick in y.ticks:
        level = place((0, tick))[1]
        parts.append(shape("line", x1=left, x2=right, y1=level, y2=level, stroke=RULE))
        parts.append(text(left - 5, level + 4, _tick(tick / y.factor), "end", fill=MUTED))
    parts.append(_upright(12, (top + bottom) / 2, y.label))
    for (start, end), (low, high), shade in patches:
        (x1, y1), (x2, y2) = place((start, high)), place((end, low))
        parts.append(shape("rect", x=x1, y=y1, width=x2 - x1, height=y2 - y1, fill=_shade(shade)))
    for line in drawn:
        kept = [*line.points[:-1][:: 1 + len(line.points) // _MOST_POINTS], *line.points[-1:]]
        path = " ".join("{:.1f},{:.1f}".format(*place(point)) for point in kept)
        parts.append(shape("polyline", points=path, stroke_linejoin="round", **line.pen.stroke(line.width)))
        if mark := line.mark or (kept[0] if len(kept) == 1 else None):
            across, down = place(mark)
            parts.append(shape("circle", cx=across, cy=down, r=line.width + 1.8, fill=line.pen.colour))
    for row, (note, colour) in enumerate(reversed(notes)):
        parts.append(text(right - 5, bottom - 7 - 14 * row, note, "end", fill=colour, font_weight="bold"))
    return canvas(right + 16, bottom + 40, f"{title}: {y.label} against {x.label}", parts)


def histograms(panels: Mapping[str, Sequence[tuple[Sequence[float], Pen, float]]]) -> list[Element]:
    """Shares of the 256 grey levels, each with its pen and width. All panels have one scale."""
    x = Axis("Grey level", 0, 255, (0, 64, 128, 192, 255))
    peaks = [100 * max(shares) for panel in panels.values() for shares, _, _ in panel]
    y = Axis.around("Pixels, % (square-root scale)", [0, *peaks], root=True)
    return [
        lines(title, x, y, [Line([*enumerate(100 * v for v in each)], pen, width) for each, pen, width in panel])
        for title, panel in panels.items()
    ]


def forest(axis: Axis, rows: Sequence[Estimate], reference: float) -> Element:
    """A point and its interval in each row, beside the line that means no effect."""
    parts, tops = _strips(axis, [(row.label, row.note) for row in rows])
    for row, top in zip(rows, tops, strict=True):
        level, line = top + _STRIP / 2, _along(axis, reference)
        parts.append(shape("line", x1=line, x2=line, y1=top, y2=top + _STRIP, stroke=INK))
        if row.interval:
            start, end = (_along(axis, each) for each in row.interval)
            parts.append(shape("line", x1=start, x2=end, y1=level, y2=level, **Pen(row.colour).stroke(2)))
        if row.value is not None:
            parts.append(shape("circle", cx=_along(axis, row.value), cy=level, r=4.5, fill=row.colour))
    return canvas(_LEFT + _RIGHT, tops[-1] + _STRIP + 44, axis.label, parts)


def bars(label: str, rows: Mapping[str, Sequence[int]], colours: Sequence[str]) -> Element:
    """A stacked bar in each row."""
    axis = Axis.around(label, [0, *map(sum, rows.values())], digits=0)
    parts, tops = _strips(axis, [(name, f"{sum(counts):,}") for name, counts in rows.items()])
    for counts, top in zip(rows.values(), tops, strict=True):
        done = 0
        for count, colour in zip(counts, colours, strict=True):
            start, end = _along(axis, done), _along(axis, done + count)
            parts.append(shape("rect", x=start, y=top, width=end - start, height=_STRIP, fill=colour))
            done += count
    return canvas(_LEFT + _RIGHT, tops[-1] + _STRIP + 44, label, parts)


def heat(
    title: str, columns: Sequence[str], rows: Sequence[tuple[str, Sequence[Cell]]], axes: tuple[str, str]
) -> Element:
    """A shaded grid. `axes` names the columns and the rows."""
    names, row_names = ([wrapped(name, _NAME_WIDTH) for name in each] for each in (columns, [name for name, _ in rows]))
    longest, widest = (max(width_of(line) for name in each for line in name) for each in (names, row_names))
    contents = (width_of(content) + 8 for _, cells in rows for content, _ in cells)
    across = max(44, 4 + LINE_HEIGHT * max(map(len, names)), *contents)
    if len(columns) <= 4:
        across = max(across, longest + 8 if longest < 70 else 0, 132 / len(columns))
    down = max(38 if len(rows) <= 4 else 24, 4 + LINE_HEIGHT * max(map(len, row_names)))
    left = 32 + widest
    right = left + across * len(columns)
    heading, top = _title(left, title, right - left)
    bottom = top + down * len(rows)
    parts = [heading]
    for row, name in enumerate(row_names):
        parts.append(paragraph(left - 8, _centred(top + down * (row + 0.5), name), name, "end"))
    parts.append(_upright(12, (top + bottom) / 2, axes[1]))
    for row, (_, cells) in enumerate(rows):
        for column, (content, shade) in enumerate(cells):
            x, y = left + across * column, top + down * row
            parts.append(shape("rect", x=x, y=y, width=across - 1, height=down - 1, fill=_shade(shade)))
            ink = GREY if shade is None else "#fff" if shade > 0.68 else INK
            parts.append(text(x + across / 2, y + down / 2 + 3.5, content, "middle", fill=ink))
    level = longest + 4 <= across
    for column, name in enumerate(names):
        x = left + across * (column + 0.5)
        if level:
            parts.append(paragraph(x, bottom + 14, name, "middle"))
        else:
            x, y = _centred(x, name), bottom + 5
            parts.append(paragraph(x, y, name, "end", transform=f"rotate(-90 {x:g} {y:g})"))
    foot = bottom + 20 + (LINE_HEIGHT * max(map(len, names)) if level else longest)
    parts.append(text((left + right) / 2, foot, axes[0], "middle", fill=MUTED))
    return canvas(right + 10, foot + 10, f"{title}: {axes[1]} against {axes[0]}", parts)


def _title(left: float, title: str, room: float) -> tuple[Element, float]:
    """The title, and where the plot starts below it."""
    lines = wrapped(title, room / 1.1)
    return paragraph(left, 16, lines, font_weight="bold"), 12 + LINE_HEIGHT * len(lines)


def _upright(x: float, y: float, label: str) -> Element:
    return text(x, y, label, "middle", fill=MUTED, transform=f"rotate(-90 {x:g} {y:g})")


def _centred(middle: float, lines: Sequence[str]) -> float:
    return middle + 4 - LINE_HEIGHT * (len(lines) - 1) / 2


def _along(axis: Axis, value: float) -> float:
    return _LEFT + (_RIGHT - _LEFT) * axis.share(value)


def _strips(axis: Axis, rows: Sequence[tuple[str, str]]) -> tuple[list[Element], list[float]]:
    """Each row's name and note above an empty strip, then the axis. Also the strips' tops."""
    parts, tops, y = [], [], 0.0
    for name, note in rows:
        lines = wrapped(name, _RIGHT - _LEFT)
        parts.append(paragraph(_LEFT, y + 18, lines))
        y += 4 + LINE_HEIGHT * len(lines)
        if width_of(f"{lines[-1]} {note}") > _RIGHT - _LEFT:
            y += LINE_HEIGHT
        parts.append(text(_RIGHT, y, note, "end", fill=MUTED))
        parts.append(shape("rect", x=_LEFT, y=y + 5, width=_RIGHT - _LEFT, height=_STRIP, fill=_WASH))
        tops.append(y + 5)
        y += 5 + _STRIP
    return [*parts, *_ticks_below(axis, lambda value: _along(axis, value), y, y + 4)], tops


def _ticks_below(axis: Axis, place: Callable[[float], float], top: float, bottom: float) -> Iterator[Element]:
    for tick in axis.ticks:
        yield shape("line", x1=place(tick), x2=place(tick), y1=top, y2=bottom, stroke=RULE)
        yield text(place(tick), bottom + 15, _tick(tick / axis.factor), "middle", fill=MUTED)
    yield text((place(axis.low) + place(axis.high)) / 2, bottom + 32, axis.label, "middle", fill=MUTED)


def _tick(value: float) -> str:
    return f"{value:.4g}".replace("-", "−") if abs(value) < 1e4 else f"{value / 1000:.3g}k"


def _shade(shade: float | None) -> str:
    if shade is None:
        return _WASH
    depth = 0.04 + 0.96 * min(1.0, max(0.0, shade))
    return "#" + "".join(f"{round(255 + (channel - 255) * depth):02x}" for channel in _HEAT)
