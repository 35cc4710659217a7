"""Decoding a site's images without those of the patients who have opted out."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from fedwright.api.base import Document
from fedwright.api.images import Canvas
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.files import write_atomically
from fedwright.common.text import some
from fedwright.data import duplicates
from fedwright.data.cache.pictures import Pictures, decode_all, inspect_all
from fedwright.data.listing import Entry, Listing
from fedwright.data.opt_out.id_list import OptOutList
from fedwright.data.patient_ids import by_dicom_id, file_id, one_spelling, patient_key
from fedwright.data.samples import patient_of
from fedwright.data.splits.assign import Sample, persons_of
from fedwright.data.splits.assignments import Assignments, locked, patients_ever_dealt


class OptedOut(Document):
    """What the opt-out list left out. It stays at the site."""

    patients: int
    """Those on the list who were found in the data."""
    joined: int
    """Further ids that share a picture with one of them, and so are the same people."""
    files: int


@dataclass(frozen=True)
class Remaining:
    """A site's files and their pictures, without those that an opt-out list names."""

    entries: list[Entry]
    pictures: Pictures
    opted_out: OptedOut | None = None
    withdrawn: frozenset[str] | None = None
    """Every id and picture hash of those who were left out, and of listed patients whose files are gone."""


def decode_remaining(
    listing: Listing, opt_outs: OptOutList, canvas: Canvas, state: Path, threads: int, notes: list[str]
) -> Remaining:
    """The listed patients' files are read, to find their copies under other ids, but are not kept in the cache."""
    slices, hints = listing.data.slices, state / "opt-out.json"
    known, named = _read_hints(hints), opt_outs.names({entry.patient for entry in listing.entries if entry.patient})
    aside, rest = list[Entry](), list[Entry]()
    for entry in listing.entries:
        (aside if _hint(entry) in known or entry.patient in named else rest).append(entry)
    pictures = decode_all(listing.paths(rest), canvas, slices, state, threads, only=True)
    parts = [(rest, pictures), (aside, inspect_all(listing.paths(aside), slices, threads))]
    patients, ids = _identify(parts, listing.data.one_image_per_patient)
    named = _named(opt_outs, set().union(*ids.values()), listing, notes)
    listed = {patient for patient, names in ids.items() if not named.isdisjoint(names)}
    everyone, digests = _with_joined(parts, patients, listed) if listed else (listed, set())
    entries = [entry for entry in listing.entries if patients[id(entry)] not in everyone]
    if [*map(id, entries)] != [*map(id, rest)]:
        pictures = decode_all(listing.paths(entries), canvas, slices, state, threads, only=True)
    if (gone := {_hint(entry) for entry in listing.entries if patients[id(entry)] in everyone}) != known:
        with locked(state):
            write_atomically(hints, json.dumps({"format": 1, "files": sorted(gone)}).encode())
    if not entries:
        raise SiteError(
            SiteCode.OPT_OUT_INVALID, f"{listing.field}.optOut names every patient. Check that it is the right file."
        )
    found = {"Opted out": listed, "Left out, because they share a picture with one who opted out": everyone - listed}
    notes += [f"{what}: {some(sorted(names))}" for what, names in found.items() if names]
    absent = opt_outs.names(patients_ever_dealt(state).difference(*ids.values()))
    earlier = (old for _, each in parts for digest in digests for old in each.former.get(digest, ()))
    withdrawn = frozenset(digests.union(absent, earlier, *(ids[patient] for patient in everyone)))
    counts = OptedOut(patients=len(listed), joined=len(everyone - listed), files=len(gone))
    return Remaining(entries, pictures, counts, withdrawn)


_Parts = Sequence[tuple[list[Entry], Pictures]]


def _identify(parts: _Parts, by_file: bool) -> tuple[dict[int, str], dict[str, set[str]]]:
    """Each entry's patient, and all ids of each patient, such as DICOM's where a table gives another.

    Entries go by identity, since a table may give one file to two patients.
    """
    pairs = [pair for entries, pictures in parts for pair in zip(entries, pictures.sources, strict=True)]
    files = [(patient_of(entry, source), source.patient) for entry, source in pairs]
    spelling = one_spelling((patient for patient, _ in files), by_dicom_id(files))
    patients, ids = {}, defaultdict[str, set[str]](set)
    for entry, source in pairs:
        written = patient_of(entry, source)
        patient = patients[id(entry)] = spelling[written]
        ids[patient] |= {written, patient_key(source.patient) or written, file_id(entry.name) if by_file else written}
    return patients, ids


def _named(opt_outs: OptOutList, ids: set[str], listing: Listing, notes: list[str]) -> set[str]:
    listed = opt_outs.among(ids)
    lines = some((repr(line[:60]) for line in listed.strange), 3)
    if listed.other_form and not listing.data.opt_out_ids_differ:
        raise SiteError(
            SiteCode.OPT_OUT_INVALID,
            f"{opt_outs.where}: its ids have another form than the data's, so patients who opted out may not be found. "
            f"It holds {lines}, and the data has {some(map(repr, sorted(ids)[:3]))}. List patients by the data's ids. "
            f"If these lines can name nobody in this data, set {listing.field}.optOutIdsDiffer: true.",
        )
    if lines:
        notes.append(f"Lines of the opt-out list that hold nothing like the data's ids: {lines}")
    return listed.ids


def _with_joined(parts: _Parts, patients: dict[int, str], listed: set[str]) -> tuple[set[str], set[str]]:
    """The listed patients and all who share a picture with one, whatever its label, and their pictures' hashes."""
    samples, signatures = list[Sample](), list[NDArray[np.uint8]]()
    for entries, pictures in parts:
        offset, digests = sum(map(len, signatures)), pictures.facts["digest"].tolist()
        signatures.append(pictures.facts["signature"])
        samples += [
            Sample(entry.name, entry.target, patients[id(entry)], None, digests[row].decode(), offset + row)
            for entry, source in zip(entries, pictures.sources, strict=True)
            for row in source.rows
        ]
    every_sample, samples = samples, duplicates.without_placeholders(samples, Assignments(), [])
    copies = duplicates.find_copies(samples, np.concatenate(signatures), []) if samples else []
    persons = persons_of(patients.values(), copies)
    gone = {persons[name] for name in listed}
    everyone = {name for name, person in persons.items() if person in gone}
    others = {sample.digest for sample in every_sample if sample.patient not in everyone}  # such as a blank frame
    return everyone, {sample.digest for sample in every_sample} - others


def _hint(entry: Entry) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(entry.name).encode())


def _read_hints(path: Path) -> set[str]:
    """The files that were left out last time. This only spares caching them and taking them out again."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return set(json.loads(path.read_bytes())["files"])
    return set()
