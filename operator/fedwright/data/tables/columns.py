"""Which column of a label table is which."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from fedwright.api.images import SPLITS
from fedwright.api.resources.sites import Columns
from fedwright.data.discovery.locate import Files
from fedwright.data.tables.files import Likeness, Sheet, read_sheet

SPLIT_WORDS = {"training": 0, "val": 1, "valid": 1, "dev": 1, "testing": 2} | {s: i for i, s in enumerate(SPLITS)}
ID_WORDS = ["id", "ids", "no", "nr", "num", "number", "nummer", "code", "uid", "identifier", "key"]
_NO_VALUE = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "#ref!", "#value!"}
_PICTURE = re.compile(r"[\w)]\.(png|jpe?g|tiff?|bmp|gif|webp|jp2|dcm|dicom|ima)\b", re.IGNORECASE)
_REMARK = re.compile(r"#.*|[^\d.]+")
_TOTAL = re.compile(r"(grand )?(total|sum|count|summe|gesamt):?", re.IGNORECASE)
_MOST_REMARKS = 5
_SAMPLED = 200


def _joined(starts: str, ends: list[str]) -> list[str]:
    return [start + end for end, start in product(ends, starts.split())]


# Without case, accents, spaces and punctuation. Where a table has several image columns, the earlier is preferred.
_IMAGE = [
    "image",
    *_joined("image img file dicom relative", ["path", "filepath", "filename", "file", "name"]),
    *_joined("path file images img picture photo scan bild datei dateiname fichier imagen archivo", [""]),
    *_joined("image img file scan", [*ID_WORDS, "index"]),
    *_joined("idcode isicid dicomid sopinstanceuid", [""]),
]
_VAGUE_IMAGE = ["name", "id"]
_LABEL = _joined(
    "label class diagnosis dx finding findinglabel target category grade level groundtruth gt outcome disease "
    "pathology condition result diagnose befund klasse diagnostic classe diagnostico clase",
    ["", "s", "name", "id"],
)
_PATIENT = [
    *_joined("patient patienten subject subj participant person proband paciente paziente", ["", *ID_WORDS]),
    *_joined("pat pt medicalrecord", ID_WORDS),
    *_joined("id code no", ["patient", "paciente", "paziente", "subject"]),
    *_joined("patients pid mrn empi usubjid nhsnumber nhsno", [""]),
]
_PATIENT_WITHIN = re.compile(rf"\b((patient|subject|participant) ?({'|'.join(ID_WORDS)})|mrn)\b")
"""Among other words, as in `deid_patient_id`."""
_KNOWN = {*_IMAGE, *_VAGUE_IMAGE, *_LABEL, *_PATIENT, "split"}


def words(name: str) -> list[str]:
    """The words of a name, as in `Patient ID`, `patientId` and `patient_id`."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).casefold())


def name_key(name: str) -> str:
    return "".join(words(name))


def has_value(cell: str) -> bool:
    return cell.casefold() not in _NO_VALUE


@dataclass(frozen=True)
class Table:
    """A sheet, what its columns hold, and the files that its rows name."""

    sheet: Sheet
    places: dict[str, int]
    """The column of `image`, `label`, `patient`, `split` and the task kind's own roles, where there is one."""
    paths: Sequence[str] = ()
    """Each row's image, as a path."""
    files: Sequence[list[str]] = ()
    """The files that each row could mean."""
    remarks: Sequence[int] = ()
    """The numbers of rows that are no part of `sheet`, such as units, a total or a footnote."""

    def column(self, role: str) -> list[str]:
        return self.sheet.columns[self.places[role]] if role in self.places else []

    def name(self, role: str) -> str:
        return self.sheet.header[self.places[role]]

    def named(self, role: str, *, joined: bool = False) -> dict[str, int]:
        """The place of the unused column whose name has the words of `role`, or with `joined` just its letters."""
        spelt = name_key if joined else words
        found = [place for place in self.others if spelt(self.sheet.header[place]) == spelt(role)]
        if len(found) > 1:
            raise self.sheet.error(f"the column {role!r} appears twice. Remove or rename one.")
        return {role: found[0]} if found else {}

    @property
    def others(self) -> list[int]:
        """The columns that have a name and no use yet."""
        return [place for place, name in enumerate(self.sheet.header) if name and place not in self.places.values()]

    @property
    def usual_labels(self) -> list[int]:
        """The columns with names such as `diagnosis`, from which only the labels themselves can choose."""
        return [place for place in self.others if name_key(self.sheet.header[place].partition("(")[0]) in _LABEL]

    @property
    def unused_split(self) -> str | None:
        """A column that could be named in `columns.split`. It is never assumed, since it overrides kept splits."""
        for place in [] if "split" in self.places else self.others:
            values = {cell.casefold() for cell in self.sheet.columns[place]}
            if len(values) > 1 and values <= SPLIT_WORDS.keys():
                return self.sheet.header[place]
        return None


@dataclass(frozen=True)
class TargetColumns:
    """The columns that a task kind reads, beside those in `data.columns`."""

    names: Sequence[str] = ()
    """They help to find the header."""
    find: Callable[[Table], dict[str, int]] = lambda _: {}
    """Their places, by roles of the kind's choosing."""


