"""A cluster experiment's status on standard error: a live table on a terminal, and elsewhere a line per change."""

from types import TracebackType
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from fedwright.api.resources.status import ExperimentStatus, SiteStatus
from fedwright.cli.progress import console, duration, figure

_COLOURS = dict.fromkeys(("Connected", "Finished"), "green") | dict.fromkeys(("Blocked", "Failed", "Denied"), "red")


def plain(text: str) -> str:
    """Status quotes other programs and other clusters, whose control characters must not reach a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _headline(status: ExperimentStatus) -> str:
    parts: list[str] = [status.phase]
    if status.runs > 1:
        parts.append(f"run {status.run} of {status.runs}" + (f" ({status.title})" if status.title else ""))
    if status.rounds:
        parts.append(f"round {status.round} of {status.rounds}")
    if status.best:
        parts.append(f"best validation {figure(status.best)} in round {status.best.round}")
    if status.seconds_left:
        parts.append(f"about {duration(status.seconds_left)} left")
    return plain(", ".join(parts))


def _own_problem(status: ExperimentStatus) -> str:
    """What no site's line says already. A failure is left to the last line."""
    is_a_sites = any(site.message and site.message in (status.message or "") for site in status.sites)
    return "" if is_a_sites or status.phase == "Failed" else plain(status.message or "")


def _site_line(site: SiteStatus) -> str:
    node, note = f" on {site.node}" if site.node else "", f". {site.message}" if site.message else ""
    return plain(f"  {site.name}: {site.state}{node}{note}")


def _table(status: ExperimentStatus) -> Table:
    table = Table("SITE", "STATE", "NODE", "NOTE", box=None, pad_edge=False)
    for site in status.sites:
        state = Text(site.state, _COLOURS.get(site.state, "yellow"))
        table.add_row(Text(site.name), state, Text(plain(site.node or "")), Text(plain(site.message or "")))
    return table


class Board:
    def __init__(self, name: str) -> None:
        self._name, self._console = name, console()
        self._console.soft_wrap = not self._console.is_interactive  # which would cut a live table's long lines off
        self._live = Live(console=self._console, auto_refresh=False) if self._console.is_interactive else None
        self._lines: dict[object, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._live:
            self._live.stop()

    def say(self, line: str) -> None:
        self._console.print(plain(line))

    def show(self, status: ExperimentStatus) -> None:
        headline, problem = f"{self._name}: {_headline(status)}", _own_problem(status)
        lines: dict[object, str] = {("warning", each): f"warning: {each}" for each in status.warnings}
        if self._live:
            done = max(0, status.run - 1) * status.rounds + status.round
            bar = ProgressBar(1, 1 if status.phase == "Succeeded" else done / (status.runs * status.rounds + 1), 60)
            self._live.start()
            self._live.update(
                Group(Text(headline, "bold"), Padding(bar, 0), Text(problem), _table(status)), refresh=True
            )
        else:
            lines |= {"headline": headline, "problem": problem}
            lines |= {("site", site.name): _site_line(site) for site in status.sites}
        for key, line in lines.items():
            if line and self._lines.get(key) != line:
                self.say(line)
        self._lines = lines
