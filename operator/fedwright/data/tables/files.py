"""Reading a CSV file or a workbook as rows of text."""

import csv
import io
import logging
import re
import sys
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.text import some
from fedwright.data.discovery.folders import unreadable

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1024
SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".txt")
ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
"""What a spreadsheet makes of a long id."""
ROUNDED_ID = "an id that a spreadsheet has rounded. Format the column as text and restore it."
_HEADER_WITHIN = 20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff\x1a"
_SAVE_AS = "Save it as 'CSV UTF-8' or as .xlsx."
_QUOTED_LINE = re.compile(r'^"((?:[^"\r\n]|"")++)"(?=\r?$)', re.MULTILINE)
_Row = TypeVar("_Row")
_Pages = dict[str, Callable[[], Iterator[list[str]]]]


class Likeness(NamedTuple):
    """How much a row looks like a table's header. The greatest is taken for it."""

    known: int
    """How many of its cells are names of columns."""
    image: int
    """How surely one of them is the image column."""
    words: int


@dataclass(frozen=True)
class Sheet:
    """A table, as stripped text."""

    where: str
    """Names the table in messages."""
    header: list[str]
    rows: list[int]
    """Each row's number, as a spreadsheet shows it."""
    columns: list[list[str]]
    """The cells below each name in `header`."""

    def error(self, problem: str, index: int | None = None, code: SiteCode = SiteCode.TABLE_INVALID) -> SiteError:
        return SiteError(code, f"{self.where}{'' if index is None else f', row {self.rows[index]}'}: {problem}")

    def without(self, indices: Collection[int]) -> "Sheet":
        def kept(cells: list[_Row]) -> list[_Row]:
            return [cell for index, cell in enumerate(cells) if index not in indices]

        return Sheet(self.where, self.header, kept(self.rows), [kept(column) for column in self.columns])

    def names(self, places: Iterable[int] | None = None) -> str:
        """Names of columns, for a message."""
        names = self.header if places is None else [self.header[place] for place in places]
        return some((repr(name[:60]) for name in names if name), 20)


def read_sheet(path: Path, where: str, likeness: Callable[[list[str]], Likeness]) -> Sheet:
    """Read a table from its header down."""
    with _reading(path, where) as content:
        if not content.startswith(_WORKBOOKS):
            return _collect(_text_rows(_text(content), likeness), where, likeness, separated=True)
        with _workbook(content) as pages:
            return _collect(pages[_table_page(pages, likeness)](), where, likeness, separated=False)


def read_pages(path: Path, where: str) -> list[list[list[str]]]:
    """The rows of each sheet of a workbook. A text is one sheet, in which each line is one cell."""
    with _reading(path, where) as content:
        if content.startswith(_WORKBOOKS):
            with _workbook(content) as pages:
                return [list(_limited(rows())) for rows in pages.values()]
        return [[[line] for line in _limited(_text(content).splitlines())]]


class _Invalid(Exception):
    pass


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
    except OSError as error:
        raise unreadable(where, error) from None
    except _Invalid as error:
        raise SiteError(SiteCode.TABLE_INVALID, f"{where}: {error}") from None


def _within_limit(size: int) -> None:
    if size > MAX_BYTES:
        raise _Invalid(f"it holds more than {MAX_BYTES >> 20} MiB. Remove the columns that are not needed.")


def _limited(rows: Iterable[_Row]) -> Iterator[_Row]:
    for number, row in enumerate(rows):
        if number >= MAX_ROWS + _HEADER_WITHIN:
            raise _Invalid(f"it has more than {MAX_ROWS:,} rows. Use part of it.")
        yield row


