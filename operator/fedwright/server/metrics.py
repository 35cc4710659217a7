"""The server's progress as Prometheus metrics. They hold what status holds, and so nothing about a patient."""

import socket
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from prometheus_client import REGISTRY, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fedwright.api.progress import Phase
from fedwright.server.tracker import Tracker


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"fedwright_server_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class ServerMetrics(Collector):
    """Prometheus adds the labels `namespace` and `experiment`, from the pod's own."""

    def __init__(self, tracker: Tracker, sites: Sequence[str], connected: Callable[[], list[str]]) -> None:
        self._tracker, self._sites, self._connected = tracker, sites, connected

    def collect(self) -> Iterator[Metric]:
        tracker, now, connected = self._tracker, self._tracker.progress, self._connected()
        yield _gauge("phase", "1 for the phase that it is in.", "phase", {p: p == now.phase for p in get_args(Phase)})
        yield _gauge("site_connected", "1 while a site has a stream.", "site", {s: s in connected for s in self._sites})
        for name, figure in (("latest", now.latest), ("best", now.best)):
            values: dict[str, float] = {figure.metric: figure.value} if figure else {}
            yield _gauge(f"validation_{name}", f"The run's {name} pooled validation figure.", "metric", values)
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
