"""Drafting the classes: telling them from storage folders, ages and ids, and matching the sites' own names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from fedwright.api.resources.task import class_key, is_normal
from fedwright.common.text import some
from fedwright.data.tables.columns import SPLIT_WORDS, Table, words
from fedwright.tasks.classification.labels import POINTS, folder_labels, marked_rows, plain_label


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


UNLABELLED = {"", "?", "na", "n/a", "#n/a", "nan", "unlabelled", "unlabeled"}
_MOST_GRADES = 10
_NOT_IMAGES = re.compile(r"(mask|label|annotation|seg|segmentation|thumb|thumbnail|preview|overlay|backup)s?|gt|truth")
_STORAGE = re.compile(
    r"(image|img|picture|pic|photo|scan|file|dicom|dcm|png|jpe?g|tiff?|bmp|frame|slice|volume|original|export|upload"
    r"|download|batch|part|chunk|shard|folder|dir|set|dataset|fold|split|archive|input|output|result|study|exam|visit"
    r"|site|center|centre|hospital|scanner|camera|version)s?|series|data|raw|src|source|copy|tmp|temp|misc"
    r"|(pre)?processed|resized|cropped|augmented|bilder|daten|" + "|".join(SPLIT_WORDS)
)
_MAYBE_STORAGE = re.compile(
    r"(patient|subject|case|eye|disk|disc)s?|pat|sub|id|dvd|cd|all|new|old|left|right|od|os|tr|ts"
)
"""Each could be a class, as `cases` beside `controls`, or `CD` for Crohn's disease."""
_AGE = re.compile(r"ages?|aged|alter|years?|yrs?|y|yo|old|jahre|to|under|over|plus")
_NOT_FINDINGS = {"sex", "gender", "male", "female", "left", "right", "train", "test", "valid", "val"}


def _letters(name: str) -> list[str]:
    return [part for word in words(name) for part in re.findall(r"\D+", word)]


def _stores(parts: Sequence[str]) -> bool:
    return bool(parts) and all(_STORAGE.fullmatch(part) or _MAYBE_STORAGE.fullmatch(part) for part in parts)


def storage_folders(folders: Collection[str]) -> list[str]:
    """Those whose names say how images are kept, as `train_images`, `masks` and `batch_2` do."""
    parts = {name: _letters(name) for name in folders}
    # Words that all share, such as a data set's name, tell no class from another.
    shared = set.intersection(*map(set, parts.values())) if len(parts) > 1 else set()
    own = {name: [part for part in each if part not in shared] for name, each in parts.items()}
    if not any(own.values()):
        return list(folders) if any(_stores([part]) for part in shared) else []
    if all(map(_stores, own.values())):
        return list(folders)
    return [
        name
        for name, each in own.items()
        if any(map(_NOT_IMAGES.fullmatch, each[-1:] + each[:1]))
        or (_stores(each) and any(map(_STORAGE.fullmatch, each)))
    ]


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
    stems = {" ".join(part for part in _letters(name) if not _AGE.fullmatch(part)) for name in names}
    if len(stems) == 1 and all(re.search(r"\d", name) for name in names):
        largest = max(int(number) for name in names for number in re.findall(r"\d{1,20}", name))
        aged = not any(stems) and any(map(_letters, names))
        if aged or largest > _MOST_GRADES or len(names) > _MOST_GRADES + 1:
            return f"{shown} look like ages, dates, measurements or ids"
    if len(names) > _MOST_GRADES and counts.total() < 4 * len(names):
        return f"{shown} have so few images each that they look like patients or free text"
    return None


@dataclass(frozen=True)
class TableLabels:
    labels: list[str]
    """One for each row, or none."""
    column: str | None = None
    """For `columns.label`, where the spec has to name it."""
    doubt: str | None = None
    problem: str | None = None
    """Why the table gives no classes. `column` is then only an example."""


def table_labels(table: Table) -> TableLabels:
    sheet = table.sheet
    if all(point in table.places for point in POINTS[2:]):
        return TableLabels(table.column("label") or [""] * len(sheet.rows))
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
        return TableLabels([], problem=f"the column {sheet.header[named[0]]!r} holds no classes: {reason}. {advice}")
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
    return TableLabels([], problem=problem)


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
