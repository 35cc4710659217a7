"""Drafting the classes: telling them from ages and ids, and matching the sites' own names."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from fedwright.common.errors import InputError
from fedwright.common.text import some
from fedwright.data.tables.columns import SPLIT_WORDS, Table, words
from fedwright.draft.storage_names import UNLABELLED, letters, storage_folders
from fedwright.draft.survey import Survey
from fedwright.draft.writer import DATA, TASK, Writer, mapping, sequence
from fedwright.tasks.classification.labels import folder_labels, marked_rows, plain_label
from fedwright.tasks.classification.spec import is_normal
from fedwright.tasks.interface.draft import Drafter, TableLabels
from fedwright.tasks.interface.spec import class_key

_MOST_CLASSES = 100
_OCT_LABELS = {"cnv", "dme", "drusen"}
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_COUNTERS = {"id", "no", "nr", "number", "index", "row", "date"}
_MOST_GRADES = 10
_AGE = re.compile(r"ages?|aged|alter|years?|yrs?|y|yo|old|jahre|to|under|over|plus")
_NOT_FINDINGS = {"sex", "gender", "male", "female", "left", "right", "train", "test", "valid", "val"}


@dataclass(frozen=True)
class Classes:
    names: list[str]
    maps: list[dict[str, str]]
    """Each site's `labelMap`."""


def reconcile(labels: list[Iterable[str]]) -> Classes:
    """Two names are taken for one class only where a site agrees with the others on every other class."""
    spellings: dict[str, str] = {}
    sites = [frozenset(_remember(label, spellings) for label in site) for site in labels]
    usual = Counter(site for site in sites if site).most_common(1)[0][0] if any(sites) else frozenset()
    maps: list[dict[str, str]] = []
    for site in sites:
        own, lacking = site - usual, usual - site
        # A site that has both names shows that they are two classes.
        renamed = len(own) == len(lacking) == 1 and site & usual and not any(own | lacking <= other for other in sites)
        maps.append({min(own): min(lacking)} if renamed else {})
    used = {renames.get(key, key) for site, renames in zip(sites, maps, strict=True) for key in site}
    if used != usual:  # some site differs in more than a name, so no pairing is certain
        maps, used = [{} for _ in sites], set(spellings)
    order = sorted(used, key=lambda key: (not is_normal(key), len(key) * key.isdecimal(), key))
    return Classes(
        [spellings[key] for key in order],
        [{spellings[own]: spellings[meant] for own, meant in renames.items()} for renames in maps],
    )


def _remember(label: str, spellings: dict[str, str]) -> str:
    spellings.setdefault(class_key(label), label.strip())
    return class_key(label)


def why_not_classes(labels: Iterable[str]) -> str | None:
    """Given each image's label."""
    counts = Counter(label for label in labels if class_key(label) not in UNLABELLED)
    names, shown = list(counts), some(sorted(counts), 4)
    if not names:
        return "no image has a label"
    if any("|" in name for name in names):
        return f"labels such as {next(name for name in names if '|' in name)} give one image several findings"
    if sum(not SPLIT_WORDS.keys().isdisjoint(words(name)) for name in names) > 1:
        return f"{shown} name splits"
    stems = {" ".join(part for part in letters(name) if not _AGE.fullmatch(part)) for name in names}
    if len(stems) == 1 and all(re.search(r"\d", name) for name in names):
        largest = max(int(number) for name in names for number in re.findall(r"\d{1,20}", name))
        aged = not any(stems) and any(map(letters, names))
        if aged or largest > _MOST_GRADES or len(names) > _MOST_GRADES + 1:
            return f"{shown} look like ages, dates, measurements or ids"
    if len(names) > _MOST_GRADES and counts.total() < 4 * len(names):
        return f"{shown} have so few images each that they look like patients or free text"
    return None


def _table_labels(table: Table) -> TableLabels:
    sheet = table.sheet
    named = [table.places["label"]] if "label" in table.places else table.usual_labels
    cells = {place: list(map(plain_label, sheet.columns[place])) for place in named}
    if usable := [place for place in named if not why_not_classes(cells[place])]:
        best = min(usable, key=lambda place: sum(class_key(cell) in UNLABELLED for cell in cells[place]))
        if len(named) == 1:
            return TableLabels(cells[best])
        doubt = f"the labels are taken from {sheet.header[best]!r}, one of the columns {sheet.names(named)}"
        return TableLabels(cells[best], sheet.header[best], doubt)
    if named:
        reason = why_not_classes(cells[named[0]])
        advice = "Name another in columns.label, or map its labels to classes in labelMap"
        problem = f"the column {sheet.header[named[0]]!r} holds no classes: {reason}. {advice}"
        return TableLabels([], problem=problem + _or_regression(table, named))
    folders = folder_labels(table)
    if all(folders) and len(set(folders)) > 1 and not (storage_folders(set(folders)) or why_not_classes(folders)):
        return TableLabels(folders)
    marks = {
        place: rows
        for place, rows in marked_rows(table).items()
        if rows and _NOT_FINDINGS.isdisjoint(words(sheet.header[place])[-1:])
    }
    if marks:
        return _from_marks(table, marks)
    problem = f"none of the columns {sheet.names()} has a usual name for labels. Name the right one in columns.label"
    return TableLabels([], problem=problem + _or_regression(table, table.others))


