"""The counts behind a Bland-Altman plot: patients by value and error, in cells that each hold enough of them."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

BINS = 32
VALUE_EDGES = np.linspace(-4, 4, BINS + 1)
ERROR_EDGES = 4 * np.sinh(VALUE_EDGES) / np.sinh(4)
"""Both are in units of a target's scale. The errors' bins are narrowest around 0, where a good model's lie."""


class Cell(NamedTuple):
    """A rectangle between those edges, by their indices. The outermost hold all that lies beyond."""

    left: int
    right: int
    low: int
    high: int
    patients: int


def histogram(truths: Floats, errors: Floats, least: int) -> list[Cell]:
    """Every patient is in one cell of at least `least`, so the total leaves nobody to find by subtraction.

    Neighbouring bins are merged, first by value and then by error. The cells would be the same if each one's patients
    were all in one of its bins, so their shapes give no smaller count away.
    """
    across, up = _bins(truths + errors / 2, VALUE_EDGES), _bins(errors, ERROR_EDGES)
    if least <= 1 or not len(errors):
        return pooled(Cell(x, x + 1, y, y + 1, 1) for x, y in zip(across.tolist(), up.tolist(), strict=True))
    # The outer edges follow from the sums that are sent anyway, and not from where the outermost patients lie.
    reach = np.array([-2.5, 2.5])
    first, last = _bins(truths.mean() + errors.mean() / 2 + reach * truths.std(), VALUE_EDGES).tolist()
    bottom, top = _bins(errors.mean() + reach * errors.std(), ERROR_EDGES).tolist()
    across, up = across.clip(first, last), up.clip(bottom, top)
    return [
        Cell(left, right, *rest)
        for left, right, _ in _merged(across, first, last, math.isqrt(len(errors) * least))  # as many columns as rows
        for rest in _merged(up[(left <= across) & (across < right)], bottom, top, least)
    ]


def pooled(cells: Iterable[Cell]) -> list[Cell]:
    """Those of different sites may overlap."""
    totals = Counter[tuple[int, int, int, int]]()
    for cell in cells:
        totals[cell[:4]] += cell.patients
    return [Cell(*edges, patients) for edges, patients in sorted(totals.items())]


def density(cells: Iterable[Cell]) -> Floats:
    """Patients per area in each bin, by value and then error, if they lie evenly in their cells."""
    grid = np.zeros((BINS, BINS))
    for left, right, low, high, patients in cells:
        area = (VALUE_EDGES[right] - VALUE_EDGES[left]) * (ERROR_EDGES[high] - ERROR_EDGES[low])
        grid[left:right, low:high] += patients / area
    return grid


def _bins(values: Floats, edges: Floats) -> NDArray[np.int64]:
    return np.digitize(values, edges[1:-1])


def _merged(bins: NDArray[np.int64], first: int, last: int, least: int) -> list[tuple[int, int, int]]:
    """Runs of bins with their edges and counts. Each ends once it has `least`, unless that would leave too few."""
    runs, start, done = [], first, 0
    for end, reached in enumerate(np.bincount(bins).cumsum().tolist(), 1):
        if min(reached - done, len(bins) - reached) >= least:
            runs.append((start, end, reached - done))
            start, done = end, reached
    return [*runs, (start, last + 1, len(bins) - done)]
