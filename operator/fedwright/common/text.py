"""Keeping users' text text, showing the names of files, and joining clauses."""

from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet_cell(text: str) -> str:
    """A CSV cell that a spreadsheet shows instead of running it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def inert(line: str) -> str:
    """Text that can neither steer a terminal nor start a line of its own."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def printable(text: str) -> str:
    r"""Valid Unicode, also from a name that is not UTF-8: its odd bytes are spelt like `\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def sentences(clauses: Sequence[str], most: int) -> str:
    """Each of the first `most` clauses as a sentence, and how many more there are."""
    more = [f"and {len(clauses) - most} more"] if len(clauses) > most else []
    return " ".join(f"{clause[:1].upper()}{clause[1:]}." for clause in [*clauses[:most], *more])


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")