def _or_regression(table: Table, places: list[int]) -> str:
    """More advice, if one of these columns holds measurements."""
    for place in places:
        name = table.sheet.header[place]
        cells = {cell for cell in table.sheet.columns[place] if class_key(cell) not in UNLABELLED}
        if len(cells) > 2 and all(map(_NUMBER.fullmatch, cells)) and _COUNTERS.isdisjoint(words(name)[-1:]):
            return (
                f". To predict the numbers in {name!r}, set task.kind: regression and task.targets: {sequence([name])}"
            )
    return ""


def _from_marks(table: Table, marks: dict[int, set[int]]) -> TableLabels:
    sheet, places = table.sheet, list(marks)
    first = sheet.header[places[0]]
    cells = list(map(plain_label, sheet.columns[places[0]]))
    if len(places) == 1:
        return TableLabels(cells, first, f"the labels are taken from {first!r}, the only column of yes and no")
    for start in range(len(places)):  # one-hot columns lie side by side, perhaps beside other marks
        marked: dict[int, str] = {}
        for count, place in enumerate(places[start:], 1):
            if not marks[place].isdisjoint(marked):
                break
            marked |= dict.fromkeys(marks[place], sheet.header[place])
            if count > 1 and (len(marked) == len(sheet.rows) or count == len(places)):
                return TableLabels([marked.get(row, "") for row in range(len(sheet.rows))])
    several = sum(count > 1 for count in Counter(row for rows in marks.values() for row in rows).values())
    problem = (
        f"{several:,} rows mark several of the findings {sheet.names(places)}, and an image has one class. Name the "
        f"finding to learn in columns.label, and make the classes {some(sorted(set(cells)))}"
    )
    return TableLabels([], first, problem=problem)


class ClassDrafter(Drafter):
    def __init__(self, sites: list[Survey]) -> None:
        super().__init__(sites)
        self.classes = reconcile([site.counts for site in sites])

    @staticmethod
    def table_labels(table: Table) -> TableLabels | None:
        found = _table_labels(table)
        if not (unlabelled := [label for label in found.labels if class_key(label) in UNLABELLED]):
            return found
        left_out = sorted(set(unlabelled))
        why = (
            f"{len(unlabelled):,} rows have no label, and are left out. If that means a class, move "
            f"{some(map(repr, left_out))} from ignoreLabels to labelMap"
        )
        return replace(found, left_out=left_out, why_left_out=why)

    @staticmethod
    def folder_problem(folders: Iterable[str]) -> str | None:
        reason = why_not_classes(folders)
        return reason and f"the folders are no classes: {reason}. Add a table of labels, or map them in labelMap"

    def applies(self) -> bool:
        return True

    def write_task(self, page: Writer, preset: str | None) -> None:
        chosen = preset or self.suggested_preset()
        if not preset and chosen != "generic":
            page.confirm(TASK, "task.preset", f"the names of the folders or classes suggest the preset {chosen}")
        page.line(TASK, f"preset: {chosen} # oct, cephalogram or generic: preprocessing, augmentation and image size")
        self.write_classes(page, chosen)

    def suggested_preset(self) -> str:
        named = any("oct" in part.lower().split("-") for site in self.sites for part in site.root.parts[-2:])
        return "oct" if named or _OCT_LABELS & {*map(class_key, self.classes.names)} else "generic"

    def write_classes(self, page: Writer, preset: str) -> None:
        classes = self.classes
        if any(site.label_problem for site in self.sites):
            page.fill_in(TASK, "task.classes", "list the classes, once each site's labels are settled")
            page.line(TASK, "# classes: [normal, diseased]")
            self.classes = Classes([], [{} for _ in self.sites])
            return
        if len(classes.names) > _MOST_CLASSES:
            raise InputError(
                f"the data have {len(classes.names):,} labels ({some(classes.names, 3)}), and a task has at most "
                f"{_MOST_CLASSES} classes; if these are patients, add a table with the columns image, label and patient"
            )
        if len(classes.names) < 2:
            page.fill_in(TASK, "task.classes", "a task needs two classes or more; add the others, and their images")
        elif not any(classes.maps) and len({frozenset(map(class_key, site.counts)) for site in self.sites}) > 1:
            advice = "the sites' labels differ, and each is taken for a class. If two mean the same, keep one here"
            page.confirm(TASK, "task.classes", f"{advice} and map the other to it in that site's labelMap")
        positive = " # the second is the positive class" if len(classes.names) == 2 else ""
        page.line(TASK, f"classes: {sequence(classes.names)}{positive}")

    def write_data(self, page: Writer, where: str, index: int) -> None:
        found, label_map = self.sites[index], self.classes.maps[index]
        if found.ignored:
            page.line(DATA, f"ignoreLabels: {sequence(found.ignored)}")
        for own, meant in label_map.items():
            page.confirm(
                DATA, where, f"{own} is taken to mean {meant}, since all other labels match. If not, add it as a class"
            )
            page.line(DATA, f"labelMap: {mapping(label_map)}")


DRAFTER = ClassDrafter
