"""Numbers and names as the report writes them."""

import re
from collections.abc import Sequence
from statistics import fmean, stdev

from fedwright.results.intervals import Interval
from fedwright.results.schema import Method

NONE = "–"
WITHHELD = "withheld"
ALL_SITES = "All sites"
METRICS = {"auc": "AUC", "accuracy": "accuracy"}

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffe\uffff]")


def printable(text: str) -> str:
    """Without the characters that XML forbids."""
    return _UNPRINTABLE.sub("\ufffd", text)


def number(value: float | None, digits: int = 3) -> str:
    return NONE if value is None else f"{value:z,.{digits}f}".replace("-", "−")


def signed(value: float) -> str:
    return f"{value:+z.3f}".replace("-", "−")


def percent(value: float) -> str:
    """Never rounded to all or none."""
    return f"{min(0.99, max(0.01, value)) if 0 < value < 1 else value:.0%}"


def span(interval: Interval) -> str:
    return f"{number(interval[0])} to {number(interval[1])}"


def signed_span(interval: Interval) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"


def ranged(value: float | None, interval: Interval | None) -> str:
    return f"{number(value)} ({span(interval)})" if interval and value is not None else number(value)


def spread(values: Sequence[float | None]) -> str:
    """The mean and standard deviation of those that are defined."""
    known = [value for value in values if value is not None]
    return f"{number(fmean(known))} ± {number(stdev(known))}" if len(known) > 1 else number(mean(values))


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
    return site or ALL_SITES


def training(method: Method) -> str:
    """How a method trains, without its model."""
    if method.arm == "local":
        return f"{method.site} alone" if method.site else "Each site alone"
    return "Centralised" if method.arm == "centralized" else f"Federated, {method.strategy}"


def recipe(method: Method) -> str:
    return f"{method.model} with {method.strategy}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
