"""Checking an audit log, and adding up what it says of each experiment."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, Literal

from pydantic import BaseModel, computed_field

from fedwright.privacy.audit.log import EMPTY, MAX_LINE, Entry, Fact, Head

Fault = Literal["changed", "removed", "reordered", "truncated", "rewritten"]


class Problem(BaseModel):
    fault: Fault
    entry: int | None
    """The first that is affected, if that can be told."""
    message: str


class Traffic(BaseModel):
    messages: int = 0
    bytes: int = 0


class Activity(BaseModel):
    """One experiment's entries."""

    first: str
    last: str
    approved: list[dict[str, Fact]] = []
    """One for each start."""
    sent: dict[str, Traffic] = {}
    """By the kind of message."""
    received: dict[str, Traffic] = {}
    other: dict[str, int] = {}
    """How many entries of each further kind there are."""


class Verified(BaseModel):
    log: str
    entries: int = 0
    """Those before the first problem. Only they are in `head` and `experiments`."""
    head: str = str(EMPTY)
    vouched_for: int | None = None
    """How many entries the noted head covers, if this log has that head."""
    unfinished: bool = False
    """Whether half a line follows, as a kill leaves it. Nothing was sent for it."""
    problem: Problem | None = None
    experiments: dict[str, Activity] = {}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return self.problem is None


def verify(file: BinaryIO, name: str, noted: Head | str | None = None) -> Verified:
    """`noted` is a head, or its digest alone, that the log must have had."""
    found, head = Verified(log=name), EMPTY
    lines = _lines(file)
    for line in lines:
        entry = Entry.parse(line)
        if entry is None and not line.endswith(b"\n") and _is_start(line, head):
            found.unfinished = True
            break
        if entry is None or (entry.entry, entry.previous) != (head.entries + 1, head.digest):
            found.problem = _diagnose(entry, head, lines)
            break
        head = entry.head
        _add(found.experiments, entry)
        if noted in (head, head.digest):
            found.vouched_for = head.entries
    found.entries, found.head = head.entries, str(head)
    if noted and not found.problem and found.vouched_for is None:
        found.problem = _without_head(noted, head)
    return found


def _lines(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.readline(MAX_LINE + 2), b"")


def _is_start(line: bytes, head: Head) -> bool:
    """Whether this can be the next entry cut short. A power cut may leave zeros in its place."""
    start, text = f'{{"format":1,"entry":{head.entries + 1},'.encode(), line.rstrip(b"\0")
    return len(line) < MAX_LINE and text[: len(start)] == start[: len(text)] and not text.endswith(b'"}')


def _diagnose(entry: Entry | None, head: Head, rest: Iterator[bytes]) -> Problem:
    due = head.entries + 1
    if entry is None:
        message = f"line {due} was changed or put in: it is no entry of format 1 with its own digest"
        return Problem(fault="changed", entry=due, message=message)
    if entry.entry == due:
        message = f"entry {max(1, due - 1)} or one near it was replaced: entry {due} does not follow what is before it"
        return Problem(fault="changed", entry=max(1, due - 1), message=message)
    later = chain([entry], filter(None, map(Entry.parse, rest)))
    if entry.entry < due or any(each.entry == due for each in later):
        message = f"entries were reordered or repeated: line {due} holds entry {entry.entry}"
        return Problem(fault="reordered", entry=due, message=message)
    return Problem(fault="removed", entry=due, message=f"entry {due} was removed: line {due} holds entry {entry.entry}")


def _without_head(noted: Head | str, head: Head) -> Problem:
    if isinstance(noted, Head) and noted.entries > head.entries:
        message = f"it was cut short: it ends at entry {head.entries}, and the noted head is of entry {noted.entries}"
        return Problem(fault="truncated", entry=head.entries + 1, message=message)
    how = f"rewritten at or before entry {noted.entries}" if isinstance(noted, Head) else "cut short or rewritten"
    message = f"it never had the noted head: it was {how}, or the head is another log's"
    return Problem(fault="rewritten", entry=None, message=message)


def _add(experiments: dict[str, Activity], entry: Entry) -> None:
    if entry.experiment not in experiments:
        experiments[entry.experiment] = Activity(first=entry.time, last=entry.time)
    activity = experiments[entry.experiment]
    activity.last = entry.time
    if entry.kind == "approved":
        activity.approved.append(entry.facts)
    elif entry.kind in ("sent", "received"):
        traffic = getattr(activity, entry.kind).setdefault(str(entry.facts.get("message")), Traffic())
        traffic.messages += 1
        traffic.bytes += size if isinstance(size := entry.facts.get("bytes"), int) else 0
    else:
        activity.other[entry.kind] = activity.other.get(entry.kind, 0) + 1
