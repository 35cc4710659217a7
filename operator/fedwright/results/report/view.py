"""What every part of the report needs to know of a result."""

from functools import cached_property

from fedwright.api.resources.task import normal_class
from fedwright.results.report import wording
from fedwright.results.report.svg import GREY, INK, Pen
from fedwright.results.runs import Runs, method_of
from fedwright.results.schema import PRIMARY, Method, Result, RunResult
from fedwright.tasks.classification.assessment import Assessment, assess, assess_stored
from fedwright.tasks.classification.counts import pool
from fedwright.tasks.classification.metrics import Metrics, Scores, score


class View(Runs):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.primary = {each.site: each for each in result.comparisons if each.family == PRIMARY}
        self.stored = next(run for run in result.runs if run.stored)
        self.assessment = assess_stored(result)
        self.normal = normal_class(result.classes)
        self.crossed = result.resampling == "folds" and self.folds > 1
        self.unit = "fold" if result.resampling == "folds" else "repeat"
        self.featured = self.federated[0] if self.primary else method_of(self.stored)
        """The method that is set against training alone. Test data have no say in which it is."""
        self.own_models = self.stored.personal and not self.stored.global_test
        """Whether the stored model cannot predict alone, so that its figures are those of the sites' own models."""

    @cached_property
    def example(self) -> RunResult:
        """One run of the featured method."""
        return max(self.of(self.featured), key=lambda run: run.stored)

    @cached_property
    def scores(self) -> Scores:
        """The stored model's. They are worked out again from the counts, since an older result lacks some figures."""
        stored = self.stored.global_test or self.stored.test
        if not stored.sites:
            return stored
        again = score({site: each.counts for site, each in stored.sites.items()})
        return stored.model_copy(update={"pooled": again.pooled, "sites": again.sites})

    def assessed(self, metrics: Metrics) -> Assessment:
        """Of one place's patients, as if there were no others."""
        return assess(Scores(pooled=metrics, sites={}), self.result.classes)

    def summed(self, method: Method, site: str | None) -> Metrics:
        """All folds' or repeats' counts together. Repeats test the same patients, so the first stands for all."""
        folds = [each.counts for each in self.tested(method, site).values()]
        metrics = score({"": pool(folds if self.crossed else folds[:1])}).pooled
        assert metrics
        return metrics

    @cached_property
    def details(self) -> dict[str | None, Metrics]:
        """`scores` by place."""
        known: dict[str | None, Metrics] = {None: self.scores.pooled} if self.scores.pooled else {}
        known.update(self.scores.sites.items())
        return {place: known[place] for place in self.places if place in known}

    @cached_property
    def withholding(self) -> dict[str, list[int]]:
        """The sites that withheld classes. One whose test was of too few patients withheld all, whatever its data."""
        everything = [*range(len(self.result.classes))]
        silent = {site: everything for site in self.scores.withheld if site not in self.scores.sites}
        return {site: each.withheld for site, each in self.result.data.items() if each.withheld} | silent

    def withheld(self, site: str | None) -> list[str]:
        """The classes of which a site gave no counts, or for None no site did."""
        kept = [self.withholding.get(name, []) for name in self.sites if site in (name, None)]
        return [name for index, name in enumerate(self.result.classes) if all(index in each for each in kept)]

    @property
    def has_auc(self) -> bool:
        return self.scores.pooled is not None and self.scores.pooled.auc is not None

    @property
    def subject(self) -> str:
        """What `scores` are of."""
        return "each hospital’s own model" if self.own_models else "the stored model"

    @property
    def averaged(self) -> str:
        """What follows a figure of a study's method."""
        return f", mean of {self.folds} {self.unit}s" if self.folds > 1 else ""

    def pen(self, method: Method) -> Pen:
        """The same for a way of training in every figure."""
        if method.arm != "federated":
            return Pen(GREY) if method.arm == "local" else Pen(INK, "5 3")
        return Pen.number(list(dict.fromkeys(each.strategy for each in self.federated)).index(method.strategy))

    def with_model(self, model: str) -> list[Method]:
        return [method for method in self.methods if method.model == model]

    def legend(self, methods: list[Method]) -> dict[str, Pen]:
        return {wording.training(method): self.pen(method) for method in methods}
