"""Listing a site's images and labels, without decoding any."""

import os
import re
from dataclasses import replace
from pathlib import Path

from fedwright.api.sites import Data
from fedwright.api.task import Task
from fedwright.data.folders import children, is_candidate, require_inside, walk
from fedwright.data.formats import is_dicom, opened
from fedwright.data.frame import Unreadable
from fedwright.data.labels import class_indices
from fedwright.data.listing import Entry, Listing, patient_key, patients_unknown, some
from fedwright.data.roster import read_roster
from fedwright.data.sheet import read_sheet
from fedwright.data.table import COLUMNS, table_entries
from fedwright.errors import SiteCode, SiteError

__all__ = ["Listing", "find_images", "image_files"]

_SAMPLED = 20


def image_files(folder: Path) -> list[Path]:
    """Every file below `folder` that may be an image, sorted."""
    return [Path(path) for path in sorted(walk(folder))]


def find_images(data: Data, task: Task, root: Path | None, *, field: str, confine: Path | None = None) -> Listing:
    """List the data folder `root`. `field` names `data` in messages.

    `confine` is the volume that `root` must lie in. No path or link may lead out of `root`.
    """
    if data.synthetic:
        return Listing(data, task, field, None, [])
    if root is None:
        raise SiteError(SiteCode.DATA_MISSING, f"{field} names no images. Set {field}.path to the data folder.")
    if data.slices and data.slices.last and data.slices.last < data.slices.first:
        raise SiteError(
            SiteCode.DATA_MISSING, f"{field}.slices selects no frame. Make last at least as large as first."
        )
    if confine:
        require_inside(root, Path(os.path.realpath(confine)), f"{field}.path ({root})")
    boundary = Path(os.path.realpath(root))
    if not os.path.isdir(root):  # noqa: PTH112 - Path.is_dir raises where a parent cannot be read
        raise SiteError(
            SiteCode.DATA_MISSING,
            f"{field}.path: the folder {root} does not exist or cannot be reached. Set it to the folder of images.",
        )
    roster = None
    if data.opt_out:
        file = root / data.opt_out.replace("\\", "/")
        roster = read_roster(file, boundary, f"{field}.optOut ({file})")
    notes: list[str] = []
    if data.table:
        entries = _from_table(root / data.table.replace("\\", "/"), root, boundary, data, task, field)
    else:
        entries = _from_folders(root, boundary, data, task, field, notes)
    if not entries:
        raise SiteError(
            SiteCode.DATA_MISSING,
            f"{field}.path: {root} gives no labelled image. Put the images in one folder per class "
            f"({', '.join(task.classes)}), or name a label table in {field}.table, and check {field}.ignoreLabels.",
        )
    entries = _with_patients(sorted(entries, key=lambda entry: entry.name), data, field)
    if not data.one_image_per_patient:
        unknown = [entry.name for entry in entries if entry.patient is None]
        if any(_cannot_name_patient(root / name) for name in unknown[:_SAMPLED]):
            raise patients_unknown(unknown, data, field)
    return Listing(data, task, field, root, entries, entries[0].landmarks is not None, tuple(notes), roster)


def _from_table(table: Path, root: Path, boundary: Path, data: Data, task: Task, field: str) -> list[Entry]:
    where = f"{field}.table ({table})"
    require_inside(table, boundary, where)
    entries = table_entries(read_sheet(table, COLUMNS, where), data, task, field)
    folders = {entry.name.rpartition("/")[0]: entry.name for entry in entries}
    links = [entry.name for entry in entries if os.path.islink(f"{root}/{entry.name}")]  # noqa: PTH114
    for name, path in [*((name, folder) for folder, name in folders.items()), *zip(links, links, strict=True)]:
        require_inside(root / path, boundary, f"{where}: the image {name}")
    return entries


def _from_folders(root: Path, boundary: Path, data: Data, task: Task, field: str, notes: list[str]) -> list[Entry]:
    found = children(root)
    if loose := [child.name for child in found if is_candidate(child)]:
        notes.append(f"Left out, because they are in no class folder: {some(loose)}")
    folders = [child for child in found if os.path.isdir(child)]  # noqa: PTH112
    labels = class_indices((folder.name for folder in folders), data, task, field)
    entries = []
    for folder in folders:
        if (label := labels[folder.name]) is None:
            continue
        require_inside(folder.path, boundary, f"The link {folder.path}")
        names = [folder.name + path[len(folder.path) :] for path in walk(folder.path, boundary, {str(root.resolve())})]
        if not names:
            raise SiteError(
                SiteCode.EMPTY_CLASS,
                f"{field}.path: the class folder {folder.path} holds no image. Add images, or remove the folder.",
            )
        entries += [Entry(name, label) for name in names]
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
        pattern = re.compile(data.patient_pattern)
    except re.error as error:
        problem = f"{field}.patientPattern is not a regular expression: {error}. Correct it."
        raise SiteError(SiteCode.PATIENTS_UNKNOWN, problem) from None
    if not pattern.groups:
        problem = f"{field}.patientPattern has no group. Put parentheses around the patient, as in '-(\\d+)-'."
        raise SiteError(SiteCode.PATIENTS_UNKNOWN, problem)
    return [
        replace(entry, patient=patient_key(match[1] or ""))
        if entry.patient is None and (match := pattern.search(entry.name))
        else entry
        for entry in entries
    ]
