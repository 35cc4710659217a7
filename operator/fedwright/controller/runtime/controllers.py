"""What the operator runs: a reconciler for each kind that it looks after, over one cache of watched objects."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import Object

Reconcile = Callable[[Object, list[Object]], float | None]
"""Takes a resource and its children, in a worker thread, and never twice at once for one resource.

Returns the seconds after which to look again, or None if the watches will tell.
"""


class Cache(Protocol):
    """The watched objects. Any thread may use it."""

    @property
    def is_ready(self) -> bool:
        """Whether all that existed at the start has been seen. Reconcilers run only then, but services at once."""

    def resources(self, kind: str) -> list[Object]:
        """All of one of fedwright's own kinds, with the operator's own changes so far. They must not be modified."""

    def wake(self, uid: str) -> None:
        """Reconcile this resource soon."""


@dataclass(frozen=True)
class Context:
    kube: Kube
    config: Config
    cache: Cache


@dataclass(frozen=True)
class Controller:
    kind: str
    reconciler: Callable[[Object], Reconcile]
    """Called once for each resource. What it returns is kept until the resource is gone."""
    children: tuple[str, ...] = ()
    """The kinds to watch. A child has an owner reference or the label `UID`, and unless its kind is one of
    fedwright's own, the label `MANAGED_BY`."""


@dataclass(frozen=True)
class Role:
    controllers: list[Controller]
    services: tuple[Callable[[], Awaitable[None]], ...] = ()
    """They run beside the watches, and the operator ends if one does."""
