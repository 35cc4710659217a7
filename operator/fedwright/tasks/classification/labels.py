"""From a site's own labels to the task's classes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.text import some
from fedwright.data.tables.columns import Table, TargetColumns, name_key
from fedwright.tasks.classification.spec import ClassificationData, ClassificationTask
from fedwright.tasks.interface.spec import class_key

_NUMBER = re.compile(r"[-+]?\d{1,30}([.,]\d{1,30})?([eE][-+]\d\d?)?")
_ON = {"1", "true", "yes", "y", "x", "wahr", "ja", "vrai", "oui"}
_OFF = {"0", "false", "no", "n", "falsch", "nein", "faux", "non", "", "-"}
POINTS = [f"{point}_{axis}" for point in "snab" for axis in "xy"]
"""Cephalometry's columns. They are set aside under any preset, so that a table without labels can be explained."""


def _point_places(table: Table) -> dict[str, int]:
    # Apart from a whole set of landmarks, `Nx` and `By` are other things.
    joined = {*map(name_key, POINTS[2:])} <= {*map(name_key, table.sheet.header)}
    return {role: place for point in POINTS for role, place in table.named(point, joined=joined).items()}


LANDMARK_COLUMNS = TargetColumns(POINTS, _point_places)


def plain_label(label: str) -> str:
    """A number without the zeros that spreadsheets add or drop, so `1.0` and `01` are `1`. Other text stays."""
    return f"{Decimal(label.replace(',', '.')).normalize():f}" if _NUMBER.fullmatch(label) else label


