"""Listing a site's images and their targets, without decoding any."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.text import some
from fedwright.data.discovery.folders import (
    children,
    composed,
    is_candidate,
    is_mask,
    on_disk,
    require_inside,
    unreadable,
    walk,
)
from fedwright.data.discovery.locate import Files
from fedwright.data.opt_out.id_list import OptOutList, read_opt_outs
from fedwright.data.patient_ids import one_spelling, patient_key
from fedwright.data.readers.formats import is_dicom, opened
from fedwright.data.readers.frame import Unreadable
from fedwright.data.tables.columns import Table, has_value, read_table
from fedwright.data.tables.grouping import Grouping, groupings, patient_in
from fedwright.data.tables.rows import image_of, patient_of_row, split_of
from fedwright.tasks import kind_of
from fedwright.tasks.interface.targets import Target, Targets

_SAMPLED = 20


@dataclass(frozen=True, slots=True)
class Entry:
    """One file and its target."""

    name: str
    """Its path below the data folder."""
    target: Target
    patient: str | None = None
    split: int | None = None
    """The index in `SPLITS` that the table gives it."""


@dataclass(frozen=True)
class Listing:
    """A site's files, sorted by name. Synthetic data has no root and no entries."""

    data: Data
    field: str
    targets: Targets
    root: Path | None
    entries: list[Entry]
    notes: tuple[str, ...] = ()
    opt_out: OptOutList | None = None
    """Its patients are still among the entries, since some are known only once their files are read."""

    @property
    def annotated(self) -> bool:
        return bool(self.entries) and self.entries[0].target.annotation is not None

    def paths(self, entries: Iterable[Entry]) -> list[str]:
        return [f"{self.root}/{entry.name}" for entry in entries]


def find_images(data: Data, task: Task, root: Path | None, *, field: str, confine: Path | None = None) -> Listing:
    """List the data folder `root`. `field` names `data` in messages.

    `confine` is the volume that `root` must lie in. No path or link may lead out of `root`.
    """
    targets = kind_of(task).targets(task, data, field)
    if data.synthetic:
        return Listing(data, field, targets, None, [])
    if root is None:
        raise SiteError(SiteCode.DATA_MISSING, f"{field} names no images. Set {field}.path to the data folder.")
    if data.slices and data.slices.last and data.slices.last < data.slices.first:
        raise SiteError(
            SiteCode.DATA_MISSING, f"{field}.slices selects no frame. Make last at least as large as first."
        )
    if not data.table and (data.image_folder or any(name for _, name in data.columns)):
        raise SiteError(SiteCode.DATA_MISSING, f"{field}.columns and imageFolder need a table. Set {field}.table.")
    root = on_disk(root)
    if confine:
        require_inside(root, Path(os.path.realpath(confine)), f"{field}.path ({root})")
    boundary = Path(os.path.realpath(root))
    _require_folder(root, field)
    opt_outs = None
    if data.opt_out:
        file = on_disk(root / data.opt_out.replace("\\", "/"))
        opt_outs = read_opt_outs(file, boundary, f"{field}.optOut ({file})")
    notes: list[str] = []
    if data.table:
        entries = _from_table(data.table, root, boundary, targets, notes)
    else:
        entries = _with_patients(_from_folders(root, boundary, targets, notes), data, field)
    if not entries:
        problem = f"{field}.path: {root} gives no labelled image. {targets.advice_if_none()}"
        raise SiteError(SiteCode.DATA_MISSING, problem)
    entries.sort(key=lambda entry: entry.name)
    if not data.one_image_per_patient:
        unknown = [entry.name for entry in entries if entry.patient is None]
        if any(_cannot_name_patient(root / name) for name in unknown[:_SAMPLED]):
            raise patients_unknown(unknown, data, field)
    return Listing(data, field, targets, root, entries, tuple(notes), opt_outs)


def patients_unknown(names: list[str], data: Data, field: str) -> SiteError:
    if data.patient_pattern:
        problem = f"{field}.patientPattern ('{data.patient_pattern}') finds no patient in {some(names)}. Correct it."
    else:
        problem = (
            f"{field}: nothing names the patient of {some(names, 3)}, and guessing would put one patient in both "
            f"training and test. Set {field}.patientPattern, fill in a table's patient column, or, if no two images "
            f"show the same patient, set {field}.oneImagePerPatient: true."
        )
    return SiteError(SiteCode.PATIENTS_UNKNOWN, problem)


