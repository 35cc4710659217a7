"""An experiment's progress on standard error: a live bar on a terminal, and a line per round anywhere."""

from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from fedwright.api.messages.progress import Figure, Progress
from fedwright.api.resources.promotion import METRICS
from fedwright.api.resources.status import Best


def console() -> Console:
    """Prints text as it is: paths and class names are never markup."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def figure(value: Figure | Best) -> str:
    title = METRICS[value.metric].title if value.metric in METRICS else value.metric
    return f"{title} {value.value:.3f}"


def duration(seconds: int) -> str:
    if seconds < 90:
        return f"{seconds} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class LiveProgress:
    def __init__(self) -> None:
        self._console = console()
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        self._bar = Bar(
            *columns, console=self._console, transient=True, refresh_per_second=5, disable=not self._console.is_terminal
        )
        self._task = self._bar.add_task("", total=None)
        self._said: set[object] = set()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._bar.live.stop()

    def show(self, progress: Progress) -> None:
        for warning in progress.warnings:
            self._say(warning, f"warning: {warning}")
        left = "" if progress.seconds_left is None else f", about {duration(progress.seconds_left)} left"
        run = f"Run {progress.run} of {progress.runs} ({progress.title}), round" if progress.runs > 1 else "Round"
        where = f"{run} {progress.round} of {progress.rounds}"
        if progress.phase == "Waiting":
            self._say("Waiting", "Loading the sites' images and the model")
        elif progress.phase != "Succeeded" and progress.round:
            score = f": validation {figure(progress.latest)}" if progress.latest else ""
            self._say((progress.title, progress.run, progress.round), f"{where}{score}{left}")
        done = max(0, progress.run - 1) * progress.rounds + progress.round
        text = where + left if progress.phase == "Training" else progress.phase
        self._bar.update(self._task, description=text, completed=done, total=progress.runs * progress.rounds + 1)

    def _say(self, key: object, line: str) -> None:
        if key not in self._said:
            self._said.add(key)
            self._console.print(line)
