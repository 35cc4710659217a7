"""Keeping users' text text."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet_cell(text: str) -> str:
    """A CSV cell that a spreadsheet shows instead of running it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
