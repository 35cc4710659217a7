"""Which of its counts a site keeps to itself, under `data.minCount`."""

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import SPLITS, DataSummary
from fedwright.data.dataset import SiteData


def summary_to_send(data: SiteData, least: int | None, folds: int | None) -> DataSummary:
    """The summary without the columns that are too small. Its `withheld` holds for every evaluation, too.

    A column is withheld in all splits and folds or in none: patients are dealt in known shares, and the folds add up
    to the whole, so one split's count would give another's away.
    """
    summary = data.summary
    if not least or least < 2:
        return summary
    deals = [data.splits, *(data.fold(index, folds or 0) for index in range(folds or 0))]
    width = len(summary.splits["train"])
    patients = [_patients_per_column(data, deal == split, width) for deal in deals for split in range(len(SPLITS))]
    withheld = data.kind.to_withhold(np.array(patients), least)
    if not withheld:
        return summary
    rows = summary.splits.items()
    return summary.model_copy(
        update={
            "splits": {split: [None if i in withheld else count for i, count in enumerate(row)] for split, row in rows},
            "details": None,
            "withheld_images": {split: sum(row[index] or 0 for index in withheld) for split, row in rows},
        }
    )


def _patients_per_column(data: SiteData, chosen: NDArray[np.bool_], width: int) -> NDArray[np.int64]:
    pairs = np.unique(data.patients[chosen] * width + data.columns[chosen])
    return np.bincount(pairs % width, minlength=width)
