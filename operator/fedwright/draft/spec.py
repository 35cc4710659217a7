"""Putting the surveys of the sites' folders together as a commented spec."""

import itertools
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from fedwright.api.base import API_VERSION
from fedwright.api.resources.experiment import KIND
from fedwright.api.resources.task import CLASS_I_DEGREES, SKELETAL_CLASSES, Task, class_key
from fedwright.common.errors import InputError, SiteError
from fedwright.common.files import create
from fedwright.common.text import some
from fedwright.data.tables.columns import has_value
from fedwright.data.tables.grouping import Grouping, groupings
from fedwright.draft.patients import suggest
from fedwright.draft.survey import Survey, survey
from fedwright.draft.writer import Writer, mapping, scalar, sequence
from fedwright.tasks.cephalometry.targets import LandmarkTargets
from fedwright.tasks.classification.draft import Classes, reconcile

_MOST_CLASSES = 100
_OCT_LABELS = {"cnv", "dme", "drusen"}
_TASK, _SITE, _DATA = 2, 2, 4  # how deep their lines are indented


@dataclass(frozen=True)
class Draft:
    text: str
    """The spec, as YAML."""
    to_confirm: list[str]
    """Choices that the data suggest but do not prove."""
    to_do: list[str]
    """What must be filled in before the spec can run."""


def draft(folders: list[Path], out: Path | None, preset: str | None) -> Draft:
    if out is not None and os.path.lexists(out):
        raise InputError(f"--out: {out} exists, and is never overwritten; name a new file")
    if not folders or len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError("give each site's data folder, once")
    sites: dict[str, Survey] = {}
    for folder in folders:
        sites[_site_name(folder, sites)] = survey(folder)

    page = Writer()
    page.comment(0, "Drafted by `fedwright init`. Settle each CONFIRM and TO DO, then run `fedwright check` on it.")
    page.lines += [f"apiVersion: {API_VERSION}", f"kind: {KIND}", "metadata:"]
    page.lines += [f"  name: {scalar(_label(out.stem if out else '', 'experiment'))}", "spec:", "  task:"]
    classes = _task(page, list(sites.values()), preset)
    page.line(1, "model: {name: resnet18} # `fedwright models` lists the others")
    page.line(1, "strategy: {name: fedavg}")
    page.line(1, "# training: {rounds: 20, batchSize: 32} # the preset chooses what is left out")
    page.line(1, "# study: {baselines: [local], folds: 5} # answers whether federating helps each site")
    page.comment(1, "In a cluster, give each site's data a claimName, and make its path relative to that volume.")
    page.line(1, "sites:")
    for (name, found), label_map in zip(sites.items(), classes.maps, strict=True):
        page.line(_SITE, f"- name: {scalar(name)}")
        page.line(_SITE + 1, "data:")
        _data(page, f"site {name}", found, label_map, out)
        _patients(page, f"site {name}", found)
        _columns(page, found)
        _opt_out(page, f"site {name}", found)

    text = "\n".join([*page.lines, ""])
    if out is not None:
        _create(out, text)
    return Draft(text, page.to_confirm, page.to_do)


