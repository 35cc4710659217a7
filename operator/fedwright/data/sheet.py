"""Reading a CSV file or an Excel workbook as rows of text."""

import codecs
import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from fedwright.data.listing import some
from fedwright.errors import SiteCode, SiteError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1024
ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
"""What a spreadsheet makes of a long id."""
_HEADER_WITHIN = 20
_WORKBOOK = b"PK\x03\x04"
_Row = TypeVar("_Row")


@dataclass(frozen=True)
class Sheet:
    """The wanted columns of a table, as stripped text."""

    where: str
    """Names the table in messages."""
    header: list[str]
    rows: list[int]
    """Each row's number, as a spreadsheet shows it."""
    columns: dict[str, list[str]]

    def error(self, problem: str, index: int | None = None, code: SiteCode = SiteCode.TABLE_INVALID) -> SiteError:
        return SiteError(code, f"{self.where}{'' if index is None else f', row {self.rows[index]}'}: {problem}")


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def read_sheet(path: Path, wanted: Iterable[str], where: str) -> Sheet:
    """Read the `wanted` columns below the first row that has a cell `image`."""
    with _reading(path, where) as content:
        rows = _workbook_rows(content) if content.startswith(_WORKBOOK) else _text_rows(content)
        return _collect(rows, list(wanted), where)


def read_cells(path: Path, where: str) -> set[str]:
    """The cells of all sheets of a workbook, or the lines of a text."""
    with _reading(path, where) as content:
        if content.startswith(_WORKBOOK):
            with _workbook(content) as book:
                return {cell for sheet in book.worksheets for row in _limited(_sheet_rows(sheet)) for cell in row}
        text = _text(content)
        if text.lstrip().startswith(("{\\rtf", "<", "%PDF")):
            raise _Invalid("it is a formatted document. Save it as plain text, as 'CSV UTF-8' or as .xlsx.")
        return set(_limited(text.splitlines()))


def _limited(rows: Iterable[_Row]) -> Iterator[_Row]:
    for number, row in enumerate(rows):
        if number >= MAX_ROWS + _HEADER_WITHIN:
            raise _Invalid(f"it has more than {MAX_ROWS:,} rows. Use part of it.")
        yield row


@contextmanager
def _reading(path: Path, where: str) -> Iterator[bytes]:
    """A file's content. Whatever is wrong with it becomes a `SiteError`."""
    try:
        if not path.is_file():
            raise SiteError(
                SiteCode.DATA_MISSING, f"{where} does not exist or is not a file. Give its path below data.path."
            )
        _within_limit(path.stat().st_size)
        yield path.read_bytes()
        return
    except OSError as error:
        raise SiteError(SiteCode.DATA_MISSING, f"{where} cannot be read: {error.strerror}. Check its mode.") from None
    except UnicodeDecodeError:
        problem = "it is neither UTF-8 text nor an .xlsx workbook. Save it as 'CSV UTF-8' or as .xlsx."
    except _Invalid as error:
        problem = str(error)
    raise SiteError(SiteCode.TABLE_INVALID, f"{where}: {problem}")


class _Invalid(Exception):
    pass


def _within_limit(size: int) -> None:
    if size > MAX_BYTES:
        raise _Invalid(f"it holds more than {MAX_BYTES >> 20} MiB. Remove the columns that are not needed.")


def _is_header(row: list[str]) -> bool:
    return "image" in map(column_key, row)


def _text(content: bytes) -> str:
    text = content.decode("utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    if "\0" in text:
        raise _Invalid("it is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.")
    return text


def _text_rows(content: bytes) -> Iterator[list[str]]:
    text = _text(content)
    top = text[: 2**16].splitlines()[:_HEADER_WITHIN]
    delimiter = next(
        (mark for line in top for mark in ",;\t" if _is_header(line.replace('"', "").split(mark))),
        ",",
    )
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise _Invalid(f"line {reader.line_num} is not valid CSV ({error}). Check the quotes up to there.") from None


def _workbook_rows(content: bytes) -> Iterator[list[str]]:
    with _workbook(content) as book:
        tables = [each for each in book.worksheets if any(map(_is_header, islice(_sheet_rows(each), _HEADER_WITHIN)))]
        if len(tables) > 1:
            names = some(sheet.title for sheet in tables)
            raise _Invalid(f"several sheets have an image column ({names}). Keep one, or save it as CSV.")
        yield from _sheet_rows((tables or book.worksheets)[0])


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    for row in sheet.iter_rows(values_only=True):
        yield [_cell_text(cell) for cell in row[:MAX_COLUMNS]]


@contextmanager
def _workbook(content: bytes) -> Iterator[Any]:
    import openpyxl

    try:
        _within_limit(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        with warnings.catch_warnings(action="ignore"):
            yield openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except _Invalid:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, the XML parser or openpyxl, each in its own way
        raise _Invalid(f"it is not a readable .xlsx workbook ({error}). Save it again, or as 'CSV UTF-8'.") from None


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else str(cell)


def _plain(cell: str) -> str:
    """Undo what exporters add: ="007" keeps a spreadsheet from dropping zeros, and 7.0 is a whole number."""
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[:-2] if cell.endswith((".0", ",0")) and cell[:-2].isdecimal() else cell


def _collect(rows: Iterator[list[str]], wanted: list[str], where: str) -> Sheet:
    numbered = enumerate(_limited(rows), 1)
    above: list[str] = []
    for _, header in islice(numbered, _HEADER_WITHIN):
        if _is_header(header):
            break
        above = above or [cell for cell in header if cell.strip()]
    else:
        start = f"it starts with {some(repr(cell[:60]) for cell in above)}" if above else "it is empty"
        raise _Invalid(f"no column is named 'image'; {start}. Add a header row such as image,label,patient.")
    keys = [column_key(cell) for cell in header]
    if twice := [name for name in wanted if keys.count(name) > 1]:
        raise _Invalid(f"the column {twice[0]!r} appears twice. Remove or rename one.")
    places = {name: keys.index(name) for name in wanted if name in keys}
    width = max(place for place, key in enumerate(keys) if key) + 1
    sheet = Sheet(where, [cell.strip() for cell in header if cell.strip()], [], {name: [] for name in places})
    for number, row in numbered:
        if not "".join(row).strip():
            continue
        if "".join(row[width:]).strip():
            raise _Invalid(
                f"row {number} has more cells than the header. Name every column, and put quotes around values "
                "that contain the separator."
            )
        sheet.rows.append(number)
        for name, place in places.items():
            sheet.columns[name].append(_plain(row[place]) if place < len(row) else "")
    return sheet
