"""An opt-out list. Whoever it could mean is on it: to leave out one patient too many harms nobody."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fedwright.data.folders import require_inside
from fedwright.data.sheet import ROUNDED, read_cells
from fedwright.errors import SiteCode, SiteError

_EXCEL_DIGITS = 15
_SEPARATORS = (re.compile(r'"'), re.compile(r"[;\t|]"), re.compile(r'[,;\t|"]'), re.compile(r'[,;|"#()=\s]|(?<=\D):'))
_WHOLE = re.compile(r"(\d+)[.,]0+")
_GROUPED = re.compile(r"\d{1,3}([.,]\d{3})+")
_SEVERAL = re.compile(r"(?=.*[,;\t|])[\W\d]+")
"""Numbers side by side, which must not be read as one."""
_PREFIXED = re.compile(r"[^\W\d]+(\d+)")
_ABSOLUTE = re.compile(r"([A-Za-z]:)?[/\\].*[/\\](.+)")
_ERROR_CELL = re.compile(r"#(N/A|(REF|VALUE|NUM|NULL|DIV/0)!|NAME\?)")
_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_PUNCTUATION = re.compile(r"[\W_]+")


@dataclass(frozen=True)
class Roster:
    ids: frozenset[str]
    numbers: frozenset[str]
    """Of the ids that are letters and then digits, the digits."""

    def names(self, patient: str) -> bool:
        """Whether the list has this id, also if one of the two has lost its prefix, as `MRN4711` and `4711`."""
        key = _key(patient)
        spellings = {key, _number(key) or key}
        if key.isdecimal():
            spellings.add(key[:_EXCEL_DIGITS].ljust(len(key), "0"))
        return key in self.numbers or not self.ids.isdisjoint(spellings)

    def names_file(self, name: str) -> bool:
        """For an image that is its own patient: by its path, its name, a folder, or a long number in them."""
        *folders, last = name.split("/")
        numbers = [word for word in _PUNCTUATION.split(name) if len(word) > 3 and any(map(str.isdecimal, word))]
        stems = [each.rpartition(".")[0] for each in (name, last)]
        return any(map(self.names, [name, last, *stems, *folders[1:], *numbers]))


def read_roster(path: Path, boundary: Path, where: str) -> Roster:
    """Every cell and every word counts, since a header cannot be trusted to say which column holds the ids."""
    try:
        require_inside(path, boundary, where)
        cells = read_cells(path, where)
    except SiteError as error:
        raise SiteError(SiteCode.OPT_OUT_INVALID, str(error)) from None
    texts = {text for cell in cells for text in _readings(cell)}
    ids = frozenset(filter(None, map(_key, texts)))
    if rounded := min(filter(ROUNDED.fullmatch, texts), default=None):
        problem = f"{rounded!r} is an id that a spreadsheet has rounded. Format the column as text and restore it."
    elif lost := min((found[0] for cell in cells if (found := _ERROR_CELL.search(cell))), default=None):
        problem = f"a spreadsheet has written {lost} where an id may have been. Restore or clear that cell."
    elif not ids:
        problem = "it is empty, as after a failed export. If nobody has opted out, give it the one line 'patient'."
    else:
        words = (_key(text) for text in texts if not _SEPARATORS[-1].search(text))
        return Roster(ids, frozenset(filter(None, map(_number, words))))
    raise SiteError(SiteCode.OPT_OUT_INVALID, f"{where}: {problem}")


def _readings(cell: str) -> Iterator[str]:
    cell = unicodedata.normalize("NFKC", cell)
    for text in {cell, *(part for separator in _SEPARATORS for part in separator.split(cell))}:
        text = text.strip().strip(",;|")
        if shorter := _WHOLE.fullmatch(text) or _ABSOLUTE.fullmatch(text):
            yield shorter.groups()[-1]
        if _GROUPED.fullmatch(text) or not (_WHOLE.fullmatch(text) or _SEVERAL.fullmatch(text)):
            yield text


def _key(text: str) -> str:
    """Without case, spaces, punctuation and leading zeros."""
    return _ZEROS.sub("", _PUNCTUATION.sub("", unicodedata.normalize("NFKC", text).casefold()))


def _number(key: str) -> str | None:
    return prefixed[1] if (prefixed := _PREFIXED.fullmatch(key)) else None
