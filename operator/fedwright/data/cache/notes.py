"""What a site should know about how its pictures came out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedwright.data.cache.pictures import Pictures
from fedwright.data.discovery.listing import Entry, some
from fedwright.data.splits.assign import Sample

_BLANK_LEVELS, _BLANK_SHARE = 17, 0.99
_NAMED = 20
_CHUNK = 4096


def nearly_blank(facts: NDArray[Any], rows: NDArray[np.int64]) -> list[int]:
    """The places in `rows` of the pictures that lie nearly all within a few grey levels."""
    blank = np.zeros(len(rows), bool)
    for start in range(0, len(rows), _CHUNK):
        below = np.pad(facts["histogram"][rows[start : start + _CHUNK]].cumsum(1), ((0, 0), (1, 0)))
        blank[start : start + _CHUNK] = (below[:, _BLANK_LEVELS:] - below[:, :-_BLANK_LEVELS]).max(1) >= _BLANK_SHARE
    return [int(place) for place in np.flatnonzero(blank)]


def picture_notes(entries: list[Entry], pictures: Pictures, samples: list[Sample]) -> list[str]:
    rows, facts, notes = np.array([sample.row for sample in samples], np.int64), pictures.facts, []
    pairs = zip(entries, pictures.sources, strict=True)
    if others := [f"{entry.name} ({source.problem})" for entry, source in pairs if not source.is_scan]:
        notes.append(
            f"Left out, because they are not scans, {len(others):,} of {len(entries):,} files: {some(others, 3)}"
        )
    if blank := [samples[index].name for index in nearly_blank(facts, rows)]:
        notes.append(f"Nearly blank once decoded, {len(blank):,} of {len(samples):,}: {some(blank, _NAMED)}")
    windows = facts["ct_window"][rows]
    if len(own := np.unique(windows[windows[:, 1] > 0], axis=0)):
        notes.append(
            f"CT is shown through its files' own windows: {some(f'{c:g} ± {w / 2:g} HU' for c, w in own)}. "
            "Set task.window to show every file of every site alike."
        )
    return notes
