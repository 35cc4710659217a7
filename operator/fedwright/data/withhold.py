"""Which classes a site keeps its counts of to itself, under `data.minCount`."""

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import SPLITS, DataSummary
from fedwright.data.dataset import SiteData


def summary_to_send(data: SiteData, least: int | None, folds: int | None) -> DataSummary:
    """The summary without the classes that are too small. Its `withheld` holds for every evaluation, too.

    A class is withheld in all splits and folds or in none: patients are dealt in known shares, and the folds add up
    to the whole, so one split's count would give another's away.
    """
    summary = data.summary
    if not least or least < 2:
        return summary
    deals = [data.splits, *(data.fold(index, folds or 0) for index in range(folds or 0))]
    classes = len(summary.splits["train"])
    patients = [_patients_per_class(data, deal == split, classes) for deal in deals for split in range(len(SPLITS))]
    withheld = classes_to_withhold(np.array(patients), least)
    if not withheld:
        return summary
    rows = summary.splits.items()
    return summary.model_copy(
        update={
            "splits": {split: [None if i in withheld else count for i, count in enumerate(row)] for split, row in rows},
            "withheld_images": {split: sum(row[index] or 0 for index in withheld) for split, row in rows},
        }
    )


def classes_to_withhold(patients: NDArray[np.int64], least: int) -> list[int]:
    """`patients` has a row for each split and a column for each class. A class that the site lacks is not small."""
    present, enough = patients.any(axis=0), (patients >= least).all(axis=0)
    given = np.flatnonzero(enough).tolist()
    if (present & ~enough).any():
        # The splits' sizes are known, so a large class must go too. To take the smallest would bound the others.
        given = given[:-1]
    elif len(given) > 1:
        return []
    if len(given) < 2:  # a class alone has no negatives
        given = []
    return [index for index in range(patients.shape[1]) if index not in given]


def _patients_per_class(data: SiteData, chosen: NDArray[np.bool_], classes: int) -> NDArray[np.int64]:
    pairs = np.unique(data.patients[chosen] * classes + data.labels[chosen])
    return np.bincount(pairs % classes, minlength=classes)
