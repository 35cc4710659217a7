"""Whom earlier models trained on, to keep them out of a test and to notice when one has opted out.

Kept splits alone do not tell: a table's split column may change, two patients may turn out to be one, a data folder may
move, and a study's folds are dealt apart. So a site records each set of patients that it trains on, under a name
that says nothing of them, and the server names the sets of a model's whole lineage.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError

from fedwright.api.images import SPLITS
from fedwright.api.messages.protocol import Ancestry, Evaluate, Leakage, OptedOut, training_set
from fedwright.data.dataset import SiteData
from fedwright.storage.state_volume import Volume

_FORMAT = {"format": "1"}
_Marks = NDArray[np.uint64]


def _hashed(texts: Iterable[str]) -> _Marks:
    return np.fromiter((xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass")) for text in texts), np.uint64)


def _known_otherwise(others: Mapping[str, Iterable[str]], marks: _Marks) -> _Marks:
    """The marks of the patients or pictures that are among `marks` under another id or an earlier hash."""
    pairs = _hashed(text for name, texts in others.items() for other in texts for text in (name, other)).reshape(-1, 2)
    return pairs[np.isin(pairs[:, 1], marks), 0]


class TrainedPatients:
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

    def unseen(self, rows: NDArray[np.int64], order: Evaluate) -> tuple[NDArray[np.int64], Leakage]:
        """The test images to use. One picture that was trained on rules out all of its patient's."""
        if not (order.trained_on or order.trained_elsewhere):
            return rows, "none"
        trained, lost = self._trained(order)
        renamed = [_known_otherwise(others, trained) for others in (self._data.aliases, self._data.former)]
        seen = np.isin(self._marks, np.concatenate([trained, *renamed])).any(axis=1)
        patients = self._data.patients
        fresh = rows[~np.isin(patients[rows], patients[seen])]
        if lost or not len(fresh):
            return rows, "unknown" if lost else "all"
        return fresh, "none" if len(fresh) == len(rows) else "leftOut"

    def opted_out(self, ancestry: Ancestry) -> OptedOut:
        """Whether a model or its ancestors trained on someone whom the opt-out list names today."""
        if self._data.withdrawn is None:
            return "none"
        withdrawn = np.setdiff1d(_hashed(self._data.withdrawn), self._marks)
        trained, lost = self._trained(ancestry)
        if np.isin(withdrawn, trained).any():
            return "some"
        return "unknown" if lost or (len(withdrawn) and not ancestry.traced) else "none"

    def too_few(self, rows: NDArray[np.int64], fresh: NDArray[np.int64], least: int) -> bool:
        """Whether leaving patients out would show a count below `least`, itself or as a difference."""
        parts = (fresh, np.setdiff1d(rows, fresh))
        return any(0 < count < least for part in parts for count in self._data.patients_per_column(part))

    @cached_property
    def _marks(self) -> _Marks:
        """[image, 2]: a hash of its patient, and one of its pixels."""
        return _hashed(text for pair in self._data.identities for text in pair).reshape(-1, 2)

    def _trained(self, order: Evaluate | Ancestry) -> tuple[_Marks, bool]:
        """All that the named records hold, and whether one that this site should have is lost."""
        trained, lost = np.empty(0, np.uint64), False
        for name in [*order.trained_on, *order.trained_elsewhere]:
            if (marks := self._read(name)) is not None:
                trained = np.union1d(trained, marks)
            lost |= marks is None and name in order.trained_on
        return trained, lost

    def _read(self, name: str) -> _Marks | None:
        try:
            return safetensors.numpy.load(self._volume.trained_file(name).read_bytes())["marks"]
        except (OSError, SafetensorError, KeyError):
            return None
