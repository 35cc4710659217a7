"""An opt-out list. Whoever it could mean is on it: to leave out one patient too many harms nobody."""

import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.text import some
from fedwright.data.discovery.folders import is_document, is_junk, require_inside
from fedwright.data.opt_out.mentions import Ids
from fedwright.data.opt_out.row_numbers import without_row_numbers, without_short_dates
from fedwright.data.patient_ids import plain
from fedwright.data.tables.files import ROUNDED, ROUNDED_ID, read_pages

_ERROR_CELL = re.compile(r"#(N/A|(REF|VALUE|NUM|NULL|DIV/0)!|NAME\?)")
_HEADING = re.compile(r"\W*#.*|.*(pat|mrn|subject|opt|withdr|widerspr|\b(p?ids?|name|none|nobody|images?|files?)\b).*")
_LIST_NAME = re.compile(
    r".*(opt(ed|ing)?[\W_]*out|withdraw|objection|no[nt]?[\W_]*consent|do[\W_]*not[\W_]*use|widerspr|widerruf"
    r"|exclu(de|sion)|refus(ed|al)|revo[kc]|dissent|declined|b(la|lo)ck[\W_]*list).*"
)


@dataclass(frozen=True)
class Listed:
    """What a list says of some ids."""

    ids: set[str]
    strange: list[str]
    """The lines that hold nothing of the form of those ids."""
    other_form: bool
    """Whether the list as a whole seems to use other ids."""


@dataclass(frozen=True)
class OptOutList:
    where: str
    lines: list[str]
    doubtful: dict[int, str]
    """By line, a number that was taken out of it because it may count the lines."""

    def names(self, ids: Collection[str]) -> set[str]:
        """Every cell and every word counts, since a header cannot be trusted to say which column holds the ids."""
        known = Ids(ids)
        return {name for line in self.lines for name in known.in_line(line).ids} if ids else set()

    def among(self, ids: Collection[str]) -> Listed:
        """The same for all of a site's ids, which also show whether the list is fit for them."""
        known = Ids(ids)
        found = [known.in_line(line) for line in self.lines]
        listed = {name for each in found for name in each.ids}
        may_be_ids = any(known.has_form("", len(each)) or not found[line].alike for line, each in self.doubtful.items())
        if may_be_ids and {name for number in self.doubtful.values() for name in known.in_line(number).ids} - listed:
            raise SiteError(
                SiteCode.OPT_OUT_INVALID,
                f"{self.where}: a column holds {some(self.doubtful.values(), 3)}, which could be row numbers or "
                "patients. Delete the column if it counts rows, or else give it the header 'patient'.",
            )
        seen = {form for each in found if each.ids for form in each.forms}
        alike = [each.alike or not seen.isdisjoint(each.forms) for each in found]
        strange = [
            (line, each.forms)
            for line, each, fits in zip(self.lines, found, alike, strict=True)
            if not fits and any(map(str.isalnum, line)) and (each.forms or not _HEADING.fullmatch(plain(line)))
        ]
        commonest = max(Counter(form for _, forms in strange for form in forms).values(), default=0)
        other_form = commonest > sum(alike) if any(alike) else bool(strange)
        return Listed(listed, [line for line, _ in strange], other_form)


def read_opt_outs(path: Path, boundary: Path, where: str) -> OptOutList:
    try:
        require_inside(path, boundary, where)
        pages = read_pages(path, where)
    except SiteError as error:
        raise SiteError(SiteCode.OPT_OUT_INVALID, str(error)) from None
    lines, doubtful = list[str](), dict[int, str]()
    for page in pages:
        width = max(map(len, page), default=0)
        rows = (row + [""] * (width - len(row)) for row in page if "".join(row).strip())
        rest, numbers = without_row_numbers(without_short_dates(["\t".join(row) for row in rows]))
        doubtful |= {len(lines) + index: number for index, number in numbers.items()}
        lines += rest
    if rounded := next((found[0] for line in lines if (found := _rounded(line))), None):
        problem = f"{rounded!r} is {ROUNDED_ID}"
    elif lost := next((found[0] for line in lines if (found := _ERROR_CELL.search(line))), None):
        problem = f"a spreadsheet has written {lost} where an id may have been. Restore or clear that cell."
    elif not any(character.isalnum() for line in lines for character in line):
        problem = "it is empty, as after a failed export. If nobody has opted out, give it the one line 'patient'."
    else:
        return OptOutList(where, lines, doubtful)
    raise SiteError(SiteCode.OPT_OUT_INVALID, f"{where}: {problem}")


def find_lists(root: Path) -> list[str]:
    """The files in a data folder, at any depth, that are named like an opt-out list."""
    lists = []
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not is_junk(name))
        named = (name for name in sorted(files) if is_document(name) and _LIST_NAME.fullmatch(name.casefold()))
        lists += [Path(parent, name).relative_to(root).as_posix() for name in named if not is_junk(name)]
    return lists


def _rounded(line: str) -> re.Match[str] | None:
    return re.search(rf"(?<![\w.]){ROUNDED.pattern}(?!\w)", line)
