"""Columns that group a table's images as patients would, though none is named as the patient column."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from fedwright.data.columns import ID_WORDS, Table, has_value, words
from fedwright.data.formats import is_dicom, opened
from fedwright.data.frame import Unreadable

_PEOPLE = "patient|patienten|pat|pt|subject|person|participant|individual|donor"
_PARTS = "case|fall|lesion|study|exam|examination|accession|visit|encounter|series|record|eye|slide|specimen|volume"
_FILLERS = "|".join([*ID_WORDS, "name", "hash", "anon", "anonymous", "anonymi[sz]ed", "pseudo", "instance", "index"])
_NAMED = re.compile(rf"({_FILLERS})*({_PEOPLE}|{_PARTS})({_FILLERS})*|id|name|surname|lastname|pseudonym")
_MEASURE = re.compile(r"age|alter|years?|date|datum|time|width|height|size|weight|rows|columns")
_CODE = re.compile(r"\d{4,}|(?=.*\d)(?=.*[A-Za-z])[\w-]+")
_LEAST_GROUPS = 3
_SAMPLED = 20


@dataclass(frozen=True)
class Grouping:
    name: str
    cells: list[str]
    by_name: bool
    """Whether its name is that of something which belongs to one patient, such as `lesion_id`. Else its values tell."""

    @property
    def repeats(self) -> bool:
        values = list(filter(has_value, self.cells))
        return len(set(values)) < len(values)

    def divided_by(self, patient_of: Callable[[int], str | None]) -> bool:
        """Whether rows that share a value get different patients. It tries some of the groups."""
        rows = defaultdict(list)
        for row, cell in enumerate(self.cells):
            if has_value(cell):
                rows[cell].append(row)
        groups = [group for group in rows.values() if len(group) > 1]
        tried = islice(groups, 0, None, max(1, len(groups) // _SAMPLED))
        return any(len({patient_of(group[0]), patient_of(group[-1])} - {None}) > 1 for group in tried)


def groupings(table: Table) -> list[Grouping]:
    """The likeliest first: named before unnamed, and then those with the fewest groups."""
    found = []
    for place in sorted(set(table.others) - set(table.usual_labels)):
        name, cells = table.sheet.header[place], table.sheet.columns[place]
        counts, key = Counter(filter(has_value, cells)), "".join(words(name))
        size = counts.total() / max(1, len(counts))
        if len(counts) < _LEAST_GROUPS:
            continue
        if _NAMED.fullmatch(key):
            if size <= 200 and (size > 1 or re.search(_PEOPLE, key)):
                found.append((False, len(counts), Grouping(name, cells, True)))
        elif 1 < size <= 20 and len(counts) >= 5 and not any(map(_MEASURE.fullmatch, words(name))):
            adjacent = size >= 1.5 and len(list(groupby(filter(has_value, cells)))) == len(counts)
            if adjacent or all(map(_CODE.fullmatch, counts)) or not set(words(name)[-1:]).isdisjoint(ID_WORDS):
                found.append((True, len(counts), Grouping(name, cells, False)))
    return [grouping for *_, grouping in sorted(found, key=lambda item: item[:2])]


def patient_in(path: Path) -> str | None:
    """A file's DICOM `PatientID`. It is empty if the file has none, and None if the file cannot be read."""
    try:
        with opened(path) as file:
            if not is_dicom(file):
                return ""
            import pydicom

            tags = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["PatientID"], force=True)
            return str(tags.get("PatientID") or "").strip()
    except Unreadable:
        return None
