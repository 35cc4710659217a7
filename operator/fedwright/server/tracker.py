"""The server's progress, for its launcher to read."""

import time

from fedwright.api.progress import Progress


class Tracker:
    def __init__(self) -> None:
        self.progress = Progress()
        self._first: tuple[float, int] | None = None
        self._rounds_done = 0

    def update(self, **fields: object) -> None:
        self.progress = self.progress.model_copy(update=fields)

    def begin_run(self, number: int, title: str) -> None:
        self.update(run=number, title=title, round=0, latest=None, best=None)

    def count_round(self) -> None:
        """Estimate the time left from this server's pace. The first round, which warms up, is not counted."""
        self._rounds_done += 1
        started, before = self._first = self._first or (time.monotonic(), self._rounds_done)
        if self._rounds_done > before:
            now = self.progress
            left = now.rounds - now.round + (now.runs - now.run) * now.rounds
            self.update(seconds_left=round(left * (time.monotonic() - started) / (self._rounds_done - before)))