def _text(content: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").disabled = True  # it takes an empty file for an undecodable one
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise _Invalid(f"it is not plain text. {_SAVE_AS}")
    if re.match(r"\s*(\{\\rtf|<|%PDF)", text):
        raise _Invalid(f"it is a formatted document, not plain text. {_SAVE_AS}")
    return text


def _text_rows(text: str, likeness: Callable[[list[str]], Likeness]) -> Iterator[list[str]]:
    top = text[: 2**16].splitlines()[:_HEADER_WITHIN] or [""]

    def rank(line: str, mark: str | None) -> Likeness:
        return likeness(line.replace('"', "").split(mark))

    delimiter = max(",;\t|", key=lambda mark: max(rank(line, mark) for line in top))
    if not any(delimiter in line for line in top) and rank(top[0], None).known > 1:
        delimiter = " "
    header = max(top, key=lambda line: rank(line, delimiter))
    if delimiter in header:
        text = _without_line_quotes(text, header, delimiter)
    if _has_row_names(top, delimiter):
        text = f'""{delimiter}{text}'
    text = re.sub(f'(?<=") +(?=[{delimiter}\r\n]|$)', "", text)  # spaces typed after a closing quote
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise _Invalid(f"line {reader.line_num} is not valid CSV ({error}). Check the quotes up to there.") from None


def _without_line_quotes(text: str, header: str, delimiter: str) -> str:
    """Excel quotes whole lines that it has read into one column: all of them, or those with a quoted cell."""
    mark = "" if _QUOTED_LINE.match(header) else f'{delimiter}""'
    return _QUOTED_LINE.sub(lambda line: line[1].replace('""', '"') if mark in line[1] else line[0], text)


def _has_row_names(top: list[str], delimiter: str) -> bool:
    """Whether rows begin with numbers that have no header, as R's `write.table` writes them.

    Unless the numbers are quoted or end in a tab, a decimal comma or a space in every row could look the same.
    """
    header, *rows = csv.reader(top, delimiter=delimiter)
    numbered = all(re.match(r'"\d+"|\d+\t', line) for line in top[1:] if line)
    return numbered and {len(row) for row in rows if row} == {len(header) + 1} and any(row[-1] for row in rows if row)


@contextmanager
def _workbook(content: bytes) -> Iterator[_Pages]:
    """The rows of each sheet, by its title. openpyxl streams .xlsx, and calamine reads the other formats."""
    try:
        parts = []
        with suppress(zipfile.BadZipFile):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        _within_limit(sum(part.file_size for part in parts))
        with warnings.catch_warnings(action="ignore"):
            if any(part.filename == "xl/workbook.xml" for part in parts):
                import openpyxl

                book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
                yield {sheet.title: partial(_xlsx_rows, sheet) for sheet in book.worksheets}
            else:
                from python_calamine import CalamineWorkbook

                other = CalamineWorkbook.from_filelike(io.BytesIO(content))
                yield {title: partial(_calamine_rows, other, title) for title in other.sheet_names}
    except _Invalid:
        raise
    except (
        Exception
    ) as error:  # a damaged workbook fails in zipfile, the XML parser or the library, each in its own way
        raise _Invalid(f"it is not a readable .xlsx, .xls or .ods workbook ({error}). {_SAVE_AS}") from None


def _xlsx_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    return map(_cell_texts, sheet.iter_rows(values_only=True))


def _calamine_rows(book: Any, title: str) -> Iterator[list[str]]:
    from python_calamine import CellError

    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    for row in sheet.to_python(skip_empty_area=False, nrows=MAX_ROWS + _HEADER_WITHIN + 1, preserve_errors=True):
        yield _cell_texts(cell.value if isinstance(cell, CellError) else cell for cell in row)


def _cell_texts(row: Iterable[object]) -> list[str]:
    cells = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in islice(row, MAX_COLUMNS))
    return ["" if cell is None else str(cell) for cell in cells]


def _table_page(pages: _Pages, likeness: Callable[[list[str]], Likeness]) -> str:
    ranks = {}
    for title, rows in pages.items():
        best = max(map(likeness, [[], *islice(rows(), _HEADER_WITHIN)]))
        ranks[title] = (best.image, best.known, best.words > 1)
    best_rank = max(ranks.values())
    tables = [title for title, rank in ranks.items() if rank == best_rank]
    if len(tables) > 1 and any(best_rank):
        raise _Invalid(f"several sheets could be the table ({some(tables)}). Keep one, or save it as CSV.")
    return tables[0]


def _plain(cell: str) -> str:
    """Undo what exporters add: ="007" keeps a spreadsheet from dropping zeros, and 7.0 is a whole number."""
    cell = cell.strip().strip(_INVISIBLE).strip()
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[:-2] if cell.endswith((".0", ",0")) and cell[:-2].isdecimal() else cell


def _collect(
    rows: Iterator[list[str]], where: str, likeness: Callable[[list[str]], Likeness], separated: bool
) -> Sheet:
    """In `separated` text, a stray separator may have moved a row's cells."""
    numbered = enumerate(_limited(rows), 1)
    top = list(islice(numbered, _HEADER_WITHIN))
    start, written = max(top, key=lambda item: likeness(item[1]), default=(0, []))
    if not any(likeness(written)):
        first = next((row for _, row in top if "".join(row).strip()), [])
        found = f"it starts with {some(repr(cell[:60]) for cell in first)}" if first else "it is empty"
        raise _Invalid(f"no row names the columns; {found}. Add a header row such as image,label,patient.")
    header = [_plain(cell) for cell in written[:MAX_COLUMNS]]
    width = max(place for place, name in enumerate(header) if name) + 1
    sheet = Sheet(where, header[:width], [], [[] for _ in range(width)])
    for number, row in chain(top[start:], numbered):
        cells = [*map(_plain, row[:width]), *[""] * (width - len(row))]
        if not any(cells) or cells == sheet.header:  # joined tables repeat their header
            continue
        if separated and len(row) != len(written) and "".join(row[width:]).strip():
            raise _Invalid(
                f"row {number} has more cells than the header. Name every column, and put quotes around values "
                "that contain the separator."
            )
        sheet.rows.append(number)
        for column, cell in zip(sheet.columns, cells, strict=True):
            column.append(sys.intern(cell))
    return sheet
