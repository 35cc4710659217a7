"""What the rows of a label table mean."""

import posixpath
import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import SPLITS
from fedwright.api.sites import Data
from fedwright.api.task import Task
from fedwright.data import landmarks
from fedwright.data.labels import class_indices
from fedwright.data.listing import Entry, patient_key, some
from fedwright.data.sheet import ROUNDED, Sheet
from fedwright.errors import SiteCode

_POINT_COLUMNS = [f"{point}_{axis}" for point in "snab" for axis in "xy"]
COLUMNS = ["image", "label", "patient", "split", *_POINT_COLUMNS]
_SPLIT_WORDS = {"training": 0, "val": 1, "valid": 1, "testing": 2} | {name: i for i, name in enumerate(SPLITS)}
_NO_VALUE = {"-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "#ref!", "#value!"}
_AMBIGUOUS = re.compile(r"[1-9][.,]\d{3}")
_GROUPED = re.compile(r"(?P<thousands>[1-9])(?P<mark>[.,' ])(?P<units>\d{3})((?!(?P=mark))[.,](?P<decimals>\d+))?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")


def table_entries(sheet: Sheet, data: Data, task: Task, field: str) -> list[Entry]:
    """One entry per row that `ignoreLabels` does not leave out."""
    if not sheet.rows:
        raise sheet.error("it has no rows below its header. Add one row per image.", code=SiteCode.DATA_MISSING)
    use_points = _uses_landmarks(sheet, data, task, field)
    labels: list[int | None] = [None] * len(sheet.rows)
    rows = list(range(len(sheet.rows)))
    if texts := sheet.columns.get("label"):
        if not use_points and "" in texts:
            raise sheet.error("the label is empty. Fill it in, or remove the row.", texts.index(""))
        indices = class_indices(filter(None, texts), data, task, field)
        labels = [indices.get(text) for text in texts]
        rows = [row for row in rows if labels[row] is not None or not texts[row]]
    points = _points(sheet, rows, data, field) if use_points else None
    if points is not None:
        degrees, classes = landmarks.classify(points, data, task, field)
        for row, angle, label in zip(rows, degrees, classes.tolist(), strict=True):
            if np.isnan(angle):
                problem = "the landmarks give no angle: S, A or B lies on N, or S, N and A on one line. Correct them."
                raise sheet.error(problem, row, SiteCode.LANDMARKS_INVALID)
            if labels[row] not in (None, label):
                raise sheet.error(
                    f"the label is {sheet.columns['label'][row]!r}, but the landmarks give an ANB of {angle:.1f}°, "
                    f"which is class {task.classes[label]} by the {data.anb_standard or task.anb_standard} standard. "
                    "Correct the row or the standard, remove the label column to use the landmarks, or remove "
                    "anbStandard to use the labels.",
                    row,
                    SiteCode.LANDMARKS_INVALID,
                )
            labels[row] = label
    return [
        Entry(
            _image(sheet, row),
            labels[row] or 0,
            _patient(sheet, row),
            _split(sheet, row),
            None if points is None else points[place],
        )
        for place, row in enumerate(rows)
    ]


def _uses_landmarks(sheet: Sheet, data: Data, task: Task, field: str) -> bool:
    present = [name for name in _POINT_COLUMNS if name in sheet.columns]
    cephalogram = task.preset == "cephalogram"
    if present and cephalogram and (data.anb_standard or task.anb_standard):
        needed = _POINT_COLUMNS if present[0].startswith("s") else _POINT_COLUMNS[2:]
        if missing := [name.capitalize() for name in needed if name not in present]:
            raise sheet.error(f"it lacks the landmark columns {some(missing)}. Add them.")
        return True
    if "label" in sheet.columns:
        return False
    if present:
        raise sheet.error(
            "it has landmarks and no label column. To label from landmarks, "
            + ("" if cephalogram else "set task.preset: cephalogram and ")
            + f"declare the standard, isbi or dicle, in task.anbStandard or {field}.anbStandard.",
            code=SiteCode.LANDMARKS_INVALID,
        )
    raise sheet.error(f"no column is named 'label'; it has {some(map(repr, sheet.header), 20)}. Rename or add one.")


def _points(sheet: Sheet, rows: list[int], data: Data, field: str) -> NDArray[np.float64]:
    if "s_x" not in sheet.columns and not data.facing:
        raise sheet.error(
            f"without S_x and S_y the sign of ANB is unknown. Add them, or set {field}.facing to left or right.",
            code=SiteCode.LANDMARKS_INVALID,
        )
    values = np.full((len(rows), len(_POINT_COLUMNS)), np.nan)
    for column, name in enumerate(_POINT_COLUMNS):
        for place, row in enumerate(rows if name in sheet.columns else []):
            values[place, column] = _coordinate(sheet, name, row)
    return values.reshape(-1, 4, 2)


def _coordinate(sheet: Sheet, name: str, row: int) -> float:
    written = sheet.columns[name][row]
    text = unicodedata.normalize("NFKC", written)
    if _AMBIGUOUS.fullmatch(text):
        problem = "which could have a decimal or a thousands separator. Write it without thousands separators."
    elif grouped := _GROUPED.fullmatch(text):
        return float(f"{grouped['thousands']}{grouped['units']}.{grouped['decimals'] or 0}")
    elif _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    else:
        problem = "not a number. Give it in pixels, such as 412.5."
    raise sheet.error(f"{name.capitalize()} is {written!r}, {problem}", row, SiteCode.LANDMARKS_INVALID)


def _image(sheet: Sheet, row: int) -> str:
    text = sheet.columns["image"][row]
    if not text:
        raise sheet.error("the image is empty. Fill it in, or remove the row.", row)
    name = posixpath.normpath(text.replace("\\", "/"))
    if re.match(r"/|\.\.(/|$)|[A-Za-z]:/", name):
        raise sheet.error(f"the image {text!r} is not a path below the data folder. Write it relative to that.", row)
    return name


def _patient(sheet: Sheet, row: int) -> str | None:
    text = sheet.columns["patient"][row] if "patient" in sheet.columns else ""
    if ROUNDED.fullmatch(text):
        problem = (
            f"the patient is {text!r}, an id that a spreadsheet has rounded. Format the column as text and restore it."
        )
        raise sheet.error(problem, row)
    return None if text.casefold() in _NO_VALUE else patient_key(text)


def _split(sheet: Sheet, row: int) -> int | None:
    if "split" not in sheet.columns:
        return None
    text = sheet.columns["split"][row]
    if text.casefold() not in _SPLIT_WORDS:
        problem = f"the split is {text!r}. Write train, validation or test in every row, or remove the column."
        raise sheet.error(problem, row, SiteCode.SPLIT_INVALID)
    return _SPLIT_WORDS[text.casefold()]