class Labels:
    """The labels that a site's spec knows."""

    def __init__(self, data: Data, task: Task, field: str) -> None:
        self._data, self._task, self._field = data, task, field
        self._classes, site = ClassificationTask.of(task).classes, ClassificationData.of(data)
        classes = {class_key(name): index for index, name in enumerate(self._classes)}
        self._known: dict[str, int | None] = dict(classes)
        for own, meant in site.label_map.items():
            if class_key(meant) not in classes:
                raise SiteError(
                    SiteCode.UNKNOWN_LABEL,
                    f"{field}.labelMap maps {own!r} to {meant!r}, which is not in task.classes. "
                    f"Map it to one of {', '.join(self._classes)}.",
                )
            self._known[class_key(own)] = classes[class_key(meant)]
        self._known |= dict.fromkeys(map(class_key, site.ignore_labels))
        self._plain = defaultdict[str, set[int | None]](set)
        for own, index in self._known.items():
            self._plain[plain_label(own)].add(index)

    def _meanings(self, label: str) -> set[int | None]:
        key = class_key(label)
        return {self._known[key]} if key in self._known else {*self._plain.get(plain_label(key), ())}

    def __contains__(self, label: str) -> bool:
        return len(self._meanings(label)) == 1

    def indices(self, found: Iterable[str]) -> dict[str, int | None]:
        """The index in `task.classes` of each label found, or None for one that `ignoreLabels` leaves out."""
        labels, field = sorted(set(found)), self._field
        if unknown := [label for label in labels if label not in self]:
            garbled = "" if all(map(str.isascii, unknown)) else " If they look garbled, save the table as 'CSV UTF-8'."
            raise SiteError(
                SiteCode.UNKNOWN_LABEL,
                f"{field} has labels that are not in task.classes ({', '.join(self._classes)}): "
                f"{some(map(repr, unknown))}. The labels found are {some(map(repr, labels), 20)}. Map each unknown "
                f"one to a class in {field}.labelMap, or leave it out with {field}.ignoreLabels.{garbled}",
            )
        return {label: self._meanings(label).pop() for label in labels}

    def of_table(self, table: Table) -> dict[int, int]:
        """The class of each row that `ignoreLabels` does not leave out."""
        texts = table.column("label") if self._data.columns.label == "" else self._of_rows(table)
        if not texts:
            raise self._no_labels(table)
        if "" in texts and "" not in self:
            field = self._field
            raise table.sheet.error(
                f"the label is empty. Fill it in, or say what an empty label means: {field}.ignoreLabels: [''] "
                f"leaves such rows out, and {field}.labelMap: {{'': {self._classes[0]}}} gives them a class.",
                texts.index(""),
            )
        indices = self.indices(texts)
        return {row: label for row, text in enumerate(texts) if (label := indices[text]) is not None}

    def _no_labels(self, table: Table) -> SiteError:
        if any(name in table.places for name in POINTS):
            preset = "" if self._task.preset == "cephalogram" else "set task.preset: cephalogram and "
            return table.sheet.error(
                f"it has landmarks and no label column. To label from landmarks, {preset}declare the standard, isbi or "
                f"dicle, in task.anbStandard or {self._field}.anbStandard.",
                code=SiteCode.LANDMARKS_INVALID,
            )
        return table.sheet.error(
            f"no column is named 'label', or after a class; it has {table.sheet.names()}. "
            f"Name the column of labels in {self._field}.columns.label."
        )

    def _of_rows(self, table: Table) -> list[str]:
        """Each row's label: from a column of labels, a column for each class, or the folders. Empty without any."""
        if "label" in table.places:
            return table.column("label")
        sheet = table.sheet
        fitting = [place for place in table.usual_labels if self._fit(sheet.columns[place])]
        if len({self._classes_of(sheet.columns[place]) for place in fitting}) > 1:
            raise sheet.error(
                f"the columns {sheet.names(fitting)} could each hold the labels, and they disagree. "
                f"Name one in {self._field}.columns.label."
            )
        if fitting:
            return sheet.columns[fitting[0]]
        if named := [place for place in table.others if sheet.header[place] in self]:
            return self._of_marks(table, named)
        if table.usual_labels:  # the message about unknown labels then shows those that fit best
            return max((sheet.columns[place] for place in table.usual_labels), key=self._known_cells)
        folders = folder_labels(table)
        return folders if all(folders) and self._fit(folders) else []

    def _known_cells(self, cells: list[str]) -> int:
        return sum(cell in self for cell in set(cells))

    def _fit(self, cells: list[str]) -> bool:
        return any(cells) and all(cell in self for cell in set(cells) - {""})

    def _classes_of(self, cells: list[str]) -> tuple[int | None, ...]:
        return tuple(map(self.indices(filter(None, cells)).get, cells))

    def _of_marks(self, table: Table, named: list[int]) -> list[str]:
        """One-hot columns. Others that mark only rows which these leave unmarked are labels too, if unknown ones."""
        sheet, marks = table.sheet, marked_rows(table)
        for place in named:
            if place not in marks:
                row, cell = next(item for item in enumerate(sheet.columns[place]) if _mark(item[1]) is None)
                raise sheet.error(
                    f"{sheet.header[place]} is {cell!r}, but a class's own column holds 1 or 0. Correct it, or name "
                    f"the column in {self._field}.columns.label and map its values in {self._field}.labelMap.",
                    row,
                )
        taken = set[int]().union(*(marks[place] for place in named))
        indices = self.indices(sheet.header[place] for place in named)
        labels = [""] * len(sheet.rows)
        for place in [*(place for place in marks if marks[place].isdisjoint(taken)), *named]:
            name = sheet.header[place]
            for row in sorted(marks[place]):
                before = indices.get(labels[row], -1)
                if before not in (-1, None) and indices[name] not in (before, None):
                    raise sheet.error(
                        f"both {labels[row]} and {name} are marked, and an image has one class. Correct the row, or "
                        f"name one column in {self._field}.columns.label and map its 0 and 1 in labelMap.",
                        row,
                    )
                if before is not None:
                    labels[row] = name
        return labels


def _mark(cell: str) -> bool | None:
    key = plain_label(cell.casefold())
    return True if key in _ON else False if key in _OFF else None


def marked_rows(table: Table) -> dict[int, set[int]]:
    """For each unused column that says only yes or no, the rows that say yes."""
    marks = {}
    for place in table.others:
        cells = table.sheet.columns[place]
        if len(values := set(cells)) <= len(_ON) and None not in (meant := {v: _mark(v) for v in values}).values():
            marks[place] = {row for row, cell in enumerate(cells) if meant[cell]}
    return marks


def folder_labels(table: Table) -> list[str]:
    """The folder directly below the data folder that holds each row's image."""
    paths = (files[0] if files else path for path, files in zip(table.paths, table.files, strict=True))
    return [path.partition("/")[0] if "/" in path else "" for path in paths]
