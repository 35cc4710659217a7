"""Putting the surveys of the sites' folders together as a commented spec."""

import itertools
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from fedwright.api.base import API_VERSION
from fedwright.api.resources.experiment import KIND
from fedwright.common.errors import InputError
from fedwright.common.files import create
from fedwright.common.text import some
from fedwright.data.tables.columns import has_value
from fedwright.data.tables.grouping import Grouping, groupings
from fedwright.draft.patients import suggest
from fedwright.draft.survey import Survey, drafters, survey
from fedwright.draft.writer import DATA, SITE, Writer, mapping, scalar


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
    drafter = next(each for kind in drafters() if (each := kind([*sites.values()])).applies())
    drafter.write_task(page, preset)
    page.line(1, "model: {name: resnet18} # `fedwright models` lists the others")
    page.line(1, "strategy: {name: fedavg}")
    page.line(1, "# training: {rounds: 20, batchSize: 32} # the preset chooses what is left out")
    page.line(1, "# study: {baselines: [local], folds: 5} # answers whether federating helps each site")
    page.comment(1, "In a cluster, give each site's data a claimName, and make its path relative to that volume.")
    page.line(1, "sites:")
    for index, (name, found) in enumerate(sites.items()):
        page.line(SITE, f"- name: {scalar(name)}")
        page.line(SITE + 1, "data:")
        _data(page, f"site {name}", found, out)
        drafter.write_data(page, f"site {name}", index)
        _patients(page, f"site {name}", found)
        if found.columns:
            page.line(DATA, f"columns: {mapping(found.columns)}")
        _opt_out(page, f"site {name}", found)

    text = "\n".join([*page.lines, ""])
    if out is not None:
        _create(out, text)
    return Draft(text, page.to_confirm, page.to_do)


def _data(page: Writer, where: str, found: Survey, out: Path | None) -> None:
    # Without --out, nothing says which folder the spec will be saved in.
    near = out is not None and found.root.resolve().is_relative_to(out.resolve().parent)
    path = found.root.resolve().relative_to(out.resolve().parent) if out and near else found.root
    counts = some((f"{label} {count:,}" for label, count in sorted(found.counts.items())), 10)
    held = f": {counts}" if counts else f", with {found.annotations}" if found.annotations else ""
    page.comment(DATA, f"{found.counts.total() or len(found.labels):,} files{held}")
    for doubt in found.doubts:
        page.confirm(DATA, where, doubt)
    page.line(DATA, f"path: {scalar(f'./{path}' if str(path).startswith('~') else str(path))}")
    if found.table_name:
        page.line(DATA, f"table: {scalar(found.table_name)}")
    if found.image_folder:
        page.line(DATA, f"imageFolder: {scalar(found.image_folder)}")
    if found.label_problem:
        page.fill_in(DATA, where, found.label_problem)


def _patients(page: Writer, where: str, found: Survey) -> None:
    named, by_files = found.column("patient"), found.files_name_patients()
    likely = groupings(found.table) if found.table and not named else []
    if found.table and named and all(map(has_value, named)):
        page.comment(DATA, f"The table's column {found.table.name('patient')!r} names the patients.")
    elif by_files and not any(_divided(found, grouping) for grouping in likely):
        page.comment(DATA, "The DICOM files' PatientID names the patients.")
    elif named:
        empty = sum(not has_value(cell) for cell in named)
        page.fill_in(DATA, where, f"fill in the patient of {empty:,} rows of {found.table_name}")
    elif likely:
        found.columns["patient"] = likely[0].name
        groups = len(set(filter(has_value, likely[0].cells)))
        page.confirm(
            DATA,
            where,
            f"the column {likely[0].name!r} is taken for the patients: it divides the images into {groups:,} groups. "
            "If one patient can be in two of them, add a patient column",
        )
        if empty := sum(not has_value(cell) for cell in likely[0].cells):
            page.fill_in(DATA, where, f"fill in {likely[0].name!r} in {empty:,} rows of {found.table_name}")
    elif found.patients_elsewhere:
        problem = f"{found.patients_elsewhere} looks like patients, and one patient must not be in two splits"
        page.fill_in(DATA, where, f"{problem}. Give the labels and the patients in one table")
    elif suggestion := suggest({name: label for name, label in found.labels.items() if label not in found.ignored}):
        page.confirm(DATA, where, f"patientPattern is a guess from the names: {suggestion.evidence}")
        page.line(DATA, f"patientPattern: {scalar(suggestion.pattern)}")
    else:
        page.fill_in(
            DATA,
            where,
            f"nothing names the patient of files such as {min(found.labels)}, and one patient must not be in two "
            "splits. Set patientPattern, add a table with a patient column, or if it is true set oneImagePerPatient",
        )
        page.line(DATA, r"# patientPattern: '-(\d+)-' # searched in the path; its first group is the patient")
        page.line(DATA, "# oneImagePerPatient: true")


def _divided(found: Survey, grouping: Grouping) -> bool:
    assert found.table is not None
    files = found.table.files
    return grouping.divided_by(lambda row: found.patient_in(files[row][0]) if files[row] else None)


def _opt_out(page: Writer, where: str, found: Survey) -> None:
    if not found.opt_out_lists:
        return
    first, *others = found.opt_out_lists
    if first.startswith("../"):
        page.fill_in(DATA, where, f"{first} looks like an opt-out list. Move it into path, and name it in optOut")
    elif others:
        names = some(found.opt_out_lists)
        page.fill_in(DATA, where, f"{names} look like opt-out lists. Join them in one file, and name that in optOut")
        first = "opt-out-joined.txt"  # `check` must not call the site ready with some of them unread
    else:
        page.confirm(DATA, where, f"{first} is taken for a list of patients who have opted out, who are left out")
    page.line(DATA, f"optOut: {scalar(first)}")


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
