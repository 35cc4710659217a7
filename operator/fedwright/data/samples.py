"""A listing joined with its decoded pictures, and what the site should know of those that came out badly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import Canvas
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.text import some
from fedwright.data.cache.pictures import Pictures, Source
from fedwright.data.discovery.folders import require_permission
from fedwright.data.listing import Entry, Listing, patients_unknown
from fedwright.data.patient_ids import file_id, patient_key
from fedwright.data.splits.assign import Sample

MAX_UNREADABLE_SHARE = 0.05
_BLANK_LEVELS, _BLANK_SHARE = 17, 0.99
_NAMED = 20
_CHUNK = 4096


def patient_of(entry: Entry, source: Source) -> str:
    """A file that names no patient is its own."""
    patient = entry.patient or patient_key(source.patient) or file_id(entry.name)
    return patient.encode(errors="backslashreplace").decode()  # names may be any bytes


def unreadable_files(listing: Listing, entries: list[Entry], pictures: Pictures) -> list[str]:
    """Each unreadable file with its reason, if they are few enough to go on without."""
    pairs = list(zip(entries, pictures.sources, strict=True))
    scans = [(entry, source) for entry, source in pairs if source.is_scan] or pairs
    problems = [f"{entry.name} ({source.problem})" for entry, source in scans if source.problem]
    usable = {entry.name.partition("/")[0] for entry, source in pairs if source.rows}
    too_many = len(problems) > max(1, MAX_UNREADABLE_SHARE * len(scans)) or not usable
    if too_many:
        require_permission(listing.paths(entry for entry, source in scans if source.problem))
    if not listing.data.table:
        for entry, source in pairs:
            if (folder := entry.name.partition("/")[0]) not in usable:
                raise SiteError(
                    SiteCode.EMPTY_CLASS,
                    f"{listing.field}.path: the class folder {listing.root}/{folder} holds no usable image: "
                    f"{entry.name} ({source.problem}). Add images, or remove the folder.",
                )
    if too_many:
        raise SiteError(
            SiteCode.UNREADABLE_IMAGES,
            f"{listing.field}: {len(problems)} of {len(scans)} files in {listing.root} cannot be read, which is more "
            f"than {MAX_UNREADABLE_SHARE:.0%}: {some(problems)}. Repair or remove them.",
        )
    return problems


def collect(listing: Listing, entries: list[Entry], pictures: Pictures, canvas: Canvas) -> list[Sample]:
    """One sample per decoded frame, with its patient, and its annotation placed on it."""
    samples, unknown = [], []
    digests = pictures.facts["digest"].tolist()
    for entry, source in zip(entries, pictures.sources, strict=True):
        if source.rows and not (entry.patient or patient_key(source.patient) or listing.data.one_image_per_patient):
            unknown.append(entry.name)
        patient = patient_of(entry, source)
        for row in source.rows:
            name = entry.name if len(source.rows) == 1 else f"{entry.name} (image {row - source.rows.start + 1})"
            target = entry.target
            if listing.annotated:
                target = listing.targets.placed(target, entry.name, *pictures.geometries([row], canvas))
            samples.append(
                Sample(name, target, patient, entry.split, digests[row].decode(), row, entry.name, source.patient)
            )
    if unknown:
        raise patients_unknown(unknown, listing.data, listing.field)
    return samples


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
