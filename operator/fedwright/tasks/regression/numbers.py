"""A column of numbers as people type them."""

import re

from fedwright.data.tables.columns import Table, has_value

_PLAIN = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_LARGEST = 1e15
"""Its square still fits a float32."""


def read_numbers(table: Table, role: str) -> list[float | None]:
    """None for a blank cell. `1,250` is read as the column's other cells use the comma, if they show that."""
    cells = table.column(role)
    texts = {cell: cell.replace("−", "-") for cell in cells if has_value(cell)}
    plain = {text for text in texts.values() if _PLAIN.fullmatch(text)}
    grouped = {text: match["mark"] for text in texts.values() if (match := _GROUPED.fullmatch(text))}
    decimal_marks = {mark for text in plain - grouped.keys() for mark in ".," if mark in text}
    thousands_marks = {grouped[text] for text in grouped.keys() - plain}

    def number(cell: str) -> float:
        text = texts[cell]
        mark = grouped.get(text)
        if mark and text in plain and (mark in decimal_marks) == (mark in thousands_marks):
            problem = (
                "which could have a decimal or a thousands separator. Write the column without thousands separators, "
                "or give one of its numbers a fourth decimal."
            )
        elif mark or text in plain:
            if mark in thousands_marks:
                text = text.replace(mark, "")
            if abs(value := float(text.replace(",", "."))) < _LARGEST:
                return value + 0.0  # without a negative zero
            problem = f"which is beyond {_LARGEST:g}. Correct it, or use a larger unit."
        else:
            problem = "not a number. Write it without a unit, such as 62.5, or leave it empty to leave the row out."
        raise table.sheet.error(f"{table.name(role)} is {cell[:60]!r}, {problem}", cells.index(cell))

    numbers = {cell: number(cell) for cell in texts}
    return [numbers.get(cell) for cell in cells]
