"""The server's progress, for its launcher and for Prometheus. It holds nothing about a patient."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from prometheus_client import REGISTRY, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fedwright.api.messages.progress import Phase, Progress
from fedwright.common.metrics import gauge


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


class ServerMetrics(Collector):
    """Prometheus adds the labels `namespace` and `experiment`, from the pod's own."""

    def __init__(self, tracker: Tracker, sites: Sequence[str], connected: Callable[[], list[str]]) -> None:
        self._tracker, self._sites, self._connected = tracker, sites, connected

    def collect(self) -> Iterator[Metric]:
        tracker, now, connected = self._tracker, self._tracker.progress, self._connected()
        phases = [((phase,), phase == now.phase) for phase in get_args(Phase)]
        yield gauge("server_phase", "1 for the phase that it is in.", ("phase",), phases)
        sites = [((site,), site in connected) for site in self._sites]
        yield gauge("server_site_connected", "1 while a site has a stream.", ("site",), sites)
        for name, figure in (("latest", now.latest), ("best", now.best)):
            values = [((figure.metric,), figure.value)] if figure else []
            yield gauge(f"server_validation_{name}", f"The run's {name} pooled validation figure.", ("metric",), values)
        for name, meaning, value in (
            ("round", "The run's finished rounds.", now.round),
            ("round_limit", "The most rounds that the run will train.", now.rounds),
            ("run", "The run under way, from 1.", now.run),
            ("runs", "How many runs there are.", now.runs),
            ("warnings", "What it has noticed and carried on from.", len(now.warnings)),
            ("remaining_seconds", "The estimated time left.", now.seconds_left),
            ("round_seconds", "How long the last round took.", tracker.round_seconds),
            ("progress_timestamp_seconds", "When the phase, the run or the round last changed.", tracker.advanced_at),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"fedwright_server_{name}", meaning, value)
        yield CounterMetricFamily("fedwright_server_rounds", "Rounds since this process started.", tracker.rounds_done)


def serve(port: int, metrics: ServerMetrics) -> None:
    REGISTRY.register(metrics)
    start_http_server(port, "::" if socket.has_dualstack_ipv6() else "0.0.0.0")
