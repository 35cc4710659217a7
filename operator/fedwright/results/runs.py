"""A result's runs, by method and fold."""

from typing import Literal

from fedwright.results.schema import Method, Result, RunResult
from fedwright.tasks.interface.scoring import Metrics, Scores

TestKind = Literal["test", "global_test", "newcomer_test"]
TEST_KINDS: tuple[TestKind, ...] = ("test", "global_test", "newcomer_test")


def method_of(run: RunResult) -> Method:
    return Method(arm=run.arm, site=run.site, model=run.model, strategy=run.strategy)


class Runs:
    """A local method without a site stands for every site with its own model."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.sites = list(result.data)
        self._runs: dict[Method, list[RunResult]] = {}
        for run in result.runs:
            self._runs.setdefault(method_of(run), []).append(run)
            if run.arm == "local":
                self._runs.setdefault(Method(arm="local", model=run.model), []).append(run)
        self.methods = [method for method in self._runs if method.site is None]
        """In the order of the spec."""
        self.federated = [method for method in self.methods if method.arm == "federated"]
        self.models = list(dict.fromkeys(method.model for method in self.methods))
        self.folds = len({run.fold for run in result.runs})
        self.places: list[str | None] = [None, *self.sites] if len(self.sites) > 1 else [*self.sites]
        """Where a model is tested. None is all sites together."""

    def of(self, method: Method) -> list[RunResult]:
        return self._runs.get(method, [])

    def tested(self, method: Method, site: str | None, kind: TestKind = "test") -> dict[int, Metrics]:
        """By fold, wherever the method was tested at the site, or for None at more than its own."""
        found = {}
        for run in self.of(method):
            scores: Scores | None = getattr(run, kind)
            if scores is None or scores.pooled is None or (run.site != method.site and run.site != site):
                continue
            if site in scores.sites:
                found[run.fold] = scores.sites[site]
            elif site is None and (run.site is None or len(scores.tested) == len(self.sites)):
                found[run.fold] = scores.pooled
        return found
