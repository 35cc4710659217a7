"""What one data folder holds, read with the code that a run reads it with."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from fedwright.api.resources.sites import Columns
from fedwright.common.errors import InputError, SiteError
from fedwright.common.text import some
from fedwright.data.discovery.folders import children, is_mask, walk
from fedwright.data.discovery.locate import Files
from fedwright.data.opt_out.id_list import find_lists
from fedwright.data.tables.columns import Table, read_table
from fedwright.data.tables.files import SUFFIXES
from fedwright.data.tables.grouping import groupings, patient_in
from fedwright.draft.storage_names import UNLABELLED, storage_folders
from fedwright.tasks import KINDS, NAMES
from fedwright.tasks.interface.draft import Drafter, TableLabels
from fedwright.tasks.interface.spec import class_key

_TRAINING_FOLDERS = {"train", "training"}
_SPLIT_FOLDERS = {*_TRAINING_FOLDERS, "val", "valid", "validation", "test", "testing"}
_FILES_OPENED = 8
_TABLES_OPENED = 30


@dataclass
class Survey:
    root: Path
    labels: dict[str, str] = field(default_factory=dict)
    """By the image's path below `root`. A label is empty where annotations give it."""
    table_name: str | None = None
    table: Table | None = None
    columns: dict[str, str] = field(default_factory=dict)
    image_folder: str | None = None
    ignored: list[str] = field(default_factory=list)
    """The labels whose images are left out."""
    annotations: str | None = None
    label_problem: str | None = None
    """Why the labels cannot be used."""
    patients_elsewhere: str | None = None
    """A column of another table that looks like patients."""
    opt_out_lists: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Choices that were made, for the user to confirm."""

    @property
    def counts(self) -> Counter[str]:
        return Counter(label for label in self.labels.values() if label and label not in self.ignored)

    def column(self, name: str) -> list[str]:
        return self.table.column(name) if self.table else []

    def patient_in(self, name: str) -> str | None:
        inside = Path(os.path.realpath(self.root / name)).is_relative_to(self.root.resolve())
        return patient_in(self.root / name) if inside else None

    def files_name_patients(self) -> bool:
        """Whether files from all over the folder are DICOM with a PatientID."""
        names = sorted(self.labels)
        patients = set(map(self.patient_in, names[:: max(1, len(names) // _FILES_OPENED)]))
        return any(patients) and "" not in patients


def drafters() -> list[type[Drafter]]:
    """In the order in which they are asked, so the default kind's is the last."""
    return [kind.drafter for kind in reversed(KINDS.values()) if kind.drafter]


def survey(folder: Path) -> Survey:
    """By a table that labels the images, else by class folders, else by a table whose labels are yet to be named."""
    if not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir raises where a parent cannot be read
        raise InputError(f"{folder} is not a folder; give each site's data folder, with class folders or a label table")
    root = Path(os.path.abspath(folder))  # noqa: PTH100 - links stay as typed
    folders = [entry.name for entry in children(root) if os.path.isdir(entry)]  # noqa: PTH112
    found, files = Survey(root, opt_out_lists=find_lists(root)), Files(root)
    tables, faults = _read_tables(found, folders, files)
    by_table = _by_best_table(Survey(root, opt_out_lists=found.opt_out_lists), tables, files) if tables else None
    if by_table and not by_table.label_problem:
        return by_table
    found.patients_elsewhere = _patient_column(tables)
    training = [name for name in folders if name.lower() in _TRAINING_FOLDERS]
    splits = [name for name in folders if name.lower() in _SPLIT_FOLDERS]
    if training and (_holds_classes(root / training[0]) or (splits == folders and not tables)):
        doubt = (
            f"{some(splits)} are splits, not classes, so only {training[0]} is used and its patients are split anew. "
            "To use them all, list the images in a table with the columns image, label, patient and split"
        )
        return _within(found, training[0], doubt)
    storage = _read_folders(found, folders)
    if by_table and (len(found.counts) < 2 or found.label_problem):
        return by_table
    faults += [by_table.label_problem or ""] if by_table else []
    if not found.counts and len(wrappers := [name for name in storage if _holds_classes(root / name)]) == 1:
        return _within(found, wrappers[0], f"only {wrappers[0]} is used, since the class folders are there")
    if not found.counts or (len(found.counts) == 1 and (faults or storage)):
        state = "has images, but nothing labels them" if files.names else "has no image"
        kept = [f"Folders such as {some(storage)} store images, and are no classes."] if storage else []
        advice = "Put the images in one folder per class, or add a table with the columns image, label and patient."
        raise InputError(" ".join([f"{folder} {state}.", *kept, *faults, advice]))
    found.doubts += [f"The class folders are used, not the table: {fault.rstrip('.')}" for fault in faults]
    return found


def _by_best_table(found: Survey, tables: dict[str, Table], files: Files) -> Survey:
    labelled = {name: _labels_of(table) for name, table in tables.items()}
    best = max(tables, key=lambda name: _merit(name, tables[name], labelled[name]))
    others = {name: table for name, table in tables.items() if name != best}
    found.patients_elsewhere = _patient_column(others)
    if usable := [name for name in others if not labelled[name].problem]:
        found.doubts.append(f"{best} is used, but {some(usable)} could label images too")
    if unlisted := [name for name in files.unlisted(tables[best].files) if not is_mask(name)]:
        found.doubts.append(f"{best} does not list {len(unlisted):,} files, such as {unlisted[0]}. They are left out")
    return _with_table(found, best, tables[best], labelled[best])


