"""Finding the part of a file's name that may be its patient."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from fedwright.data.patient_ids import patient_key

_NUMBERS_TRIED = 6
_LEAST_PATIENTS = 3
_SUBFOLDER = r"^[^/]+/([^/]+)/"
_HASH = re.compile(r"(^|/)(?=\d*[a-f])([0-9a-f]{6,}|[0-9a-f-]{36})(\.\w+)?$")
_READABLE = (r"-(\d+)-", r"_(\d+)_", r"(\d+)-", r"(\d+)_", r"(\d+)")


@dataclass(frozen=True)
class Suggestion:
    pattern: str
    evidence: str


@dataclass(frozen=True)
class _Grouping:
    pattern: str
    patients: list[str]
    """For each file."""
    within_classes: bool
    """Whether most groups stay in one class, as patients do and as the numbers of their scans do not."""


def suggest(labels: Mapping[str, str]) -> Suggestion | None:
    """A pattern that groups all these files, given with their labels, as patients would."""
    names = sorted(labels)
    numbers = (rf"(?:^|/)[^/\d]*{_skipping(count)}(\d+)[^/]*$" for count in range(_NUMBERS_TRIED))
    hashed = 2 * sum(bool(_HASH.search(name)) for name in names) > len(names)  # their digits agree only by chance
    patterns = [_SUBFOLDER] if hashed else [_SUBFOLDER, *numbers]
    found = [grouping for pattern in patterns if (grouping := _group(pattern, names, labels))]
    if not found:
        return None
    # A folder is a deliberate grouping, and a name goes from the general to the particular.
    best = next((grouping for grouping in found if grouping.within_classes or grouping.pattern == _SUBFOLDER), found[0])
    pattern = next((simple for simple in _READABLE if _patients(simple, names) == best.patients), best.pattern)
    files = defaultdict(list)
    for name, patient in zip(names, best.patients, strict=True):
        files[patient].append(name)
    patient, own = max(files.items(), key=lambda item: len(item[1]))
    return Suggestion(
        pattern,
        f"it divides the {len(names):,} files between {len(files):,} patients, with at most {len(own):,} each. "
        f"For example, {own[0]} and {own[1]} would both be patient {patient}",
    )


def _skipping(count: int) -> str:
    return rf"(?:\d+[^/\d]+){{{count}}}" if count else ""


def _patients(pattern: str, names: list[str]) -> list[str] | None:
    search, patients = re.compile(pattern).search, []
    for name in names:
        if not (match := search(name)) or not (patient := patient_key(match[1])):
            return None
        patients.append(patient)
    return patients


def _group(pattern: str, names: list[str], labels: Mapping[str, str]) -> _Grouping | None:
    if (patients := _patients(pattern, names)) is None:
        return None
    pairs = {(patient, labels[name]) for patient, name in zip(patients, names, strict=True)}
    classes, distinct = len(set(labels.values())), len(set(patients))
    # A number that never repeats within a class may just count the images, and one that hardly varies is no id.
    if len(pairs) == len(names) or len(pairs) < _LEAST_PATIENTS * classes:
        return None
    return _Grouping(pattern, patients, len(pairs) < 1.25 * distinct)