def _require_folder(root: Path, field: str) -> None:
    try:
        os.stat(f"{root}/.")  # noqa: PTH116 - with the dot, the folder must be entered
    except PermissionError as error:
        raise unreadable(f"{field}.path: the folder {root}", error) from None
    except (OSError, ValueError):
        raise SiteError(
            SiteCode.DATA_MISSING,
            f"{field}.path: the folder {root} does not exist or cannot be reached. Set it to the folder of images.",
        ) from None


def _from_table(name: str, root: Path, boundary: Path, targets: Targets, notes: list[str]) -> list[Entry]:
    data, field = targets.data, targets.field
    path = on_disk(root / name.replace("\\", "/"))
    where = f"{field}.table ({path})"
    require_inside(path, boundary, where)
    files = Files(root, data.image_folder)
    if data.image_folder and not (files.names or files.denied):
        problem = f"{field}.imageFolder: {root} has no folder {data.image_folder} that holds images. Correct it."
        raise SiteError(SiteCode.DATA_MISSING, problem)
    table = read_table(path, name, data.columns, files, where, field, targets.table_columns)
    if files.denied and 2 * sum(map(bool, table.files)) < len(table.files):
        raise unreadable(f"The folder {files.denied[0].filename}", files.denied[0])
    if not table.sheet.rows:
        raise table.sheet.error("it has no rows below its header. Add one row per image.", code=SiteCode.DATA_MISSING)
    rows = {
        row: Entry(image_of(table, row, data, field), target, patient_of_row(table, row), split_of(table, row))
        for row, target in targets.of_table(table, root, notes).items()
    }
    entries = _with_patients(list(rows.values()), data, field)
    folders = {entry.name.rpartition("/")[0]: entry.name for entry in entries}
    links = [entry.name for entry in entries if os.path.islink(f"{root}/{entry.name}")]  # noqa: PTH114
    for image, below in [*((image, folder) for folder, image in folders.items()), *zip(links, links, strict=True)]:
        require_inside(root / below, boundary, f"{where}: the image {image}")
    _check_patients(table, dict(zip(rows, entries, strict=True)), root, data, field, notes)
    if unlisted := [file for file in files.unlisted(table.files) if file not in (name, data.opt_out)]:
        notes.append(f"Left out, because the table does not list them: {len(unlisted):,} files ({some(unlisted, 3)})")
    if table.remarks:
        notes.append(f"Rows of the table that name no image, and are taken for remarks: {some(table.remarks)}")
    if column := table.unused_split:
        notes.append(f"The table's column {column!r} is not used. To keep its splits, name it in columns.split.")
    return entries


def _check_patients(
    table: Table, entries: dict[int, Entry], root: Path, data: Data, field: str, notes: list[str]
) -> None:
    """Refuse to go past a column that names the patients, or looks as if it did."""

    def patient_of(row: int) -> str | None:
        """Empty if nothing names the patient, and None for a row that is not used."""
        return (entries[row].patient or _id_in_file(entries[row], root, data)) if row in entries else None

    unknown = [row for row, entry in entries.items() if entry.patient is None]
    has_column = "patient" in table.places
    likely = [] if has_column or data.columns.patient == "" else groupings(table)
    if not (has_column or likely):
        return
    nameless = next((row for row in unknown[:_SAMPLED] if patient_of(row) == ""), None)
    if has_column and nameless is not None:
        problem = f"{table.name('patient')} is empty, as in {len(unknown):,} rows in all. Fill in their patients."
        raise table.sheet.error(problem, nameless, SiteCode.PATIENTS_UNKNOWN)
    if has_column and unknown:
        _check_dicom_ids(table, entries, unknown, root, data)
    for grouping in likely:
        problem = (
            f"column {grouping.name!r} looks like patients, and is not used, so one patient could be in both training "
            f"and test. Set {field}.columns.patient to {grouping.name!r}, or to '' if no column names patients."
        )
        divided = grouping.divided_by(patient_of)
        if (nameless is not None and not data.patient_pattern) or (divided and grouping.by_name):
            raise table.sheet.error(f"the {problem}", code=SiteCode.PATIENTS_UNKNOWN)
        if divided:
            notes.append(f"The table's {problem}")


