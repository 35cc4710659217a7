"""Columns that group a table's images as patients would, though none is named as the patient column."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from fedwright.data.readers.formats import is_dicom, opened
from fedwright.data.readers.frame import Unreadable
from fedwright.data.tables.columns import ID_WORDS, Table, has_value, name_key, words

_PEOPLE = "patient|patienten|pat|pt|subject|person|participant|individual|donor"
_CASES = "case|fall|accession|record|pseudonym|hospital(no|number)"
_PARTS = "lesion|study|exam|examination|visit|encounter|series|eye|slide|specimen|volume"
_HIDDEN = "anon|anonymous|anonymi[sz]ed|deid|deidentified|pseudo|hash|hashed"
_FILLERS = "|".join([*ID_WORDS, _HIDDEN, "name", "instance", "index"])
_WHOLE = re.compile(rf"({_FILLERS})*({_PEOPLE}|{_CASES})({_FILLERS})*|({_HIDDEN})?id|name|surname|lastname")
_PART = re.compile(rf"({_FILLERS})*({_PARTS})({_FILLERS})*")
_MEASURE = re.compile(r"age|alter|years?|date|datum|time|width|height|size|weight|rows|columns")
_CODE = re.compile(r"\d{4,}|(?=.*\d)(?=.*[A-Za-z])[\w-]+")
_LEAST_GROUPS, _LEAST_UNNAMED, _LARGEST_GROUP = 3, 5, 200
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
        counts = Counter(filter(has_value, cells))
        if len(counts) >= _LEAST_GROUPS and (by_name := _groups_patients(name, cells, counts)) is not None:
            found.append((not by_name, len(counts), Grouping(name, cells, by_name)))
    return [grouping for *_, grouping in sorted(found, key=lambda item: item[:2])]


def _groups_patients(name: str, cells: list[str], counts: Counter[str]) -> bool | None:
    """True if a column's name says so, False if only its values do, and None if it holds something else."""
    key, size = name_key(name), counts.total() / len(counts)
    numbered = all(re.search(r"\d", value) for value in counts)
    if _WHOLE.fullmatch(key):
        return True if re.search(_PEOPLE, key) or (size > 1 and (numbered or size <= _LARGEST_GROUP)) else None
    if size == 1 or any(map(_MEASURE.fullmatch, words(name))):
        return None
    adjacent = size >= 1.5 and len(list(groupby(filter(has_value, cells)))) == len(counts)
    if _PART.fullmatch(key):
        # A few short values that recur all over the table count within a patient, as visits do.
        is_long = all(re.search(r"\d{4}|[A-Za-z].*\d{3}", value) for value in counts)
        is_id = key.endswith("id") and (adjacent or size <= len(counts) or len(counts) >= _LEAST_UNNAMED)
        return True if is_long or is_id or (numbered and adjacent) else None
    last, coded = words(name)[-1:], all(map(_CODE.fullmatch, counts))
    is_id = last == ["id"] or (size <= len(counts) and not set(last).isdisjoint(ID_WORDS))
    likely = (adjacent or is_id or coded) if size <= 20 else (adjacent and coded)
    return False if likely and len(counts) >= _LEAST_UNNAMED else None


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
