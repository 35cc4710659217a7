"""Patients' ids, and which of them are spellings of one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import TypeVar

FILE = "file "
"""Begins the id of an image that is its own patient. The rest is the file's name."""
ID_PREFIXES = frozenset(["id", "mrn", "no", "nr", "p", "pat", "patid", "patient", "patientid", "pid", "pt"])
"""Prefixes that say only that an id follows."""

_RUN = re.compile(r"[0-9]+|[^\x00-\x60\x7b-\x7f]+")
_DECIMAL_ZERO = re.compile(r"(?<=[0-9])[.,]00?$")
_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")
_Item = TypeVar("_Item")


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
    own: dict[str, str] = {}
    readings: list[tuple[str, str]] = []
    for name in names:
        apart, together = keys(_DECIMAL_ZERO.sub("", plain(name))) if not name.startswith(FILE) else ("", "")
        if apart:
            own.setdefault(apart, name)
            prefix, _, rest = apart.partition(" ")
            readings += [(name, apart), (name, keys(together)[0])]
            if prefix in ID_PREFIXES:
                readings += [(name, rest), (name, keys(together.removeprefix(prefix))[0])]
    links = [(name, own[key]) for name, key in readings if key in own]
    first: dict[int, str] = {}
    return {name: first.setdefault(group, name) for name, group in components(names, [*links, *same]).items()}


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


def components(items: Iterable[_Item], groups: Iterable[Iterable[_Item]]) -> dict[_Item, int]:
    """A number for each item, which those share that `groups` connect. They count up in the order of `items`."""
    parent = {item: item for item in items}

    def root(item: _Item) -> _Item:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    for group in groups:
        for one, other in pairwise(group):
            parent[root(one)] = root(other)
    numbers: dict[_Item, int] = {}
    return {item: numbers.setdefault(root(item), len(numbers)) for item in parent}
