"""Numbers and names as the report writes them."""

import re
from collections.abc import Sequence
from statistics import fmean, stdev

from fedwright.results.intervals import Interval
from fedwright.results.schema import Comparison, Method

NONE = "–"
WITHHELD = "withheld"

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffe\uffff]")


def xml_safe(text: str) -> str:
    """Without the characters that XML forbids."""
    return _NOT_IN_XML.sub("\ufffd", text)


def number(value: float | None, digits: int = 3) -> str:
    return NONE if value is None else f"{value:z,.{digits}f}".replace("-", "−")


def signed(value: float, digits: int = 3) -> str:
    return f"{value:+z.{digits}f}".replace("-", "−")


def percent(value: float) -> str:
    """Never rounded to all or none."""
    return f"{min(0.99, max(0.01, value)) if 0 < value < 1 else value:.0%}"


def ranged(value: float | None, interval: Interval | None, digits: int = 3) -> str:
    if interval is None or value is None:
        return number(value, digits)
    return "{} ({} to {})".format(*(number(each, digits) for each in (value, *interval)))


def difference(comparison: Comparison, digits: int, label: str = "") -> str:
    """With its sign, and its interval after `label`."""
    said = signed(comparison.difference, digits)
    if comparison.deciding is None:
        return said
    low, high = (signed(end, digits) for end in comparison.deciding.interval)
    return f"{said} ({label}{low} to {high})"


def spread(values: Sequence[float | None], digits: int) -> str:
    """The mean and standard deviation of those that are defined."""
    known = [value for value in values if value is not None]
    return number(mean(known), digits) + (f" ± {number(stdev(known), digits)}" if len(known) > 1 else "")


def mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def p_value(p: float | None) -> str:
    """Never rounded up to the level that it is below."""
    return NONE if p is None else "<0.001" if p < 0.001 else f"{min(p, 0.049) if p < 0.05 else p:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 6) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def quoted(names: Sequence[str]) -> str:
    """All of them, however many."""
    return listed([f"“{name}”" for name in names], len(names))


def place(site: str | None) -> str:
    return site or "All sites"


def training(method: Method) -> str:
    """How a method trains, without its model."""
    if method.arm == "local":
        return f"{method.site} alone" if method.site else "Each site alone"
    return "Centralised" if method.arm == "centralized" else f"Federated, {method.strategy}"


def recipe(method: Method) -> str:
    return f"{method.model} with {method.strategy}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
