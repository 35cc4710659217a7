"""Telling a list's row numbers and short dates from its ids."""

import re
from collections import defaultdict

from fedwright.data.opt_out.mentions import undated
from fedwright.data.patient_ids import plain

_NUMBER = re.compile(r"[(#]?(\d{1,7})(?:\.0|([.)]))?:?")
_ROWS = re.compile(r"|#|row.*|line|index|idx|unnamed.*|zeile|lfd.*|pos.?|s[/.] ?n.*|serial.*")
_COUNTER = re.compile(r"n[or]?\.?|num|number|nummer")
_PATIENTS = re.compile(r".*(pat|mrn|pid|subject).*")
_IDS = re.compile(r"(.*[\W_])?id([\W_].*)?")
_TITLE = re.compile(r"(19|20)\d\d \D+|\D+ (19|20)\d\d")
_ENUMERATED = re.compile(r"\s*(?:[(#]?\d+[.):]?\s+\S|\(?\d+\)\S|(?:#|n[or]\.?|row)\s+\S)", re.IGNORECASE)
_DATES = re.compile(r"(.*[\W_])?(dates?|dob|born|birthdate|\w*datum)([\W_].*)?")
_SHORT_DATE = re.compile(r"\d\d?([-/.])\d\d?\1\d\d( \d\d?:[\d:]+)?")
_MOST_COLUMNS, _HEADER_WITHIN = 32, 5


def without_short_dates(lines: list[str]) -> list[str]:
    """`3/4/21` could be three patients, but not below a header that says it is a date."""
    mark = _separator(lines)
    headers = ([plain(cell) for cell in _cells(line, mark)] for line in lines[:_HEADER_WITHIN])
    places = {place for row in headers if row[1:] for place, name in enumerate(row) if _DATES.fullmatch(name)}

    def undate(line: str) -> str:
        for place, cell in enumerate(_cells(line, mark)):
            if place in places and _SHORT_DATE.fullmatch(cell):
                line = re.sub(rf"(?<![\w./-]){re.escape(cell)}(?![\w./-])", "", line, count=1)
        return line

    return [*map(undate, lines)] if places else lines


def without_row_numbers(lines: list[str]) -> tuple[list[str], dict[int, str]]:
    """The lines without a column that counts them. Where it may hold ids instead, also its number in each line."""
    mark = _separator(lines)
    rows = [_cells(line, mark) for line in lines]
    columns: defaultdict[int, dict[int, re.Match[str]]] = defaultdict(dict)
    for index, row in enumerate(rows):
        for place, cell in enumerate(row[:_MOST_COLUMNS] if len(row) > 1 else []):
            if (number := _NUMBER.fullmatch(plain(cell).strip())) and not _TITLE.fullmatch(lines[index]):
                columns[place][index] = number
    for place, numbers in sorted(columns.items()):
        rest = {index: "\t".join(rows[index][:place] + rows[index][place + 1 :]) for index in numbers}
        if (is_certain := _counts_rows(numbers, rest, _header(rows, min(numbers)), place)) is not None:
            doubtful = {} if is_certain else {index: number[1] for index, number in numbers.items()}
            return [rest.get(index, line) for index, line in enumerate(lines)], doubtful
    return lines, {}


def _counts_rows(numbers: dict[int, re.Match[str]], rest: dict[int, str], header: list[str], place: int) -> bool | None:
    """True if the column counts rows, False if it may, and None if it holds ids."""
    own = header[place] if place < len(header) else None
    values = [int(number[1]) for number in numbers.values()]
    is_named = bool(own and (_ROWS.fullmatch(own) or _COUNTER.fullmatch(own)))
    first = 3 if is_named else 1  # rows may have been deleted
    low = {value for value in values if value < first + 1.25 * len(values)}
    from_one = min(values) <= first and len(low) >= 0.8 * len(values)
    others = [text for text in (undated(plain(text)) for text in rest.values()) if any(map(str.isalnum, text))]
    others_are_ids = all(any(map(str.isdecimal, text)) for text in others)
    ids_beside = any(_PATIENTS.fullmatch(name) or _IDS.fullmatch(name) for name in header if name != own)
    if own is not None and _ROWS.fullmatch(own) and ids_beside and (from_one or (others and others_are_ids)):
        return True
    if not from_one or (own and (_PATIENTS.fullmatch(own) or (_IDS.fullmatch(own) and not ids_beside))):
        return None
    is_counter = is_named or all(number[2] for number in numbers.values())
    if others_are_ids and (ids_beside or (others and is_counter)):
        return True
    return False if others and len(values) > 1 else None


def _separator(lines: list[str]) -> str:
    return max("\t;|,", key=lambda mark: sum(mark in line for line in lines))


def _cells(line: str, mark: str) -> list[str]:
    cells = re.findall(rf'((?:"[^"]*"|[^{mark}])*)[{mark}]', line + mark)
    if _ENUMERATED.match(cells[0]):
        cells[:1] = re.split(r"\s+|(?<=\d\))", cells[0].strip(), maxsplit=1)
    return [cell.strip(' "') for cell in cells]


def _header(rows: list[list[str]], first: int) -> list[str]:
    """The last row above the numbers that names a column of ids or of row numbers."""
    for row in reversed(rows[max(0, first - _HEADER_WITHIN) : first]):
        names = [plain(cell).strip() for cell in row]
        is_named = any(each.fullmatch(name) for name in names if name for each in (_ROWS, _COUNTER, _PATIENTS, _IDS))
        if is_named and len(names) > 1 and not any(name[:1].isdecimal() for name in names):
            return names
    return []
