"""The command that verifies a hospital's audit log."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedwright.cli.options import AsJson
from fedwright.common.errors import EXIT_FAILED, InputError
from fedwright.common.text import inert

if TYPE_CHECKING:
    from fedwright.privacy.audit import Head
    from fedwright.privacy.audit.verify import Activity, Verified

app = typer.Typer()


@app.command()
def audit(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="An audit.jsonl, a state folder, or - to read one in.")],
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A head that you noted, as audit:ENTRIES:DIGEST or the digest.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Verify a hospital's audit log, and show what was approved and what left."""
    logs = _verified(path, None if head is None else _noted(head))
    if as_json:
        print(json.dumps({"format": 1, "ok": all(log.ok for log in logs), "logs": [log.model_dump() for log in logs]}))
    else:
        print("\n\n".join("\n".join(map(inert, _describe(log))) for log in logs), flush=True)
    for log in logs:
        if log.problem:
            advice = "Keep this file as it is, and compare it with a backup"
            print(inert(f"error: {log.log}: {log.problem.message}. {advice}."), file=sys.stderr)
    if not all(log.ok for log in logs):
        raise typer.Exit(EXIT_FAILED)


def _noted(text: str) -> "Head | str":
    from fedwright.privacy.audit import Head

    text = text.strip().lower()
    if head := Head.find(text) or Head.find(f"audit:{text}"):
        return head
    if re.fullmatch(r"[0-9a-f]{64}", text):
        return text
    raise InputError("--head: write it as the site showed it, audit:ENTRIES:DIGEST, or give the digest's 64 characters")


def _verified(path: Path, noted: "Head | str | None") -> list["Verified"]:
    from fedwright.privacy.audit import FILE_NAME
    from fedwright.privacy.audit.verify import verify

    if str(path) == "-":
        log = verify(sys.stdin.buffer, "standard input", noted)
        if log.ok and not log.entries:  # as when the command before the pipe failed
            raise InputError("standard input holds no entry; pipe an audit.jsonl into this command")
        return [log]
    places = (FILE_NAME, f"*/{FILE_NAME}", f"datasets/*/{FILE_NAME}")
    files = sorted(file for place in places for file in path.glob(place)) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no datasets/*/{FILE_NAME}; give a hospital's state folder, or the log itself")
    if noted and len(files) > 1:
        raise InputError(f"--head is of one data set's log; give one of {', '.join(map(str, files))}")
    logs = []
    for file in files:
        with file.open("rb") as opened:
            logs.append(verify(opened, str(file), noted))
    return logs


def _describe(log: "Verified") -> Iterator[str]:
    entries = f"{log.entries:,} entr{'y' if log.entries == 1 else 'ies'}"
    if log.problem:
        yield f"{log.log}: NOT INTACT. What follows is from its first {entries} only."
    else:
        yield f"{log.log}: {entries}, each following from the one before"
        yield f"Head: {log.head}"
        if log.vouched_for is None:
            yield "Without --head, a log that was cut short or wholly rewritten looks the same."
        else:
            yield f"The noted head matches, so nothing up to entry {log.vouched_for:,} has changed."
    if log.unfinished:
        yield "The last line is unfinished, as after a kill. The next start removes it."
    for name, activity in log.experiments.items():
        yield ""
        yield f"{name}, {activity.first} to {activity.last}"
        yield from (f"  {line}" for line in _activity(activity))


def _activity(activity: "Activity") -> Iterator[str]:
    approvals = [
        ", ".join(f"{name} {fact}" for name, fact in facts.items() if fact is not None) for facts in activity.approved
    ]
    for approval in dict.fromkeys(approvals):
        starts = approvals.count(approval)
        yield f"Approved: {approval} ({starts} starts)" if starts > 1 else f"Approved: {approval}"
    if not approvals:
        yield "No approval is recorded."
    for verb, kinds in (("Sent", activity.sent), ("Received", activity.received)):
        for kind, traffic in kinds.items():
            yield f"{verb}: {kind} × {traffic.messages:,}, {traffic.bytes:,} bytes"
    yield from (f"Other: {kind} × {count:,}" for kind, count in activity.other.items())