def _task(page: Writer, sites: list[Survey], preset: str | None) -> Classes:
    classes = reconcile([site.counts for site in sites])
    skeletal = {*map(class_key, classes.names)} <= {*map(class_key, SKELETAL_CLASSES)}
    marked = [site for site in sites if site.has_landmarks] if skeletal else []
    if preset is None:
        retinal = _OCT_LABELS & {*map(class_key, classes.names)} or any(
            "oct" in part.lower().split("-") for site in sites for part in site.root.parts[-2:]
        )
        preset = "cephalogram" if marked or (skeletal and len(classes.names) > 2) else "oct" if retinal else "generic"
        if preset != "generic" and not marked:
            page.confirm(_TASK, "task.preset", f"the names of the folders or classes suggest the preset {preset}")
    page.line(_TASK, f"preset: {preset} # oct, cephalogram or generic: preprocessing, augmentation and image size")
    if marked and preset == "cephalogram":
        page.line(_TASK, f"classes: {sequence(SKELETAL_CLASSES)}")
        _standard(page, marked)
        if len(marked) < len(sites):
            page.line(_TASK, "head: class # the landmark head would need landmarks at every site")
        return Classes(list(SKELETAL_CLASSES), [{} for _ in sites])
    if any(site.no_classes for site in sites):
        page.fill_in(_TASK, "task.classes", "list the classes, once each site's labels are settled")
        page.line(_TASK, "# classes: [normal, diseased]")
        return Classes([], [{} for _ in sites])
    if len(classes.names) > _MOST_CLASSES:
        raise InputError(
            f"the data have {len(classes.names):,} labels ({some(classes.names, 3)}), and a task has at most "
            f"{_MOST_CLASSES} classes; if these are patients, add a table with the columns image, label and patient"
        )
    if len(classes.names) < 2:
        page.fill_in(_TASK, "task.classes", "a task needs two classes or more; add the others, and their images")
    elif not any(classes.maps) and len({frozenset(map(class_key, site.counts)) for site in sites}) > 1:
        advice = "the sites' labels differ, and each is taken for a class. If two mean the same, keep one here"
        page.confirm(_TASK, "task.classes", f"{advice} and map the other to it in that site's labelMap")
    positive = " # the second is the positive class" if len(classes.names) == 2 else ""
    page.line(_TASK, f"classes: {sequence(classes.names)}{positive}")
    return classes


def _standard(page: Writer, sites: list[Survey]) -> None:
    """Labels beside the landmarks may tell which standard they follow."""
    fitting = [standard for standard in CLASS_I_DEGREES if all(_follows(site, standard) for site in sites)]
    if len(fitting) == 1:
        page.line(_TASK, f"anbStandard: {fitting[0]} # the one that the labels agree with")
        return
    ranges = " and ".join(f"{low}° to {high}° for {name}" for name, (low, high) in CLASS_I_DEGREES.items())
    page.confirm(_TASK, "task.anbStandard", f"the data do not say which ANB angles are class I, which is {ranges}")
    page.line(_TASK, "anbStandard: isbi")


def _follows(site: Survey, standard: str) -> bool:
    assert site.table is not None
    task = Task.model_validate({"preset": "cephalogram", "classes": SKELETAL_CLASSES, "anbStandard": standard})
    try:
        LandmarkTargets(task).of_table(site.table, site.root, [])
    except SiteError:
        return False
    return True


def _data(page: Writer, where: str, found: Survey, label_map: dict[str, str], out: Path | None) -> None:
    # Without --out, nothing says which folder the spec will be saved in.
    near = out is not None and found.root.resolve().is_relative_to(out.resolve().parent)
    path = found.root.resolve().relative_to(out.resolve().parent) if out and near else found.root
    counts = some((f"{label} {count:,}" for label, count in sorted(found.counts.items())), 10)
    held = f": {counts}" if counts else ", with landmarks" if found.has_landmarks else ""
    page.comment(_DATA, f"{found.counts.total() or len(found.labels):,} files{held}")
    for doubt in found.doubts:
        page.confirm(_DATA, where, doubt)
    page.line(_DATA, f"path: {scalar(f'./{path}' if str(path).startswith('~') else str(path))}")
    if found.table_name:
        page.line(_DATA, f"table: {scalar(found.table_name)}")
    if found.image_folder:
        page.line(_DATA, f"imageFolder: {scalar(found.image_folder)}")
    if found.no_classes:
        page.fill_in(_DATA, where, found.no_classes)
    if found.ignored:
        page.line(_DATA, f"ignoreLabels: {sequence(found.ignored)}")
    for own, meant in label_map.items():
        page.confirm(
            _DATA, where, f"{own} is taken to mean {meant}, since all other labels match. If not, add it as a class"
        )
        page.line(_DATA, f"labelMap: {mapping(label_map)}")
    if found.has_landmarks and not found.column("s_x"):
        page.fill_in(_DATA, where, "the table has no S_x and S_y, so set facing to the way that the faces look")
        page.line(_DATA, "# facing: right")


