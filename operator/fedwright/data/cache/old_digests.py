"""The digests that the first version of decoding gave a site's pictures.

Kept splits, the record of whom models trained on, and privacy budgets know a picture by the digest of its decoded
pixels, which changes with decoding. Only the cache of that time says which file had which digest, so that much is
saved from it before it is removed.
"""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from fedwright.api.images import SPLITS
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.files import write_atomically
from fedwright.data.duplicates import SIGNATURE_BYTES, similar_pairs
from fedwright.data.splits.assignments import Assignments, locked

FILE = "former.safetensors"
_ROW = np.dtype([("file", "S32"), ("frame", "<i4"), ("digest", "S32"), ("signature", "u1", SIGNATURE_BYTES)])
_OLD_FACTS = np.dtype([("digest", "S32"), ("shape", "V12"), ("signature", "u1", SIGNATURE_BYTES), ("rest", "V1024")])
_OLD_HEADER = 4096

Rows = NDArray[Any]


def replace_old_caches(state: Path) -> None:
    """Save the digests in a data set's folder, and remove the caches that held them."""
    with locked(state / "cache"):
        if caches := dict(_old_caches(state)):
            write_atomically(state / FILE, stored(state))
            for folder in caches:
                shutil.rmtree(folder)


def is_known(state: Path) -> bool:
    """Whether a data set's folder can tell which digests its pictures had."""
    return (state / FILE).exists() or any(_old_caches(state))


def stored(state: Path) -> bytes:
    """The content of `FILE` for a data set's folder, with what its old caches still hold."""
    table = _known([state]).view(np.uint8).reshape(-1, _ROW.itemsize)
    return safetensors.numpy.save({"rows": table}, {"format": "1"})


def digests(state: Path, files: Mapping[str, range], facts: Rows) -> dict[str, tuple[str, ...]]:
    """By digest, the other digests that a picture had. `files` gives the rows of `facts` by the hash of a file.

    The volume's other data sets count too, since a privacy budget follows its pictures to a new name.
    """
    old = _known([folder for folder in state.parent.iterdir() if folder.is_dir()])
    if not len(old):
        return {}
    now, then = facts["digest"].tolist(), old["digest"].tolist()
    places = defaultdict[str, list[int]](list)
    for place, file in enumerate(old["file"].tolist()):
        places[file.decode()].append(place)
    links, unmatched = list[tuple[int, int]](), list[int]()
    for file, rows in files.items():
        if file not in places:
            unmatched += rows
        elif old["frame"][places[file]].tolist() == [*range(len(rows))]:
            links += zip(rows, places[file], strict=True)
        else:  # other slices were chosen, so one of the file's pictures stands for all
            links += [(rows[len(rows) // 2], place) for place in places[file]]
    current = set(now)
    gone = [place for file in places.keys() - files.keys() for place in places[file] if then[place] not in current]
    if unmatched and gone:
        links += [(unmatched[a], gone[b]) for a, b in _alike(facts["signature"][unmatched], old["signature"][gone])]
    found = defaultdict[str, set[str]](set)
    for row, place in links:
        if now[row] != then[place]:
            found[now[row].decode()].add(then[place].decode())
    return {digest: tuple(sorted(others)) for digest, others in found.items()}


def carry_splits(former: Mapping[str, tuple[str, ...]], kept: Assignments) -> None:
    """Give each picture the split that it had under a former digest. Training wins: it cannot be undone."""
    for digest, others in former.items():
        if digest not in kept.pictures and (splits := [kept.pictures[old] for old in others if old in kept.pictures]):
            kept.pictures[digest] = min(splits, key=SPLITS.index)


def _alike(new: NDArray[np.uint8], old: NDArray[np.uint8]) -> Iterator[tuple[int, int]]:
    """Finds a picture whose file has changed, as when its patient was renamed, also if it used to be a negative."""
    negatives = np.where(old.any(1, keepdims=True), ~old, 0).astype(np.uint8)
    for one, other in similar_pairs(np.concatenate([new, old, negatives])):
        if one < len(new) <= other:
            yield one, (other - len(new)) % len(old)


def _known(states: list[Path]) -> Rows:
    """Sorted by file and frame. The caches are read first, since another process may be replacing them."""
    cached = [rows for state in states for _, rows in _old_caches(state)]
    rows = np.concatenate([np.empty(0, _ROW), *cached, *map(_saved, states)])
    return np.asarray(rows[np.unique(rows[["file", "frame", "digest"]], return_index=True)[1]])


def _saved(state: Path) -> Rows:
    try:
        return safetensors.numpy.load((state / FILE).read_bytes())["rows"].reshape(-1).view(_ROW)
    except FileNotFoundError:
        return np.empty(0, _ROW)
    except (SafetensorError, KeyError, ValueError):
        raise SiteError(
            SiteCode.STATE_LOST, f"{state / FILE} is damaged, or was written by a newer release. Restore it or upgrade."
        ) from None


def _old_caches(state: Path) -> Iterator[tuple[Path, Rows]]:
    for index in state.glob("cache/*/index.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):  # a damaged cache was never trusted
            with index.open("rb") as file:
                if not file.read(13).startswith(b'{"format": 1,'):
                    continue
            records, path = json.loads(index.read_bytes())["records"], index.with_name("facts.safetensors")
            count = (path.stat().st_size - _OLD_HEADER) // _OLD_FACTS.itemsize
            facts = np.memmap(path, _OLD_FACTS, "r", _OLD_HEADER, count)
            frames = [(key, n, start + n) for key, (start, length, *_) in records.items() for n in range(length)]
            rows, places = np.zeros(len(frames), _ROW), [place for *_, place in frames]
            rows["file"], rows["frame"] = [key[:32] for key, *_ in frames], [n for _, n, _ in frames]
            rows["digest"], rows["signature"] = facts["digest"][places], facts["signature"][places]
            yield index.parent, rows
