"""What one data folder holds, read with the code that a run reads it with."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fedwright.data.folders import children, is_candidate, walk
from fedwright.data.formats import frames_in, opened
from fedwright.data.frame import Unreadable
from fedwright.data.listing import some
from fedwright.data.sheet import Sheet, read_sheet
from fedwright.data.table import COLUMNS
from fedwright.errors import InputError, SiteError

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_TRAINING_FOLDERS = {"train", "training"}
_SPLIT_FOLDERS = {*_TRAINING_FOLDERS, "val", "valid", "validation", "test", "testing"}
_LANDMARK_COLUMNS = {f"{point}_{axis}" for point in "nab" for axis in "xy"}
_FILES_OPENED = 8


@dataclass
class Survey:
    root: Path
    labels: dict[str, str] = field(default_factory=dict)
    """By the image's path below `root`. A label is empty where landmarks give it."""
    table: str | None = None
    sheet: Sheet | None = None
    empty_folders: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Choices that were made, for the user to confirm."""

    @property
    def counts(self) -> Counter[str]:
        return Counter(filter(None, self.labels.values()))

    def column(self, name: str) -> list[str]:
        return self.sheet.columns.get(name, []) if self.sheet else []

    @property
    def has_landmarks(self) -> bool:
        return all(map(self.column, _LANDMARK_COLUMNS))

    def files_name_patients(self) -> bool:
        """Whether files from all over the folder are DICOM with a PatientID."""
        names, patients = sorted(self.labels), []
        for name in names[:: max(1, len(names) // _FILES_OPENED)]:
            if Path(os.path.realpath(self.root / name)).is_relative_to(self.root.resolve()):
                with suppress(Unreadable), opened(self.root / name) as file:
                    patients.append(next(frames_in(file)).patient)
        return bool(patients) and all(patients)


def survey(folder: Path) -> Survey:
    if not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir raises where a parent cannot be read
        raise InputError(f"{folder} is not a folder; give each site's data folder, with class folders or a label table")
    found, entries = Survey(Path(os.path.abspath(folder))), children(folder)  # noqa: PTH100 - links stay as typed
    tables = [entry.name for entry in entries if entry.name.lower().endswith(_TABLE_SUFFIXES)]
    faults = _read_table(found, sorted(tables, key=lambda name: "label" not in name.lower()))
    if found.sheet:
        return found
    folders = [entry.name for entry in entries if os.path.isdir(entry)]  # noqa: PTH112
    training = [name for name in folders if name.lower() in _TRAINING_FOLDERS]
    if training and {name.lower() for name in folders} <= _SPLIT_FOLDERS:
        found = survey(folder / training[0])
        found.doubts.append(
            f"{some(folders)} are splits, not classes, so only {training[0]} is used and its patients are split anew. "
            "To use them all, list the images in a table with the columns image, label, patient and split"
        )
        return found
    for name in folders:
        paths = [os.path.relpath(path, found.root) for path in walk(found.root / name, None, {str(folder.resolve())})]
        found.labels |= dict.fromkeys(paths, name)
        found.empty_folders += [name] * (not paths)
    if not found.labels or (faults and len(found.counts) == 1):
        loose = (
            "has images, but nothing labels them" if found.labels or any(map(is_candidate, entries)) else "has no image"
        )
        advice = "Put them in one folder per class, or add a table with the columns image, label and patient."
        raise InputError(" ".join([f"{folder} {loose}.", *(faults or [advice])]))
    found.doubts += [f"The class folders are used, not the table. {fault.rstrip('.')}" for fault in faults]
    return found


def _read_table(found: Survey, tables: list[str]) -> list[str]:
    """Take the first table that labels images, and return what is wrong with those that do not."""
    usable, faults = {}, []
    for name in tables:
        try:
            sheet = read_sheet(found.root / name, COLUMNS, name)
        except SiteError as error:
            faults.append(str(error))
            continue
        if sheet.rows and ("label" in sheet.columns or sheet.columns.keys() >= _LANDMARK_COLUMNS):
            usable[name] = sheet
        else:
            faults.append(
                f"{name}: it needs rows, and a column named 'label' or landmarks; it has {some(sheet.header)}."
            )
    if usable:
        found.table, found.sheet = next(iter(usable.items()))
        images = [name.replace("\\", "/") for name in found.column("image")]
        found.labels = dict(zip(images, found.column("label") or [""] * len(images), strict=True))
    if len(usable) > 1:
        found.doubts.append(f"{found.table} is used, but {some(list(usable)[1:])} could label the images too")
    return faults
