"""Finding the ids that a line of free text could mean."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fedwright.data.patient_ids import FILE, ID_PREFIXES, keys, plain

_EXCEL_DIGITS, _LONGEST_RANGE, _MOST_WORDS, _FEW = 15, 100, 12, 4
_DAY, _YEAR = r"[0-3]?\d", r"(?:19|20)\d\d"
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"(?<![\w.])(?:{_YEAR}([-/.])[01]?\d\1{_DAY}|{_DAY}([-/.]){_DAY}\2{_YEAR}|[0-3]\d\.[01]\d\.\d\d"
    rf"|{_DAY}\.?[- ]{_MONTH}[- ]{_YEAR}|{_MONTH} {_DAY},? {_YEAR})(?:[ t]\d\d?:\d\d[\d:.+z]*)?(?!\d)"
)
_GROUPED = re.compile(r"(?<![\d.])[1-9]\d{0,2}([.'])\d{3}(?:\1\d{3})*(?!\d|\.\d)")
_COMMA_GROUPED = re.compile(r"(?<!\d)[1-9]\d{0,2}(?:,\d{3})+(?!\d)")
_DECIMAL_ZERO = re.compile(r"(?<=\d)\.0+(?![\d.])")
_RANGE = re.compile(r"(?<![\w-])([a-z]*)(\d{1,18}) ?(-|/|\.\.+|to|through|thru|bis) ?\1?(\d{1,18})(?![\w-])")
_CELLS = (re.compile(r'[;\t|"]'), re.compile(r'[,;\t|"]'), re.compile(r'[,;|"\s]'))
_LETTER = r"[^\x00-\x60\x7b-\x7f]"
_WORD = re.compile(rf"(?:\d|{_LETTER})+")
_NUMBER = re.compile(rf"(?:({_LETTER}+)([-_ ]?))?(\d+)")
_PLAIN_WORD = re.compile(rf"{_LETTER}*\d+{_LETTER}{{0,2}}")
_HASH = re.compile(r"(?![a-f]{0,3}\d+[a-f]?$)(?=.*\d)[0-9a-f]{6,}")


class _Number(NamedTuple):
    prefix: str
    digits: str
    spaced: bool
    """Whether a space follows the prefix, which may then be any word."""

    @property
    def value(self) -> str:
        return self.digits.lstrip("0") or "0"

    @property
    def is_year(self) -> bool:
        return not (self.prefix and not self.spaced) and re.fullmatch(_YEAR, self.digits) is not None


class _Holder(NamedTuple):
    id: str
    prefix: str
    place: int | None
    """Which of the id's numbers this is, if it has several."""


@dataclass
class Mention:
    """What one line says."""

    ids: set[str] = field(default_factory=set)
    forms: set[tuple[str, int]] = field(default_factory=set)
    """The prefix and length of each number in it that is no date."""
    alike: bool = False
    """Whether it holds something of the form of the ids, even if that is none of them."""


def undated(text: str) -> str:
    return _DATE.sub(";", text)


