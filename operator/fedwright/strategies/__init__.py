"""Federated strategies, one a file. `fedwright.api.catalog` is their registry.

A module may define `Site`, a `Learner`, and `Server`, an `Aggregator`. A half that it leaves out is FedAvg's.
"""

from importlib import import_module
from types import ModuleType

from fedwright.api.catalog import STRATEGIES
from fedwright.strategies.fedavg import Aggregator, Learner


def site_half(name: str) -> type[Learner]:
    return getattr(_module(name), "Site", Learner)


def server_half(name: str) -> type[Aggregator]:
    half: type[Aggregator] = _module(name).Server if name in STRATEGIES and STRATEGIES[name].aggregates else Aggregator
    return half


def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name.replace('-', '_')}")
