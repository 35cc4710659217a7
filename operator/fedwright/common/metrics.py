"""Gauges for Prometheus that are read anew at each scrape."""

from collections.abc import Iterable

from prometheus_client.core import GaugeMetricFamily, Metric

Samples = Iterable[tuple[tuple[str, ...], float]]
"""Each series' label values, and its number."""


def gauge(name: str, meaning: str, labels: tuple[str, ...], samples: Samples) -> Metric:
    family = GaugeMetricFamily(f"fedwright_{name}", meaning, labels=labels)
    for values, number in samples:
        family.add_metric(values, number)
    return family