def read_table(
    path: Path, name: str, declared: Columns, files: Files, where: str, field: str, own: TargetColumns
) -> Table:
    """`name` is the table's path below the data folder, and `field` names `data` in messages."""
    sheet = read_sheet(path, where, partial(_likeness, declared, own.names))
    keys = [name_key(each) for each in sheet.header]
    places = _declared_places(sheet, declared, field)
    table = Table(sheet, places)
    roles = [role for role, column in declared if column is None]
    for role in roles:
        places |= table.named(role)
    places |= own.find(table)
    if "patient" in roles and "patient" not in places:
        usual = [place for place in table.others if keys[place] in _PATIENT]
        worded = [place for place in table.others if _PATIENT_WITHIN.search(" ".join(words(sheet.header[place])))]
        places |= _patient_place(sheet, usual, field) or _patient_place(sheet, worded, field)
    if "image" not in places:
        places["image"] = _image_place(table, keys, name, files, field)
    table = _located(sheet, places, name, files)
    remarks = [row for row, found in enumerate(table.files) if not found and _is_remark(table, row)]
    if not 0 < len(remarks) <= min(_MOST_REMARKS, sum(map(bool, table.files))):
        return table
    return replace(_located(sheet.without(remarks), places, name, files), remarks=[sheet.rows[row] for row in remarks])


def _is_remark(table: Table, row: int) -> bool:
    """Of a row that names no file: whether it holds units, a total or a line of prose."""
    image, cells = table.column("image")[row], [column[row] for column in table.sheet.columns if column[row]]
    is_prose = len(cells) == 1 and " " in cells[0] and not _PICTURE.search(cells[0])
    return is_prose or bool(_REMARK.fullmatch(image) if image else any(map(_TOTAL.fullmatch, cells)))


def _located(sheet: Sheet, places: dict[str, int], name: str, files: Files) -> Table:
    paths = [files.path_of(text, name) for text in sheet.columns[places["image"]]]
    return Table(sheet, places, paths, files.matches(paths))


def _likeness(declared: Columns, targets: Sequence[str], row: list[str]) -> Likeness:
    if any(_PICTURE.search(cell) for cell in row):
        return Likeness(0, 0, 0)
    keys = {name_key(cell[:256]) for cell in row} - {""}
    own = {name_key(name) for name in (*dict(declared).values(), *targets) if name}
    image = 2 if name_key(declared.image or "image") in keys else int(not keys.isdisjoint(_IMAGE))
    return Likeness(len(keys & (_KNOWN | own)), image, sum(not key.isdecimal() for key in keys))


def _declared_places(sheet: Sheet, declared: Columns, field: str) -> dict[str, int]:
    places = {}
    for role, own in declared:
        if not own:
            continue
        found = [place for place, name in enumerate(sheet.header) if name == own.strip()]
        found = found or [place for place, name in enumerate(sheet.header) if name and name_key(name) == name_key(own)]
        if len(found) != 1:
            count = "several columns are" if found else "no column is"
            raise sheet.error(f"{field}.columns.{role} is {own!r}, but {count} named so; it has {sheet.names()}.")
        places[role] = found[0]
    return places


def _patient_place(sheet: Sheet, found: list[int], field: str) -> dict[str, int]:
    """Of several, one that names every patient whom the others name, and keeps each of them together."""
    found = [place for place in found if any(map(has_value, sheet.columns[place]))]

    def covers(place: int, other: int) -> bool:
        pairs = {pair for pair in zip(sheet.columns[other], sheet.columns[place], strict=True) if has_value(pair[0])}
        return len(pairs) == len(dict(pairs)) and all(has_value(own) for _, own in pairs)

    for place in found:
        if all(covers(place, other) for other in found):
            return {"patient": place}
    if found:
        raise sheet.error(
            f"the columns {sheet.names(found)} could each name the patients, and they disagree. "
            f"Name one in {field}.columns.patient."
        )
    return {}


def _image_place(table: Table, keys: list[str], name: str, files: Files, field: str) -> int:
    """The first likely column whose cells name files. An id of the image may also be that of its patient."""
    sheet = table.sheet

    def sample(place: int) -> list[str]:
        return sheet.columns[place][:: max(1, len(sheet.rows) // _SAMPLED)]

    def names_files(place: int) -> bool:
        found = files.matches([files.path_of(text, name) for text in sample(place)])
        return 2 * sum(map(bool, found)) > len(found)

    usual = [place for key in _IMAGE for place in table.others if keys[place] == key]
    pictures = [
        place
        for place in table.others
        if 2 * sum(map(bool, map(_PICTURE.search, sample(place)))) > len(sample(place))
        and not any("mask" in word for word in words(sheet.header[place]))
    ]
    if len(pictures) > 1 and not any(map(names_files, usual)):
        raise sheet.error(
            f"the columns {sheet.names(pictures)} each name images. Give each image a row of its own, or name one "
            f"column in {field}.columns.image."
        )
    vague = [place for key in _VAGUE_IMAGE for place in table.others if keys[place] == key]
    if "patient" in table.places:
        vague.append(table.places["patient"])
    if likely := [*filter(names_files, [*usual, *pictures, *vague]), *usual, *pictures]:
        return likely[0]
    raise sheet.error(
        f"no column is named 'image' or names files in the folder; it has {sheet.names()}. "
        f"Name the column of images in {field}.columns.image."
    )
