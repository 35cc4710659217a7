"""A site's data as the trainer takes it: decoded, labelled, free of duplicates and split by patient."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import SPLITS, Canvas, DataSummary
from fedwright.data import duplicates, synthetic
from fedwright.data.cache.old_digests import carry_splits
from fedwright.data.cache.pictures import Pictures, decode_all
from fedwright.data.exclude import OptedOut, Remaining, decode_remaining
from fedwright.data.listing import Entry, Listing
from fedwright.data.samples import collect, nearly_blank, picture_notes, unreadable_files
from fedwright.data.splits import dealing
from fedwright.data.splits.assign import Sample, assign_splits, require_all_splits
from fedwright.data.splits.assignments import SPLITS_FILE, kept_assignments
from fedwright.data.splits.elsewhere import used_here
from fedwright.data.splits.history import Recalled, recall
from fedwright.tasks.interface.targets import Arrays, Targets


@dataclass(frozen=True)
class SiteData:
    """N images, in the order of their files' names."""

    pixels: NDArray[Any]
    """[M, *canvas.shape] of the canvas's type, mapped read-only from the cache. Image i is `pixels[rows[i]]`."""
    rows: NDArray[np.int64]
    targets: Arrays
    """By the names that the task kind gives them, with a row for each image."""
    strata: NDArray[np.int64]
    """What the splits and folds are stratified by."""
    columns: NDArray[np.int64]
    """Where each image counts in `summary.splits`."""
    patients: NDArray[np.int64]
    """Codes from 0. Patients who have a picture in common share one."""
    splits: NDArray[np.int8]
    """Indices in `SPLITS`."""
    extents: NDArray[np.float32]
    """[N, 2]: the shares of the canvas's width and height that each centred image fills."""
    summary: DataSummary
    notes: list[str]
    """What was left out or joined, and why. They name files, so they must stay at the site."""
    kind: Targets
    """What read the targets."""
    identities: Sequence[tuple[str, str]] = ()
    """Each image's patient and the hash of its pixels. They must stay at the site."""
    opted_out: OptedOut | None = None
    former: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    """By the hash of an image's pixels, the hashes that an earlier decoding gave it."""
    names: Sequence[str] = ()
    """Each image's file. They must stay at the site."""
    blank: Sequence[int] = ()
    """The images that came out nearly blank."""
    aliases: Mapping[str, frozenset[str]] = dataclasses.field(default_factory=dict)
    """By a patient's id in `identities`, the other ids that they have or had."""
    withdrawn: frozenset[str] | None = None
    """With an opt-out list, the ids and picture hashes of those on it. They must stay at the site."""

    def fold(self, index: int, folds: int) -> NDArray[np.int8]:
        """`splits` for one fold, counted from 0, of a cross-validation by patient."""
        if not 0 <= index < folds:
            raise ValueError(f"there is no fold {index} among {folds}")
        stratum = dealing.strata(self.patients, self.strata)
        splits = dealing.fold(stratum, self.kind.data.split_seed, index, folds)
        where = f"{self.kind.field}, fold {index}"
        require_all_splits(splits, len(stratum), where, "Add patients, or use fewer folds.")
        return splits[self.patients]

    def patients_per_column(self, images: NDArray[Any]) -> NDArray[np.int64]:
        """Of the images that a mask or indices choose."""
        width = len(self.kind.counted)
        return np.bincount(np.unique(self.patients[images] * width + self.columns[images]) % width, minlength=width)

    def summary_to_send(self, least: int | None, folds: int | None) -> DataSummary:
        """The summary without the columns that `data.minCount` withholds. They are withheld from evaluations too.

        A column is withheld in all splits and folds or in none: patients are dealt in known shares, and the folds add
        up to the whole, so one split's count would give another's away.
        """
        if not least or least < 2:
            return self.summary
        deals = [self.splits, *(self.fold(index, folds or 0) for index in range(folds or 0))]
        patients = [self.patients_per_column(deal == split) for deal in deals for split in range(len(SPLITS))]
        withheld = self.kind.to_withhold(np.array(patients), least)
        if not withheld:
            return self.summary
        rows = self.summary.splits.items()
        splits = {split: [None if i in withheld else count for i, count in enumerate(row)] for split, row in rows}
        images = {split: sum(row[index] or 0 for index in withheld) for split, row in rows}
        return self.summary.model_copy(update={"splits": splits, "withheld_images": images, "details": None})


