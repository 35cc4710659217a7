"""Decoding a site's images without those of the patients who have opted out."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from fedwright.api.base import Document
from fedwright.api.images import Canvas
from fedwright.data import duplicates
from fedwright.data.assign import Sample, components
from fedwright.data.listing import Entry, Listing, some
from fedwright.data.pictures import Pictures, decode_all, inspect_all
from fedwright.data.roster import Roster
from fedwright.data.samples import patient_of
from fedwright.data.state import Assignments, locked
from fedwright.errors import SiteCode, SiteError
from fedwright.files import write_atomically


class OptedOut(Document):
    """What the opt-out list left out. It stays at the site."""

    patients: int
    """Those on the list who were found in the data."""
    joined: int
    """Further ids that share a picture with one of them, and so are the same people."""
    files: int


def decode_remaining(
    listing: Listing, roster: Roster, canvas: Canvas, state: Path, threads: int, notes: list[str]
) -> tuple[list[Entry], Pictures, OptedOut]:
    """The listed patients' files are read, to find their copies under other ids, but are not kept in the cache."""
    slices, hints = listing.data.slices, state / "opt-out.json"

    def paths(entries: list[Entry]) -> list[str]:
        return [f"{listing.root}/{entry.name}" for entry in entries]

    known = _read_hints(hints)
    aside, rest = list[Entry](), list[Entry]()
    for entry in listing.entries:
        (aside if _hint(entry) in known or roster.names(entry.patient or "") else rest).append(entry)
    pictures = decode_all(paths(rest), canvas, slices, state, threads, only=True)
    parts = [(rest, pictures), (aside, inspect_all(paths(aside), slices, threads))]
    patients, listed = _identify(parts, roster, listing.data.one_image_per_patient)
    everyone = _with_aliases(parts, patients, listed) if listed else listed
    entries = [entry for entry in listing.entries if patients[id(entry)] not in everyone]
    if [*map(id, entries)] != [*map(id, rest)]:
        pictures = decode_all(paths(entries), canvas, slices, state, threads, only=True)
    if (gone := {_hint(entry) for entry in listing.entries if patients[id(entry)] in everyone}) != known:
        with locked(state):
            write_atomically(hints, json.dumps({"format": 1, "files": sorted(gone)}).encode())
    if not entries:
        raise SiteError(
            SiteCode.OPT_OUT_INVALID, f"{listing.field}.optOut names every patient. Check that it is the right file."
        )
    found = {"Opted out": listed, "Left out, because they share a picture with one who opted out": everyone - listed}
    notes += [f"{what}: {some(sorted(names))}" for what, names in found.items() if names]
    return entries, pictures, OptedOut(patients=len(listed), joined=len(everyone - listed), files=len(gone))


_Parts = Sequence[tuple[list[Entry], Pictures]]


def _identify(parts: _Parts, roster: Roster, by_file: bool) -> tuple[dict[int, str], set[str]]:
    """Each entry's patient, and those who are listed under any id, such as DICOM's where a table gives another.

    Entries go by identity, since a table may give one file to two patients.
    """
    patients, ids, listed = {}, defaultdict[str, set[str]](set), set()
    for entries, pictures in parts:
        for entry, source in zip(entries, pictures.sources, strict=True):
            patient = patients[id(entry)] = patient_of(entry, source)
            ids[patient] |= {entry.patient or "", source.patient}
            if (by_file or not (entry.patient or source.patient)) and roster.names_file(entry.name):
                listed.add(patient)
    return patients, listed | {patient for patient, names in ids.items() if any(map(roster.names, names))}


def _with_aliases(parts: _Parts, patients: dict[int, str], listed: set[str]) -> set[str]:
    """The listed patients, and all who are taken for one of them because of a shared picture, whatever its label."""
    samples, signatures = list[Sample](), list[NDArray[np.uint8]]()
    for entries, pictures in parts:
        offset, digests = sum(map(len, signatures)), pictures.facts["digest"].tolist()
        signatures.append(pictures.facts["signature"])
        samples += [
            Sample(entry.name, entry.label, patients[id(entry)], None, digests[row].decode(), offset + row)
            for entry, source in zip(entries, pictures.sources, strict=True)
            for row in source.rows
        ]
    samples = duplicates.without_placeholders(samples, Assignments(), [])
    copies = duplicates.find_copies(samples, np.concatenate(signatures), []) if samples else []
    number = {name: index for index, name in enumerate(set(patients.values()))}
    persons = components(len(number), ((number[g[0].patient], number[s.patient]) for g in copies for s in g[1:]))
    gone = {persons[number[name]] for name in listed}
    return {name for name, index in number.items() if persons[index] in gone}


def _hint(entry: Entry) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(entry.name).encode())


def _read_hints(path: Path) -> set[str]:
    """The files that were left out last time. This only spares caching them and taking them out again."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return set(json.loads(path.read_bytes())["files"])
    return set()