def _id_in_file(entry: Entry, root: Path, data: Data) -> str | None:
    found = patient_in(root / entry.name)
    return entry.name if found == "" and data.one_image_per_patient else found


def _check_dicom_ids(table: Table, entries: dict[int, Entry], unknown: list[int], root: Path, data: Data) -> None:
    """A row without a patient goes by its DICOM id. The other rows show whether such ids tell the patients apart."""

    def own_id(row: int) -> str | None:
        return _id_in_file(entries[row], root, data) or None

    cells = [cell if row in entries else "" for row, cell in enumerate(table.column("patient"))]
    named = [row for row, cell in enumerate(cells) if has_value(cell)]
    spelling, holders = one_spelling(cells[row] for row in named), defaultdict[str | None, set[str]](set)
    for row in named[:: max(1, len(named) // _SAMPLED)]:
        holders[own_id(row)].add(spelling[cells[row]])
    shared = any(len(holders[each]) > 1 for each in map(own_id, unknown[:_SAMPLED]) if each)
    if shared or Grouping(table.name("patient"), cells, True).divided_by(own_id):
        problem = (
            f"{table.name('patient')} is empty, as in {len(unknown):,} rows in all, and the files do not show whose "
            "they are. Fill in their patients."
        )
        raise table.sheet.error(problem, unknown[0], SiteCode.PATIENTS_UNKNOWN)


def _from_folders(root: Path, boundary: Path, targets: Targets, notes: list[str]) -> list[Entry]:
    found = children(root)
    if loose := [child.name for child in found if is_candidate(child)]:
        notes.append(f"Left out, because they are in no class folder: {some(loose)}")
    folders = [child for child in found if os.path.isdir(child)]  # noqa: PTH112
    by_folder = targets.of_folders([folder.name for folder in folders])
    entries, masks = [], []
    for folder in folders:
        if folder.name not in by_folder:
            continue
        require_inside(folder.path, boundary, f"The link {folder.path}")
        names = [folder.name + path[len(folder.path) :] for path in walk(folder.path, boundary, {str(root.resolve())})]
        if not names:
            problem = f"the class folder {folder.path} holds no image. Add images, or remove the folder."
            raise SiteError(SiteCode.EMPTY_CLASS, f"{targets.field}.path: {problem}")
        images = [name for name in names if not is_mask(name.partition("/")[2])] or names
        masks += sorted(set(names) - set(images))
        entries += [Entry(name, by_folder[folder.name]) for name in images]
    if masks:
        notes.append(f"Left out, because they are named as masks: {len(masks):,} files ({some(masks, 3)})")
    return entries


def _cannot_name_patient(path: Path) -> bool:
    """Whether a file is plainly an image without DICOM tags. All others are judged once they are decoded."""
    try:
        with opened(path) as file:
            return path.suffix.casefold() in (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp") and not is_dicom(file)
    except Unreadable:
        return False


def _with_patients(entries: list[Entry], data: Data, field: str) -> list[Entry]:
    if not data.patient_pattern:
        return entries
    try:
        pattern = re.compile(composed(data.patient_pattern))
    except re.error as error:
        problem = f"{field}.patientPattern is not a regular expression: {error}. Correct it."
        raise SiteError(SiteCode.PATIENTS_UNKNOWN, problem) from None
    if not pattern.groups:
        problem = f"{field}.patientPattern has no group. Put parentheses around the patient, as in '-(\\d+)-'."
        raise SiteError(SiteCode.PATIENTS_UNKNOWN, problem)
    matches = (pattern.search(composed(entry.name)) for entry in entries)
    pairs = [
        (entry, patient_key(match[1] or "") if match else None) for entry, match in zip(entries, matches, strict=True)
    ]
    # Where a table's cell is empty, another row with the same id in its file's name shows the patient.
    known = {own: entry.patient for entry, own in pairs if own and entry.patient}
    return [
        replace(entry, patient=known.get(own, own)) if own and entry.patient is None else entry for entry, own in pairs
    ]