def load_site(listing: Listing, canvas: Canvas, *, site: str, state: Path, threads: int) -> SiteData:
    """Decode and split a listing. `state` is this data set's own folder on the site's state volume."""
    notes = [*listing.notes]
    found = _decode(listing, canvas, site, state, threads, notes)
    entries, pictures = found.entries, found.pictures
    unreadable = unreadable_files(listing, entries, pictures)
    notes += [f"Unreadable: {problem}" for problem in unreadable]
    decoded = collect(listing, entries, pictures, canvas)
    notes[:0] = picture_notes(entries, pictures, decoded)
    samples, shared, recalled = _split(decoded, pictures, listing, state, notes)

    rows = np.array([sample.row for sample in samples], np.int64)
    splits = np.array([sample.split for sample in samples], np.int8)
    patients = np.unique([sample.person for sample in samples], return_inverse=True)[1].astype(np.int64)
    geometries = pictures.geometries(rows.tolist(), canvas)
    kind, targets = listing.targets, [sample.target for sample in samples]
    arrays, training = kind.arrays(targets, geometries), splits == dealing.TRAIN
    columns, width = np.array([*map(kind.column, targets)], np.int64), len(kind.counted)
    summary = DataSummary(
        images=len(samples),
        unreadable=len(unreadable),
        duplicates=len(decoded) - len(samples) - recalled.retired,
        shared_pictures=shared,
        patients=int(patients.max()) + 1,
        splits={name: np.bincount(columns[splits == i], minlength=width).tolist() for i, name in enumerate(SPLITS)},
        histogram=pictures.facts["histogram"][rows].mean(0, dtype=np.float64).tolist(),
        fingerprint=_fingerprint(samples, pictures.facts["aspect"] if canvas.fit == "pad" else None),
        decoding=int(pictures.facts["decoding"][rows].max()),
        annotated=listing.annotated,
        details=kind.details({name: each[training] for name, each in arrays.items()}, len(set(patients[training]))),
        synthetic=listing.data.synthetic is not None,
    )
    extents = np.array([geometry.extent for geometry in geometries], np.float32)
    return SiteData(
        pixels=pictures.pixels,
        rows=rows,
        targets=arrays,
        strata=kind.strata(targets, patients),
        columns=columns,
        patients=patients,
        splits=splits,
        extents=extents,
        summary=summary,
        notes=notes,
        kind=kind,
        identities=[(sample.patient, sample.digest) for sample in samples],
        opted_out=found.opted_out,
        aliases=recalled.aliases,
        withdrawn=found.withdrawn,
        former=pictures.former,
        names=[sample.name for sample in samples],
        blank=nearly_blank(pictures.facts, rows),
    )


def survey_site(
    listing: Listing, canvas: Canvas, *, site: str, state: Path, threads: int
) -> tuple[list[Sample], NDArray[np.uint8]]:
    """A site's images with their patients' earlier splits, and the signatures by row. Nobody is dealt."""
    found = _decode(listing, canvas, site, state, threads, [])
    samples = collect(listing, found.entries, found.pictures, canvas)
    with kept_assignments(state) as kept:
        carry_splits(found.pictures.former, kept)
        recall(samples, kept, listing, [])
    return samples, found.pictures.facts["signature"]


def _decode(listing: Listing, canvas: Canvas, site: str, state: Path, threads: int, notes: list[str]) -> Remaining:
    if listing.opt_out:
        return decode_remaining(listing, listing.opt_out, canvas, state, threads, notes)
    if listing.data.synthetic:
        scans = synthetic.scans(listing.targets.grades, listing.data.synthetic.images, site)
        entries = [
            Entry(f"synthetic/{s.patient}-{s.number}", listing.targets.of_scan(s), f"synthetic {s.patient}")
            for s in scans
        ]
        return Remaining(entries, decode_all(scans, canvas, None, state, threads))
    paths = listing.paths(listing.entries)
    return Remaining(listing.entries, decode_all(paths, canvas, listing.data.slices, state, threads))


def _split(
    decoded: list[Sample], pictures: Pictures, listing: Listing, state: Path, notes: list[str]
) -> tuple[list[Sample], int, Recalled]:
    """The samples to use, each with its split, and how many pictures are filed under several patients."""
    samples = duplicates.without_conflicts(decoded, notes)
    before, after = ({listing.targets.column(sample.target) for sample in each} for each in (decoded, samples))
    if lost := before - after:
        raise listing.targets.all_conflict(min(lost), listing.root)
    with kept_assignments(state) as kept:
        carry_splits(pictures.former, kept)
        noted = len(notes)
        recalled = recall(samples, kept, listing, notes)
        samples = used_here(recalled.samples, state, listing, notes)
        causes = "".join(f"{note}. " for note in notes[noted:])
        samples = duplicates.without_placeholders(samples, kept, notes)
        copies = duplicates.find_copies(samples, pictures.facts["signature"], notes)
        advice = _advice(samples, listing.targets.of_one_stratum, causes, bool(kept.patients), state)
        assign_splits(samples, copies, kept, listing)
        samples = duplicates.without_copies(samples, copies, kept, notes)
        kept.pictures.update((sample.digest, SPLITS[sample.split]) for sample in samples)
        splits = np.array([sample.split for sample in samples], np.int8)
        require_all_splits(splits, len({sample.person for sample in samples}), listing.field, advice)
    return samples, sum(len({sample.patient for sample in group}) > 1 for group in copies), recalled


def _advice(samples: list[Sample], alike: str, causes: str, dealt_before: bool, state: Path) -> str:
    if samples[0].declared is not None:
        return f"{causes}The table's split column must name test patients, and two or more{alike} for training."
    advice = f"{causes}A site needs at least three patients{alike}: add some, or check how patients are named."
    if dealt_before:
        advice += (
            f" Patients and pictures keep the splits in {state / SPLITS_FILE}. To deal them again, delete that file "
            "and stop using the models trained so far."
        )
    return advice


def _fingerprint(samples: list[Sample], aspects: NDArray[np.float32] | None) -> str:
    digest = hashlib.sha256()
    for sample in sorted(samples, key=lambda sample: sample.digest):
        digest.update(f"{sample.digest} {sample.target.value} {sample.split}\n".encode())
        if aspects is not None and aspects[sample.row] != 1:
            digest.update(f"{aspects[sample.row]:.4f}".encode())
        if sample.target.annotation is not None:
            digest.update(np.nan_to_num(sample.target.annotation).astype("<f8").tobytes())
    return digest.hexdigest()
