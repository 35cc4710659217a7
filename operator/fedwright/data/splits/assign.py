"""Which images are used, and the split of each: what the table says, else what was kept, else a new deal."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import SPLITS
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.text import some
from fedwright.data.listing import Listing
from fedwright.data.patient_ids import components
from fedwright.data.splits.assignments import Assignments
from fedwright.data.splits.dealing import TEST, TRAIN, UNDEALT, VALIDATION, deal, shuffled, strata
from fedwright.tasks.interface.targets import Target


@dataclass(slots=True)
class Sample:
    """One decoded image."""

    name: str
    target: Target
    patient: str
    declared: int | None
    """The split that the table gives it."""
    digest: str
    row: int
    file: str = ""
    dicom_id: str = ""
    earlier: int | None = None
    """The split that its patient had before."""
    person: int = 0
    """Shared by patients who have a picture in common, since they are one person filed twice."""
    split: int = UNDEALT


def persons_of(patients: Iterable[str], copies: list[list[Sample]]) -> dict[str, int]:
    """A number for each patient, shared by those who have a picture in common."""
    return components(patients, ((sample.patient for sample in group) for group in copies))


def assign_splits(samples: list[Sample], copies: list[list[Sample]], kept: Assignments, listing: Listing) -> None:
    """Set each sample's person and split, and record new patients in `kept`."""
    persons = persons_of(sorted({sample.patient for sample in samples}), copies)
    for sample in samples:
        sample.person = persons[sample.patient]
    first_names = {person: name for name, person in reversed(persons.items())}
    fixed, shares = _settled(samples, listing)
    splits = np.full(len(first_names), UNDEALT, np.int8)
    for name, split in sorted(fixed.items(), key=lambda item: -item[1]):  # training wins: it cannot be undone
        splits[persons[name]] = split
    order = shuffled(sorted(first_names.values()), str(listing.data.split_seed))
    if not shares[1]:
        order = order[splits[order] != TEST]
    of_images = np.array([sample.person for sample in samples], np.int64)
    stratum = strata(of_images, listing.targets.strata([sample.target for sample in samples], of_images))
    splits = deal(splits, stratum, order, *shares)
    for sample in samples:
        sample.split = fixed.get(sample.patient, int(splits[sample.person]))
        if sample.declared == TRAIN and sample.split == TEST:  # a copy of a test picture
            sample.split = TRAIN
        kept.patients[sample.patient] = SPLITS[sample.split]


def _settled(samples: list[Sample], listing: Listing) -> tuple[dict[str, int], tuple[float, float]]:
    """The patients whose split is not open, and the validation and test shares to deal the others by."""
    shares = listing.data.split
    if shares.validation + shares.test >= 1:
        problem = f"{listing.field}.split leaves no patients for training. Lower validation or test."
        raise SiteError(SiteCode.SPLIT_INVALID, problem)
    earlier = {sample.patient: sample.earlier for sample in samples if sample.earlier is not None}
    declared: defaultdict[str, set[int]] = defaultdict(set)
    for sample in samples:
        if sample.declared is not None:
            declared[sample.patient].add(sample.declared)
    if not declared:
        return earlier, (shares.validation, shares.test)
    if torn := [patient for patient, splits in declared.items() if len(splits) > 1]:
        raise SiteError(
            SiteCode.SPLIT_INVALID,
            f"{listing.field}.table puts patients in more than one split: {some(map(repr, torn))}. "
            "Give all rows of a patient the same split.",
        )
    fixed = {patient: min(splits) for patient, splits in declared.items()}
    if VALIDATION not in fixed.values():
        for patient in [patient for patient, split in fixed.items() if split == TRAIN]:
            if earlier.get(patient, TEST) == TEST:
                del fixed[patient]
            else:
                fixed[patient] = earlier[patient]
    return fixed, (shares.validation, 0)


def require_all_splits(splits: NDArray[np.int8], patients: int, field: str, advice: str) -> None:
    if empty := [name for index, name in enumerate(SPLITS) if not (splits == index).any()]:
        raise SiteError(
            SiteCode.SPLIT_INVALID,
            f"{field}: with {patients} patient{'' if patients == 1 else 's'}, the {' and '.join(empty)} "
            f"split{'s are' if len(empty) > 1 else ' is'} empty. {advice}",
        )
