"""Telling a list's row numbers from its ids."""

import re
from collections import defaultdict

from fedwright.data.mentions import undated
from fedwright.data.spellings import plain

_NUMBER = re.compile(r"[(#]?(\d{1,7})(?:\.0|([.)]))?:?")
_ROWS = re.compile(r"|#|row.*|line|index|idx|unnamed.*|zeile|lfd.*|pos.?|s[/.] ?n.*|serial.*")
_COUNTER = re.compile(r"n[or]?\.?|num|number|nummer")
_PATIENTS = re.compile(r".*(pat|mrn|pid|subject).*")
_IDS = re.compile(r"(.*[\W_])?id([\W_].*)?")
_TITLE = re.compile(r"(19|20)\d\d \D+|\D+ (19|20)\d\d")
_MOST_COLUMNS = 32


def without_row_numbers(lines: list[str]) -> tuple[list[str], dict[int, str]]:
    """The lines without a column that counts them. Where it may hold ids instead, also its number in each line."""
    rows = [_cells(line) for line in lines]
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
    from_one = min(values) <= 1 and len({value for value in values if value <= 1.25 * len(values)}) >= 0.8 * len(values)
    others = [text for text in (undated(plain(text)) for text in rest.values()) if any(map(str.isalnum, text))]
    others_are_ids = all(any(map(str.isdecimal, text)) for text in others)
    ids_beside = any(_PATIENTS.fullmatch(name) or _IDS.fullmatch(name) for name in header if name != own)
    if own is not None and _ROWS.fullmatch(own) and ids_beside and (from_one or (others and others_are_ids)):
        return True
    if not from_one or (own and (_PATIENTS.fullmatch(own) or (_IDS.fullmatch(own) and not ids_beside))):
        return None
    is_counter = all(number[2] for number in numbers.values()) or (own and _COUNTER.fullmatch(own))
    if others_are_ids and (ids_beside or (others and (is_counter or (own and _ROWS.fullmatch(own))))):
        return True
    return False if others and len(values) > 1 else None


def _cells(line: str) -> list[str]:
    for mark in "\t;|,":
        if mark in line:
            cells = re.split(rf'[{mark}](?=(?:[^"]*"[^"]*")*[^"]*$)', line) if '"' in line else line.split(mark)
            first = cells[0].split(maxsplit=1)
            is_enumerated = len(first) == 2 and _NUMBER.fullmatch(first[0])
            return [cell.strip(' "') for cell in (first + cells[1:] if is_enumerated else cells)]
    if not re.match(r"\s*([(#]?\d|#|n[or]\b|row\b)", line, re.IGNORECASE):
        return [line]
    return re.split(r"\s+|(?<=\d\))", line.strip(), maxsplit=1)


def _header(rows: list[list[str]], first: int) -> list[str]:
    """The row above the first one, if it has no number."""
    above = next((row for row in reversed(rows[:first]) if "".join(row).strip()), [])
    names = [plain(cell).strip() for cell in above]
    is_header = len(names) > 1 and not any(name[:1].isdecimal() for name in names)
    return names if is_header else []