class Ids:
    """A site's ids, to be looked up by any spelling or part."""

    def __init__(self, ids: Collection[str]) -> None:
        self._by_key: defaultdict[str, set[str]] = defaultdict(set)
        self._by_number: defaultdict[str, list[_Holder]] = defaultdict(list)
        self._shapes: set[str] = set()
        """Of the ids with several numbers, such as 2019-0042."""
        self._forms: set[tuple[str, int]] = set()
        self._lengths: set[int] = set()
        self._words, self._are_names, self._crowd = 1, False, max(_FEW, len(ids) // 2)
        for name in ids:
            self._add(name)
        self._prefixes = {prefix for prefix, _ in self._forms}
        for prefix in self._prefixes:  # ids that count up will soon be longer
            lengths = {length for other, length in self._forms if other == prefix}
            if len(lengths) > 1 or max(lengths) < 3:
                self._forms.add((prefix, max(lengths) + 1))

    def _add(self, name: str) -> None:
        texts = [plain(name)]
        if name.startswith(FILE):
            path = texts[0].removeprefix(FILE)
            *folders, last = path.split("/")
            texts = [last.rpartition(".")[0] or last, *folders[1:]]
            for key in (key for text in (path, last, path.rpartition(".")[0]) for key in keys(text)):
                self._by_key[key].add(name)
        for text in texts:
            apart, together = keys(text)
            rounded = together[:_EXCEL_DIGITS].ljust(len(together), "0") if together.isdecimal() else apart
            for key in (apart, together, rounded):
                self._by_key[key].add(name)
            self._words = max(self._words, len(_WORD.findall(text)))
            numbers, runs = _numbers(text), len(re.findall(r"\d+", text))
            if runs > 1 or (runs and not numbers):
                self._shapes.add(_shape(text))
                self._lengths.add(len("".join(_WORD.findall(text))))
            self._are_names |= not runs
            for place, number in enumerate(numbers):
                is_suffix = len(number.digits) < 3 and any(len(each.digits) > 2 for each in numbers[:place])
                if runs == 1 or not (number.is_year or (is_suffix and not numbers[0].is_year)):
                    self._by_number[number.value].append(_Holder(name, number.prefix, place if runs > 1 else None))
                    self._forms |= {(number.prefix, len(number.digits)), (number.prefix, len(number.value))}

    def in_line(self, line: str) -> Mention:
        line, found = plain(line), Mention()
        dates, line = [date[0] for date in _DATE.finditer(line)], undated(line)  # an id may look like a date
        for cell in {*dates, *(cell for separator in _CELLS for cell in separator.split(line))}:
            if "," not in cell or re.search(_LETTER, cell):  # numbers side by side are not one
                found.ids |= self._spelled(_DECIMAL_ZERO.sub("", cell))
        line = _DECIMAL_ZERO.sub("", _GROUPED.sub(lambda match: match[0].replace(match[1], ""), line))
        for cell in {*_CELLS[1].split(line), *(each.replace(",", "") for each in _COMMA_GROUPED.findall(line))}:
            self._read_cell(cell.strip(), found)
        found.alike |= bool(found.ids)
        return found

    def has_form(self, prefix: str, length: int) -> bool:
        return (prefix, length) in self._forms

    def _spelled(self, text: str) -> set[str]:
        return {name for key in keys(text) if key for name in self._by_key.get(key, ())}

    def _read_cell(self, cell: str, found: Mention) -> None:
        if re.search(r"[a-z].*[/\\]", cell) and (files := self._spelled(cell)):  # a path says which of its namesakes
            found.ids |= files
            return
        words, whole = [*_WORD.finditer(cell)], list[tuple[int, int]]()
        for index, first in enumerate(words):
            for last in words[index : index + min(self._words + 3, _MOST_WORDS)]:
                span = cell[first.start() : last.end()]
                found.ids |= self._spelled(span)
                if self._shapes and _shape(span) in self._shapes and any(map(str.isdecimal, span)):
                    whole.append((first.start(), last.end()))
        rest = cell
        for start, end in whole:
            rest = rest[:start] + ";" * (end - start) + rest[end:]
            for number in _numbers(cell[start:end]):
                found.ids |= self._numbered(number, within_id=True)
        for number in (*_numbers(rest), *_ranges(rest)):
            found.ids |= self._numbered(number, within_id=False)
            if not number.is_year:
                found.forms.add(("" if number.spaced else number.prefix, len(number.digits)))
                found.alike |= self._is_alike(number)
        found.forms |= {("hash", len(word[0])) for word in words if _HASH.fullmatch(word[0])}
        found.alike |= bool(whole) or (self._are_names and bool(words) and not found.forms)
        found.alike |= any(len(word[0]) in self._lengths and not word[0].isalpha() for word in words)

    def _numbered(self, number: _Number, *, within_id: bool) -> set[str]:
        """Whoever has this number. The parts of one whole id, such as its clinic, do not name the other ids."""
        holders = self._by_number.get(number.value, [])
        if len(holders) > self._crowd:  # most ids have it
            return set()
        is_personal = len(number.value) > 3 and len(holders) <= _FEW
        return {
            each.id
            for each in holders
            if number.spaced or not self._differ(number.prefix, each.prefix)
            if each.place is None or not within_id or (is_personal and each.place == 0)
        }

    def _differ(self, listed: str, own: str) -> bool:
        """`A12` is not `B12`, but `MRN12` and `Doe-12` may be."""
        if not listed or not own or listed == own:
            return False
        return listed in self._prefixes or (len(listed) == len(own) and ID_PREFIXES.isdisjoint((listed, own)))

    def _is_alike(self, number: _Number) -> bool:
        if self.has_form(number.prefix, len(number.digits)):
            return True
        is_bare = number.spaced or not number.prefix or number.prefix in ID_PREFIXES
        return is_bare and (self.has_form("", len(number.digits)) or len(number.value) in self._long_values)

    @cached_property
    def _long_values(self) -> set[int]:
        """The lengths of numbers that are recognisable without their prefix."""
        return {len(value) for value in self._by_number if len(value) > 3}


def _numbers(text: str) -> list[_Number]:
    """Without the digits that are scattered through a hash or a random code."""

    def cleared(word: re.Match[str]) -> str:
        if _HASH.fullmatch(word[0]):
            return ";"
        if _PLAIN_WORD.fullmatch(word[0]) or re.fullmatch(rf"\d+{_LETTER}+", word[0]):
            return word[0]
        return re.sub(r"(?<!\d)\d\d?(?!\d)", ";", word[0])

    return [_Number(prefix, digits, gap == " ") for prefix, gap, digits in _NUMBER.findall(_WORD.sub(cleared, text))]


def _ranges(text: str) -> Iterator[_Number]:
    """The numbers between a range's ends, and a second number that is shortened, as in `4710-12` and `4710/12`."""
    for prefix, first, mark, last in _RANGE.findall(text):
        is_short = 1 < len(last) < len(first)
        start, end = int(first), int(first[: -len(last)] + last if is_short else last)
        if 0 < end - start <= _LONGEST_RANGE:
            values = [*range(start + 1, end if mark != "/" else 0), *([end] if is_short else [])]
            yield from (_Number(prefix, str(value), False) for value in values)


def _shape(text: str) -> str:
    return re.sub(r"[^x ]", "-", _WORD.sub(lambda word: "x" * len(word[0]), text))
