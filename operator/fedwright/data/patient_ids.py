"""Patients' ids, and which of them are spellings of one."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

FILE = "file "
"""Begins the id of an image that is its own patient. The rest is the file's name."""
ID_WORDS = frozenset(["id", "mrn", "no", "nr", "p", "pat", "patid", "patient", "patientid", "pid", "pt"])
"""Prefixes that say only that an id follows."""

_RUN = re.compile(r"[0-9]+|[^\x00-\x60\x7b-\x7f]+")
_DECIMAL_ZERO = re.compile(r"(?<=[0-9])[.,]00?$")
_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")


def patient_key(text: str) -> str | None:
    """One spelling per patient. Spreadsheets drop leading zeros, and to take one patient for two would leak."""
    key = unicodedata.normalize("NFC", text).strip().casefold()
    return (key.lstrip("0") or "0") if key.isdecimal() else key or None


def file_id(name: str) -> str:
    """The id of a file that is its own patient."""
    return f"{FILE}{name}".encode(errors="backslashreplace").decode()  # names may be any bytes


def plain(text: str) -> str:
    """In lower case and without invisible characters. All but letters is ASCII, so every dash is a hyphen."""
    if text.isascii():
        return text.lower()
    return "".join(map(_plain_character, unicodedata.normalize("NFKC", text).casefold()))


def _plain_character(character: str) -> str:
    category = unicodedata.category(character)
    if character.isascii() or category[0] in "LM":
        return character
    if category == "Nd":
        return str(unicodedata.decimal(character))
    return {"Cf": "", "Pd": "-", "Pf": "'", "Zs": " "}.get(category, "_")


def keys(text: str) -> tuple[str, str]:
    """Plain text without punctuation and leading zeros: with its numbers kept apart, and with them run together."""
    runs = _RUN.findall(text)
    apart = "".join(f" {run} " if run.isdecimal() else run for run in runs)
    return _ZEROS.sub("", " ".join(apart.split())), _ZEROS.sub("", "".join(runs))


def one_spelling(ids: Iterable[str], same: Iterable[tuple[str, str]] = ()) -> dict[str, str]:
    """For each id, the first in order of all its spellings. `same` are pairs that are known to be one patient.

    `1-23` and `12-3` are two patients, as are `P7` and `MRN7`, unless `123` or `7` is there too: that could be either.
    """
    names = sorted(set(ids))
    own: dict[str, int] = {}
    readings: list[tuple[int, str]] = []
    for index, name in enumerate(names):
        apart, together = keys(_DECIMAL_ZERO.sub("", plain(name))) if not name.startswith(FILE) else ("", "")
        if apart:
            own.setdefault(apart, index)
            prefix, _, rest = apart.partition(" ")
            readings += [(index, apart), (index, keys(together)[0])]
            if prefix in ID_WORDS:
                readings += [(index, rest), (index, keys(together.removeprefix(prefix))[0])]
    links = [(index, own[key]) for index, key in readings if key in own]
    links += [(bisect_left(names, one), bisect_left(names, other)) for one, other in same]
    groups = components(len(names), links).tolist()
    first: dict[int, str] = {}
    return {name: first.setdefault(group, name) for name, group in zip(names, groups, strict=True)}


def by_dicom_id(files: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """From each file's patient and DICOM id, the patients who go by that id wherever a table's cell is empty."""
    patients: defaultdict[str | None, set[str]] = defaultdict(set)
    for patient, dicom_id in set(files):
        patients[patient_key(dicom_id)].add(patient)
    return [
        (dicom_id, min(others))
        for dicom_id, names in patients.items()
        if dicom_id and dicom_id in names and (others := names - {dicom_id})
        if len(set(one_spelling(others).values())) == 1
    ]


def components(count: int, links: Iterable[tuple[int, int]]) -> NDArray[np.int64]:
    """Number the connected groups of `count` items, in the order of their first items."""
    parent = list(range(count))

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    for one, other in links:
        low, high = sorted((root(one), root(other)))
        parent[high] = low
    return np.unique([root(item) for item in range(count)], return_inverse=True)[1].astype(np.int64)
