"""What the rows of a label table mean."""

import posixpath
import re
import unicodedata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteCode, SiteError
from fedwright.data.discovery.listing import Entry, patient_key, some
from fedwright.data.discovery.locate import leaves_folder
from fedwright.data.tables.columns import POINTS, SPLIT_WORDS, Table, has_value
from fedwright.data.tables.files import ROUNDED
from fedwright.tasks.cephalometry import landmarks
from fedwright.tasks.classification.labels import Labels

_AMBIGUOUS = re.compile(r"[1-9][.,]\d{3}")
_GROUPED = re.compile(r"(?P<thousands>[1-9])(?P<mark>[.,' ])(?P<units>\d{3})((?!(?P=mark))[.,](?P<decimals>\d+))?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")


def table_entries(table: Table, root: Path, data: Data, task: Task, field: str) -> dict[int, Entry]:
    """An entry for each row that `ignoreLabels` does not leave out, by the row's index."""
    sheet = table.sheet
    if not sheet.rows:
        raise sheet.error("it has no rows below its header. Add one row per image.", code=SiteCode.DATA_MISSING)
    use_points, known = _uses_landmarks(table, data, task), Labels(data, task, field)
    texts = table.column("label") if use_points or data.columns.label == "" else known.of_rows(table)
    if not texts and not use_points:
        raise _no_labels(table, task, field)
    labels: list[int | None] = [None] * len(sheet.rows)
    rows = list(range(len(sheet.rows)))
    if texts:
        if not use_points and "" in texts and "" not in known:
            raise sheet.error(
                f"the label is empty. Fill it in, or say what an empty label means: {field}.ignoreLabels: [''] leaves "
                f"such rows out, and {field}.labelMap: {{'': {task.classes[0]}}} gives them a class.",
                texts.index(""),
            )
        indices = known.indices(text for text in texts if text or "" in known)
        labels = [indices.get(text) for text in texts]
        rows = [row for row in rows if labels[row] is not None or texts[row] not in indices]
    points = _points(table, rows, data, field) if use_points else None
    if points is not None:
        seen = np.empty_like(points)
        for place, row in enumerate(rows):
            seen[place] = landmarks.as_seen(points[place], root, _image(table, row, data, field))
            if fault := landmarks.fault(points[place], seen[place]):
                raise sheet.error(fault, row, SiteCode.LANDMARKS_INVALID)
        degrees, classes = landmarks.classify(seen, data, task, field)
        for row, angle, label in zip(rows, degrees, classes.tolist(), strict=True):
            if labels[row] not in (None, label):
                raise sheet.error(
                    f"the label is {texts[row]!r}, but the landmarks give an ANB of {angle:.1f}°, "
                    f"which is class {task.classes[label]} by the {data.anb_standard or task.anb_standard} standard. "
                    "Correct the row or the standard, remove the label column to use the landmarks, or remove "
                    "anbStandard to use the labels.",
                    row,
                    SiteCode.LANDMARKS_INVALID,
                )
            labels[row] = label
    return {
        row: Entry(
            _image(table, row, data, field),
            labels[row] or 0,
            _patient(table, row),
            _split(table, row),
            None if points is None else points[place],
        )
        for place, row in enumerate(rows)
    }


def _uses_landmarks(table: Table, data: Data, task: Task) -> bool:
    present = [name for name in POINTS if name in table.places]
    if not (present and task.preset == "cephalogram" and (data.anb_standard or task.anb_standard)):
        return False
    needed = POINTS if present[0].startswith("s") else POINTS[2:]
    if missing := [name.capitalize() for name in needed if name not in present]:
        raise table.sheet.error(f"it lacks the landmark columns {some(missing)}. Add them.")
    return True


def _no_labels(table: Table, task: Task, field: str) -> SiteError:
    if any(name in table.places for name in POINTS):
        return table.sheet.error(
            "it has landmarks and no label column. To label from landmarks, "
            + ("" if task.preset == "cephalogram" else "set task.preset: cephalogram and ")
            + f"declare the standard, isbi or dicle, in task.anbStandard or {field}.anbStandard.",
            code=SiteCode.LANDMARKS_INVALID,
        )
    return table.sheet.error(
        f"no column is named 'label', or after a class; it has {table.sheet.names()}. "
        f"Name the column of labels in {field}.columns.label."
    )


def _points(table: Table, rows: list[int], data: Data, field: str) -> NDArray[np.float64]:
    if "s_x" not in table.places and not data.facing:
        raise table.sheet.error(
            f"without S_x and S_y the sign of ANB is unknown. Add them, or set {field}.facing to left or right.",
            code=SiteCode.LANDMARKS_INVALID,
        )
    values = np.full((len(rows), len(POINTS)), np.nan)
    for column, name in enumerate(POINTS):
        for place, row in enumerate(rows if name in table.places else []):
            values[place, column] = _coordinate(table, name, row)
    return values.reshape(-1, 4, 2)


def _coordinate(table: Table, name: str, row: int) -> float:
    written = table.column(name)[row]
    text = unicodedata.normalize("NFKC", written)
    if _AMBIGUOUS.fullmatch(text):
        problem = "which could have a decimal or a thousands separator. Write it without thousands separators."
    elif grouped := _GROUPED.fullmatch(text):
        return float(f"{grouped['thousands']}{grouped['units']}.{grouped['decimals'] or 0}")
    elif _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    else:
        problem = "not a number. Give it in pixels, such as 412.5."
    raise table.sheet.error(f"{name.capitalize()} is {written!r}, {problem}", row, SiteCode.LANDMARKS_INVALID)


def _image(table: Table, row: int, data: Data, field: str) -> str:
    """The row's file. One that does not exist keeps its name, and is counted with the unreadable ones."""
    text, path, files = table.column("image")[row], table.paths[row], table.files[row]
    if len(files) == 1:
        return files[0]
    if files:
        problem = (
            f"could be {some(files, 3)}. Write its folder and extension in the table, or name the folder of the "
            f"table's images in {field}.imageFolder."
        )
    elif not text:
        raise table.sheet.error("the image is empty. Fill it in, or remove the row.", row)
    elif leaves_folder(path):
        problem = "is not a path below the data folder. Write it relative to that."
    elif ROUNDED.fullmatch(text):
        problem = "is an id that a spreadsheet has rounded. Format the column as text and restore it."
    else:
        return posixpath.normpath(posixpath.join((data.image_folder or "").replace("\\", "/"), path))
    raise table.sheet.error(f"the image {text!r} {problem}", row)


def _patient(table: Table, row: int) -> str | None:
    text = table.column("patient")[row] if "patient" in table.places else ""
    if ROUNDED.fullmatch(text):
        problem = (
            f"the patient is {text!r}, an id that a spreadsheet has rounded. Format the column as text and restore it."
        )
        raise table.sheet.error(problem, row)
    return patient_key(text) if has_value(text) else None


def _split(table: Table, row: int) -> int | None:
    if "split" not in table.places:
        return None
    text = table.column("split")[row]
    if text.casefold() not in SPLIT_WORDS:
        problem = f"the split is {text!r}. Write train, validation or test in every row, or remove the column."
        raise table.sheet.error(problem, row, SiteCode.SPLIT_INVALID)
    return SPLIT_WORDS[text.casefold()]
