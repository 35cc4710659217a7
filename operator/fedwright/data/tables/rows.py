"""A row's image, patient and split."""

import posixpath

from fedwright.api.resources.sites import Data
from fedwright.common.errors import SiteCode
from fedwright.common.text import some
from fedwright.data.discovery.locate import leaves_folder
from fedwright.data.patient_ids import patient_key
from fedwright.data.tables.columns import SPLIT_WORDS, Table, has_value
from fedwright.data.tables.files import ROUNDED, ROUNDED_ID


def image_of(table: Table, row: int, data: Data, field: str) -> str:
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
        problem = f"is {ROUNDED_ID}"
    else:
        return posixpath.normpath(posixpath.join((data.image_folder or "").replace("\\", "/"), path))
    raise table.sheet.error(f"the image {text!r} {problem}", row)


def patient_of_row(table: Table, row: int) -> str | None:
    text = table.column("patient")[row] if "patient" in table.places else ""
    if ROUNDED.fullmatch(text):
        raise table.sheet.error(f"the patient is {text!r}, {ROUNDED_ID}", row)
    return patient_key(text) if has_value(text) else None


def split_of(table: Table, row: int) -> int | None:
    if "split" not in table.places:
        return None
    text = table.column("split")[row]
    if text.casefold() not in SPLIT_WORDS:
        problem = f"the split is {text!r}. Write train, validation or test in every row, or remove the column."
        raise table.sheet.error(problem, row, SiteCode.SPLIT_INVALID)
    return SPLIT_WORDS[text.casefold()]
