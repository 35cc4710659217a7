"""Skeletal classes from a table's landmarks. A site without landmarks is read as for classification."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.task import Head
from fedwright.common.errors import InputError, SiteCode, SiteError
from fedwright.common.text import some
from fedwright.data.readers.geometry import Geometry
from fedwright.data.tables.columns import Table
from fedwright.data.tables.rows import image_of
from fedwright.tasks.cephalometry import landmarks
from fedwright.tasks.cephalometry.spec import CephalometryData, CephalometryTask
from fedwright.tasks.classification.labels import POINTS, Labels
from fedwright.tasks.classification.targets import ClassTargets
from fedwright.tasks.interface.targets import Arrays, Target

_AMBIGUOUS = re.compile(r"[1-9][.,]\d{3}")
_GROUPED = re.compile(r"(?P<thousands>[1-9])(?P<mark>[.,' ])(?P<units>\d{3})((?!(?P=mark))[.,](?P<decimals>\d+))?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")


class LandmarkTargets(ClassTargets):
    """A target's annotation is S, N, A and B in pixels, [4, 2]. S is NaN where the table has none.

    The array `points` has N, A and B on the canvas, from -1 to 1, and `facing` is +1 for right and -1 for left.
    """

    annotations = "landmarks"

    def of_table(self, table: Table, root: Path, notes: list[str]) -> dict[int, Target]:
        standard = landmarks.standard_at(self.data, self.task)
        present = [name for name in POINTS if name in table.places]
        if not (present and standard):
            return super().of_table(table, root, notes)
        needed = POINTS if present[0].startswith("s") else POINTS[2:]
        if missing := [name.capitalize() for name in needed if name not in present]:
            raise table.sheet.error(f"it lacks the landmark columns {some(missing)}. Add them.")
        known, texts = Labels(self.data, self.task, self.field), table.column("label")
        labels = known.indices(text for text in texts if text or "" in known)
        rows = [row for row in range(len(table.sheet.rows)) if not texts or labels.get(texts[row], 0) is not None]
        points = self._points(table, rows)
        seen = np.empty_like(points)
        for place, row in enumerate(rows):
            seen[place] = landmarks.as_seen(points[place], root, image_of(table, row, self.data, self.field))
            if fault := landmarks.fault(points[place], seen[place]):
                raise table.sheet.error(fault, row, SiteCode.LANDMARKS_INVALID)
        degrees, classes = landmarks.classify(seen, self.data, self.task, self.field)
        for row, angle, label in zip(rows, degrees, classes, strict=True):
            if texts and labels.get(texts[row], label) != label:
                raise table.sheet.error(
                    f"the label is {texts[row]!r}, but the landmarks give an ANB of {angle:.1f}°, which is class "
                    f"{self.counted[label]} by the {standard} standard. Correct the row or the standard, remove the "
                    "label column to use the landmarks, or remove anbStandard to use the labels.",
                    row,
                    SiteCode.LANDMARKS_INVALID,
                )
        return dict(zip(rows, map(Target, classes.tolist(), points), strict=True))

    def _points(self, table: Table, rows: list[int]) -> NDArray[np.float64]:
        if "s_x" not in table.places and not CephalometryData.of(self.data).facing:
            raise table.sheet.error(
                f"without S_x and S_y the sign of ANB is unknown. Add them, or set {self.field}.facing to left or "
                "right.",
                code=SiteCode.LANDMARKS_INVALID,
            )
        values = np.full((len(rows), len(POINTS)), np.nan)
        for column, name in enumerate(POINTS):
            if name in table.places:
                values[:, column] = [_coordinate(table, name, row) for row in rows]
        return values.reshape(-1, 4, 2)

    def placed(self, target: Target, name: str, geometry: Geometry) -> Target:
        """The class is found again: a declared facing is that of the upright image, which may mirror the stored one."""
        points = landmarks.upright(np.asarray(target.annotation), name, geometry, self.task, self.field)
        _, (label,) = landmarks.classify(geometry.to_square(points)[None], self.data, self.task, self.field)
        return Target(int(label), points)

    def head(self, annotated: bool) -> Head:
        """The paper's crops move landmarks out of view, so they get classes."""
        stated = CephalometryTask.of(self.task).head
        if stated == "landmarks" and not annotated:
            raise SiteError(
                SiteCode.LANDMARKS_INVALID,
                f"{self.field}: the landmark head needs a table with the columns N_x, N_y, A_x, A_y, B_x and B_y; "
                "add them, or set task.head: class",
            )
        return stated or ("landmarks" if annotated and self.task.augmentation != "paper" else "class")

    def arrays(self, targets: Sequence[Target], geometries: Sequence[Geometry]) -> Arrays:
        arrays = super().arrays(targets, geometries)
        if targets[0].annotation is not None:
            marks = np.array([target.annotation for target in targets])
            placed = [geometry.to_canvas(mark[1:]) for geometry, mark in zip(geometries, marks, strict=True)]
            arrays["points"] = np.array(placed, np.float32)
            arrays["facing"] = landmarks.facings(marks, self.data).astype(np.float32)
        return arrays

    def points(self, arrays: Arrays) -> NDArray[np.float32] | None:
        return arrays.get("points")

    def agreed_head(self, heads: Mapping[str, Head]) -> Head:
        without = sorted(site for site, head in heads.items() if head == "class")
        if 0 < len(without) < len(heads):
            raise InputError(
                f"spec.task.head: the landmark head needs landmarks at every site, and {', '.join(without)} has none; "
                "add them, or set task.head: class",
                reason=SiteCode.LANDMARKS_INVALID.value,
            )
        return super().agreed_head(heads)

    def spec_warnings(self, spec: ExperimentSpec) -> list[str]:
        standards = {site.name: landmarks.standard_at(site.data, spec.task) for site in spec.sites}
        if len(set(standards.values())) == 1:
            return []
        listed = ", ".join(f"{site}: {standard}" for site, standard in standards.items())
        return [f"The sites use different ANB standards ({listed}), so one angle can be two classes."]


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


TARGETS = LandmarkTargets
