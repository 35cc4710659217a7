"""The server's progress, for its launcher to read."""

import time

from fedwright.api.progress import Progress


class Tracker:
    def __init__(self) -> None:
        self.progress = Progress()
        self._first: tuple[float, int] | None = None
        self._last = 0.0
        self.rounds_done = 0
        self.round_seconds: float | None = None
        self.advanced_at = time.time()

    def update(self, **fields: object) -> None:
        if any(name in fields and fields[name] != getattr(self.progress, name) for name in ("phase", "run", "round")):
            self.advanced_at = time.time()
        self.progress = self.progress.model_copy(update=fields)

    def begin_run(self, number: int, title: str) -> None:
        self.update(run=number, title=title, round=0, latest=None, best=None)

    def count_round(self) -> None:
        """Estimate the time left from this server's pace. The first round, which warms up, is not counted."""
        self.rounds_done += 1
        previous, self._last = self._last, time.monotonic()
        started, before = self._first = self._first or (self._last, self.rounds_done)
        if self.rounds_done > before:
            self.round_seconds = self._last - previous
            now = self.progress
            left = now.rounds - now.round + (now.runs - now.run) * now.rounds
            self.update(seconds_left=round(left * (self._last - started) / (self.rounds_done - before)))
