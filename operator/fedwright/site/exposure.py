"""Keeping out of a test the patients that an earlier model trained on.

Kept splits alone do not: a table's split column may change, two patients may turn out to be one, a data folder may
move, and a study's folds are dealt apart. So a site records each set of patients that it trains on, under a name
that says nothing of them, and the server names the sets of a model's whole lineage.
"""

from functools import cached_property

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError

from fedwright.api.images import SPLITS
from fedwright.api.protocol import Evaluate, Exposure, training_set
from fedwright.data.dataset import SiteData
from fedwright.site.volume import Volume

_FORMAT = {"format": "1"}
_Marks = NDArray[np.uint64]


class Ledger:
    def __init__(self, data: SiteData, volume: Volume) -> None:
        self._data, self._volume = data, volume

    def record(self, folds: int | None) -> None:
        """Note whom the experiment's stored model will train on."""
        splits = self._data.fold(0, folds) if folds else self._data.splits
        name = training_set(self._data.summary.fingerprint, folds)
        # Patients who are renamed keep the fingerprint, so the record grows.
        known = np.empty(0, np.uint64) if (stored := self._read(name)) is None else stored
        marks = np.union1d(known, self._marks[splits == SPLITS.index("train")])
        if len(marks) > len(known):
            self._volume.write(self._volume.trained_file(name), safetensors.numpy.save({"marks": marks}, _FORMAT))

    def unseen(self, rows: NDArray[np.int64], order: Evaluate) -> tuple[NDArray[np.int64], Exposure]:
        """The test images to use. One picture that was trained on rules out all of its patient's."""
        if not (names := [*order.trained_on, *order.trained_elsewhere]):
            return rows, "none"
        seen, lost = np.zeros(len(self._marks), bool), False
        for name in names:
            if (marks := self._read(name)) is not None:
                seen |= np.isin(self._marks, marks).any(axis=1) | self._formerly_in(marks)
            lost |= marks is None and name in order.trained_on
        patients = self._data.patients
        fresh = rows[~np.isin(patients[rows], patients[seen])]
        if lost or not len(fresh):
            return rows, "unknown" if lost else "all"
        return fresh, "none" if len(fresh) == len(rows) else "leftOut"

    def too_few(self, rows: NDArray[np.int64], fresh: NDArray[np.int64], least: int) -> bool:
        """Whether leaving patients out would show a count below `least`, itself or as a difference."""
        data, classes = self._data, int(self._data.labels.max()) + 1
        parts = (np.unique(data.patients[p] * classes + data.labels[p]) for p in (fresh, np.setdiff1d(rows, fresh)))
        return any(0 < count < least for part in parts for count in np.bincount(part % classes))

    @cached_property
    def _marks(self) -> _Marks:
        """[image, 2]: a hash of its patient, and one of its pixels."""
        texts = (text.encode(errors="surrogatepass") for pair in self._data.identities for text in pair)
        return np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64).reshape(-1, 2)

    def _formerly_in(self, marks: _Marks) -> NDArray[np.bool_]:
        """The images that are among the marks by the hash that an earlier decoding gave them."""
        former, known = self._data.former, set(marks.tolist())
        hashes = (former.get(picture, ()) for _, picture in self._data.identities)
        return np.array([any(xxhash.xxh3_64_intdigest(old.encode()) in known for old in each) for each in hashes])

    def _read(self, name: str) -> _Marks | None:
        try:
            return safetensors.numpy.load(self._volume.trained_file(name).read_bytes())["marks"]
        except (OSError, SafetensorError, KeyError):
            return None
