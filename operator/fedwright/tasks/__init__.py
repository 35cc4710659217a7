"""The registry of task kinds. Nothing else names one.

A kind's parts are imported one by one, because the operator may not import NumPy, nor the server torch.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedwright.api.resources.task import Task
    from fedwright.tasks.interface.draft import Drafter
    from fedwright.tasks.interface.objective import Objective
    from fedwright.tasks.interface.prediction import Predictions
    from fedwright.tasks.interface.report import Report
    from fedwright.tasks.interface.scoring import Scoring
    from fedwright.tasks.interface.spec import Spec
    from fedwright.tasks.interface.targets import Targets

NAMES = (
    "classification",
    "cephalometry",
    "regression",
)
"""Each is a package beside this file. The first is the default."""


@dataclass(frozen=True)
class Kind:
    name: str

    @property
    def spec(self) -> Spec:
        return self._part("spec", "SPEC")  # type: ignore[no-any-return]

    @property
    def targets(self) -> type[Targets]:
        return self._part("targets", "TARGETS")  # type: ignore[no-any-return]

    @property
    def objective(self) -> type[Objective]:
        return self._part("objective", "OBJECTIVE")  # type: ignore[no-any-return]

    @property
    def predictions(self) -> type[Predictions]:
        return self._part("prediction", "PREDICTIONS")  # type: ignore[no-any-return]

    @property
    def scoring(self) -> Scoring:
        return self._part("scoring", "SCORING")  # type: ignore[no-any-return]

    @property
    def report(self) -> type[Report]:
        return self._part("report", "REPORT")  # type: ignore[no-any-return]

    @property
    def drafter(self) -> type[Drafter] | None:
        """The one part that a kind may lack."""
        return self._part("draft", "DRAFTER") if find_spec(f"{__name__}.{self.name}.draft") else None

    def _part(self, module: str, name: str) -> Any:
        return getattr(import_module(f"{__name__}.{self.name}.{module}"), name)


KINDS = {name: Kind(name) for name in NAMES}


def kind_of(task: Task) -> Kind:
    """The kind that reads a spec's data. One that refines another comes after it."""
    return next(kind for kind in reversed(KINDS.values()) if kind.spec.applies_to(task))


def kind_with(head: str) -> Kind:
    """The kind that trains, scores and reports a model with this head. Runs, models and results record their head."""
    return next(kind for kind in KINDS.values() if head in kind.spec.heads)