def _columns(page: Writer, found: Survey) -> None:
    if found.columns:
        page.line(_DATA, f"columns: {mapping(found.columns)}")


def _patients(page: Writer, where: str, found: Survey) -> None:
    named, by_files = found.column("patient"), found.files_name_patients()
    likely = groupings(found.table) if found.table and not named else []
    if found.table and named and all(map(has_value, named)):
        page.comment(_DATA, f"The table's column {found.table.name('patient')!r} names the patients.")
    elif by_files and not any(_divided(found, grouping) for grouping in likely):
        page.comment(_DATA, "The DICOM files' PatientID names the patients.")
    elif named:
        empty = sum(not has_value(cell) for cell in named)
        page.fill_in(_DATA, where, f"fill in the patient of {empty:,} rows of {found.table_name}")
    elif likely:
        found.columns["patient"] = likely[0].name
        groups = len(set(filter(has_value, likely[0].cells)))
        page.confirm(
            _DATA,
            where,
            f"the column {likely[0].name!r} is taken for the patients: it divides the images into {groups:,} groups. "
            "If one patient can be in two of them, add a patient column",
        )
        if empty := sum(not has_value(cell) for cell in likely[0].cells):
            page.fill_in(_DATA, where, f"fill in {likely[0].name!r} in {empty:,} rows of {found.table_name}")
    elif found.patients_elsewhere:
        problem = f"{found.patients_elsewhere} looks like patients, and one patient must not be in two splits"
        page.fill_in(_DATA, where, f"{problem}. Give the labels and the patients in one table")
    elif suggestion := suggest({name: label for name, label in found.labels.items() if label not in found.ignored}):
        page.confirm(_DATA, where, f"patientPattern is a guess from the names: {suggestion.evidence}")
        page.line(_DATA, f"patientPattern: {scalar(suggestion.pattern)}")
    else:
        page.fill_in(
            _DATA,
            where,
            f"nothing names the patient of files such as {min(found.labels)}, and one patient must not be in two "
            "splits. Set patientPattern, add a table with a patient column, or if it is true set oneImagePerPatient",
        )
        page.line(_DATA, r"# patientPattern: '-(\d+)-' # searched in the path; its first group is the patient")
        page.line(_DATA, "# oneImagePerPatient: true")


def _divided(found: Survey, grouping: Grouping) -> bool:
    assert found.table is not None
    files = found.table.files
    return grouping.divided_by(lambda row: found.patient_in(files[row][0]) if files[row] else None)


def _opt_out(page: Writer, where: str, found: Survey) -> None:
    if not found.opt_out_lists:
        return
    first, *others = found.opt_out_lists
    if first.startswith("../"):
        page.fill_in(_DATA, where, f"{first} looks like an opt-out list. Move it into path, and name it in optOut")
    elif others:
        names = some(found.opt_out_lists)
        page.fill_in(_DATA, where, f"{names} look like opt-out lists. Join them in one file, and name that in optOut")
        first = "opt-out-joined.txt"  # `check` must not call the site ready with some of them unread
    else:
        page.confirm(_DATA, where, f"{first} is taken for a list of patients who have opted out, who are left out")
    page.line(_DATA, f"optOut: {scalar(first)}")


def _label(text: str, otherwise: str) -> str:
    """A Kubernetes name, with room for a number."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:58].rstrip("-") or otherwise


def _site_name(folder: Path, taken: dict[str, Survey]) -> str:
    stem = _label(os.path.basename(os.path.abspath(folder)), "site")  # noqa: PTH100, PTH119 - links stay as typed
    return next(name for n in itertools.count(1) if (name := f"{stem}-{n}" if n > 1 else stem) not in taken)


def _create(out: Path, text: str) -> None:
    try:
        create(out, text.encode())
    except OSError as error:
        raise InputError(f"--out: cannot write {out}: {error.strerror}; make room, or choose another place") from None
