"""Dealing patients into splits and folds, stratified by each patient's commonest stratum."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

TRAIN, VALIDATION, TEST = range(3)
UNDEALT = -1
_FOLD_VALIDATION = 0.15


def strata(patients: NDArray[np.int64], of_images: NDArray[np.int64]) -> NDArray[np.int64]:
    """The commonest stratum of each patient's images, for patients numbered from 0."""
    counts = np.zeros((patients.max() + 1, of_images.max() + 1), np.int32)
    np.add.at(counts, (patients, of_images), 1)
    return np.asarray(counts.argmax(1), np.int64)


def shuffled(names: Sequence[str], seed: str) -> NDArray[np.int64]:
    """An order of the patients that depends only on their names and the seed."""
    draws = [hashlib.sha256(f"{seed}/{name}".encode()).digest() for name in names]
    return np.array(sorted(range(len(names)), key=draws.__getitem__), np.int64)


def deal(
    splits: NDArray[np.int8], stratum: NDArray[np.int64], order: NDArray[np.int64], validation: float, test: float
) -> NDArray[np.int8]:
    """Give a split to each patient in `order` who has none, so that every stratum comes closest to the shares.

    A stratum fills its empty splits first, so three patients are enough to put it in all three.
    """
    splits = splits.copy()
    shares = (1 - validation - test, validation, test)
    for each in np.unique(stratum[order]):
        members = order[stratum[order] == each]
        have, site = ([int((splits[group] == split).sum()) for split in range(3)] for group in (members, order))
        held_out = (VALIDATION, TEST) if site[VALIDATION] < site[TEST] else (TEST, VALIDATION)
        open_splits = [split for split in (TRAIN, *held_out) if shares[split] > 0]
        for patient in members[splits[members] == UNDEALT]:
            empty = [split for split in open_splits if not have[split]]
            choice = empty[0] if empty else max(open_splits, key=lambda s: shares[s] * len(members) - have[s])
            splits[patient] = choice
            have[choice] += 1
    return splits


def fold(stratum: NDArray[np.int64], seed: int, index: int, folds: int) -> NDArray[np.int8]:
    """Each patient's split in fold `index`. Over all folds, every patient is tested once."""
    names = [str(patient) for patient in range(len(stratum))]
    order = shuffled(names, f"{seed}/folds")
    by_stratum = order[np.argsort(stratum[order], kind="stable")]
    splits = np.full(len(stratum), UNDEALT, np.int8)
    splits[by_stratum[index::folds]] = TEST
    order = shuffled(names, f"{seed}/fold/{index}")
    return deal(splits, stratum, order[splits[order] == UNDEALT], _FOLD_VALIDATION, 0)