def _labels_of(table: Table) -> TableLabels:
    return next(labels for drafter in drafters() if (labels := drafter.table_labels(table)))


def _patient_column(tables: dict[str, Table]) -> str | None:
    for name, table in tables.items():
        if columns := [table.name("patient")] if table.column("patient") else [each.name for each in groupings(table)]:
            return f"the column {columns[0]!r} of {name}"
    return None


def _within(outer: Survey, folder: str, doubt: str) -> Survey:
    found = survey(outer.root / folder)
    found.doubts.append(doubt)
    found.patients_elsewhere = found.patients_elsewhere or outer.patients_elsewhere
    found.opt_out_lists += [f"../{name}" for name in outer.opt_out_lists if not name.startswith(f"{folder}/")]
    return found


def _holds_classes(folder: Path) -> bool:
    inner = [entry.name for entry in children(folder) if os.path.isdir(entry) and not entry.is_symlink()]  # noqa: PTH112
    splits = not _TRAINING_FOLDERS.isdisjoint(map(str.lower, inner))
    return not is_mask(f"{folder.name}/") and (splits or len(inner) - len(storage_folders(inner)) > 1)


def _shared_subfolders(found: Survey) -> list[str]:
    """Folders that each class folder has, if their names could be classes."""
    pairs = {tuple(path.split("/")[:2]) for path in found.labels if path.count("/") > 1}
    inner = Counter(name for label, name in pairs if label not in found.ignored)
    shared = sorted(name for name, count in inner.items() if count == len(found.counts) > 1)
    return [] if len(shared) < 2 or storage_folders(shared) or drafters()[-1].folder_problem(shared) else shared


def _read_folders(found: Survey, folders: list[str]) -> list[str]:
    """Label the images by their folders, and return the folders that only store images."""
    held: list[str] = []
    for name in folders:
        paths = [
            os.path.relpath(path, found.root) for path in walk(found.root / name, None, {str(found.root.resolve())})
        ]
        found.labels |= dict.fromkeys([path for path in paths if not is_mask(path.partition("/")[2])] or paths, name)
        (held if paths else found.ignored).append(name)
    storage = storage_folders(held)
    found.ignored += storage + [name for name in held if class_key(name) in UNLABELLED and name not in storage]
    if found.counts:
        found.label_problem = drafters()[-1].folder_problem(found.counts.elements())
    if storage:
        found.doubts.append(f"{some(storage)}: left out, since such a name is that of storage and not of a class")
    if inner := _shared_subfolders(found):
        found.doubts.append(f"each class folder holds {some(inner)}. If those are the classes, add a table of labels")
    return storage


def _read_tables(found: Survey, folders: list[str], files: Files) -> tuple[dict[str, Table], list[str]]:
    """The tables that name the folder's images, and what is wrong with the others. None lies in a class folder."""
    filled = {name.partition("/")[0] for name in files.names} & {*folders}
    classes = filled - {*storage_folders(filled)}
    names = [
        os.path.relpath(entry, found.root)
        for folder in (".", *(name for name in folders if name not in classes and not (found.root / name).is_symlink()))
        for entry in children(found.root / folder)
        if entry.name.lower().endswith(SUFFIXES)
    ]
    tables, faults = {}, []
    names.sort(key=lambda name: ("/" in name, name.lower().endswith(".txt")))
    for name in [name for name in names if name not in found.opt_out_lists][:_TABLES_OPENED]:
        fault = None
        try:
            table = read_table(
                found.root / name, name, Columns(), files, name, "data", KINDS[NAMES[0]].targets.table_columns
            )
            if any(table.files):
                tables[name] = table
            else:
                fault = f"{name}: its column {table.name('image')!r} names no file in the folder."
        except SiteError as error:
            fault = str(error)
        if fault and "/" not in name and not name.lower().endswith(".txt"):
            faults.append(fault)
    return tables, faults


def _merit(name: str, table: Table, labels: TableLabels) -> tuple[bool, bool, int, bool]:
    """A competition's sample submission gives every image the same label."""
    varied = len(set(labels.labels)) > 1 and "submission" not in name.lower()
    return not labels.problem, varied, sum(map(bool, table.files)), "label" in name.lower()


def _with_table(found: Survey, name: str, table: Table, labels: TableLabels) -> Survey:
    found.table_name, found.table = name, table
    found.label_problem = labels.problem and f"in {name}, {labels.problem}"
    if labels.column:
        found.columns["label"] = labels.column
    if labels.doubt:
        found.doubts.append(labels.doubt)
    if column := table.unused_split:
        found.columns["split"] = column
        found.doubts.append(f"the column {column!r} is taken for the split of each image")
    if any(len(files) > 1 for files in table.files):
        folders = Counter(folder for files in table.files for folder in {file.rpartition("/")[0] for file in files})
        folder, count = max(sorted(folders.items()), key=lambda item: item[1])
        if len(folders) > 1 and count == sum(map(bool, table.files)):
            found.image_folder = folder
            found.doubts.append(
                f"the table's images are taken from {folder}, one of the folders {some(sorted(folders))}"
            )
    images = [files[0] if files else path for path, files in zip(table.paths, table.files, strict=True)]
    found.labels = dict(zip(images, labels.labels or [""] * len(images), strict=True))
    found.annotations, found.ignored = labels.annotations, labels.left_out
    if labels.why_left_out:
        found.doubts.append(labels.why_left_out)
    return found
