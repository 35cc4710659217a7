"""Who each image's patient is, and the split that they had before, under whatever id."""

import re
from collections import defaultdict
from dataclasses import dataclass

from fedwright.api.images import SPLITS
from fedwright.common.text import some
from fedwright.data.listing import Listing
from fedwright.data.patient_ids import by_dicom_id, file_id, one_spelling, patient_key
from fedwright.data.splits.assign import Sample
from fedwright.data.splits.assignments import Assignments
from fedwright.data.splits.dealing import TEST


@dataclass(frozen=True)
class Recalled:
    samples: list[Sample]
    aliases: dict[str, frozenset[str]]
    """The other ids that a patient has, or had."""
    retired: int
    """Test images that were left out, because their patient turned out to be in another split too."""


def recall(samples: list[Sample], kept: Assignments, listing: Listing, notes: list[str]) -> Recalled:
    """Give all spellings of an id one of them, and set each sample's `earlier` split.

    A patient who was in several splits is from now on in the one nearest to training, since training cannot be
    undone. Their test images are neither tested nor trained on.
    """
    written = {sample.patient for sample in samples}
    group = one_spelling([*written, *kept.patients], by_dicom_id((each.patient, each.dicom_id) for each in samples))
    chosen = {group[name]: name for name in sorted(written, reverse=True)}
    ids: defaultdict[str, set[str]] = defaultdict(set)
    for name, first in group.items():
        if first in chosen:
            ids[chosen[first]].add(name)
    if joined := [" = ".join(map(repr, sorted(each & written))) for each in ids.values() if len(each & written) > 1]:
        notes.append(f"Taken for spellings of one id: {some(joined)}")
    holders: dict[str, str | None] = {}
    for sample in samples:
        patient = chosen[group[sample.patient]]
        holders[sample.digest] = patient if holders.get(sample.digest, patient) == patient else None

    earlier: dict[str, int] = {}
    for sample in samples:
        patient, picture = chosen[group[sample.patient]], kept.pictures.get(sample.digest)
        former = _former_id(sample, listing, kept, written) if kept.patients else None
        by_id = kept.patients.get(sample.patient) or kept.patients.get(former or "")
        # An id can pass to another patient, so a picture counts for more, unless it is someone else's too.
        if split := (picture or by_id) if holders[sample.digest] else (by_id or picture):
            sample.earlier = SPLITS.index(split)
            earlier[patient] = min(sample.earlier, earlier.get(patient, TEST))
        if former:
            ids[patient].add(former)
        sample.patient = patient
    for name in kept.patients.keys() - written:
        if absent_spelling_of := chosen.get(group[name]):
            earlier[absent_spelling_of] = min(SPLITS.index(kept.patients[name]), earlier.get(absent_spelling_of, TEST))

    staying, retired = list[Sample](), list[Sample]()
    for sample in samples:
        was, sample.earlier = sample.earlier, earlier.get(sample.patient)
        (retired if was == TEST != sample.earlier and sample.declared is None else staying).append(sample)
    if retired:
        kept.pictures.update((sample.digest, "test") for sample in retired if holders[sample.digest])
        notes.append(
            "Left out, because they were test images of patients who turn out to have been used for training or "
            f"validation under another id: {some(sample.name for sample in retired)}"
        )
    aliases = {patient: frozenset(names - {patient}) for patient, names in ids.items() if len(names) > 1}
    return Recalled(staying, aliases, len(retired))


def _former_id(sample: Sample, listing: Listing, kept: Assignments, written: set[str]) -> str | None:
    """The id that the image had before a table or a pattern gave it one."""
    match = re.search(listing.data.patient_pattern, sample.file) if listing.data.patient_pattern else None
    names = (match and patient_key(match[1] or ""), patient_key(sample.dicom_id), file_id(sample.file))
    return next((name for name in names if name in kept.patients and name not in written), None)
