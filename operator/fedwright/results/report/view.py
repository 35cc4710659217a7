"""What every part of the report needs to know of a result."""

from functools import cached_property

from fedwright.results.counts import pool
from fedwright.results.metrics import Metrics, Scores, score
from fedwright.results.report import words
from fedwright.results.report.svg import GREY, INK, Pen
from fedwright.results.runs import Runs, method_of
from fedwright.results.schema import PRIMARY, Method, Result, RunResult


class View(Runs):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.primary = {each.site: each for each in result.comparisons if each.family == PRIMARY}
        self.stored = next((run for run in result.runs if run.stored), None)
        self.crossed = result.resampling == "folds" and self.folds > 1
        self.unit = "fold" if result.resampling == "folds" else "repeat"
        self.featured = method_of(self.stored) if self.stored and not self.primary else self.federated[0]
        """The method that the report shows in detail. Test data have no say in which it is."""

    @cached_property
    def example(self) -> RunResult:
        """One run of the featured method."""
        return max(self.of(self.featured), key=lambda run: run.stored)

    @cached_property
    def scores(self) -> Scores:
        """The featured method's, with each patient counted once: folds are summed, and repeats are not."""
        if not self.crossed:
            return self.example.test
        tested = {site: self.tested(self.featured, site) for site in self.sites}
        counts = {site: pool([each.counts for each in folds.values()]) for site, folds in tested.items() if folds}
        withheld = sorted({site for run in self.of(self.featured) for site in run.test.withheld})
        return score(counts).model_copy(update={"withheld": withheld}) if counts else self.example.test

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
    def details_note(self) -> str:
        """What `scores` are of."""
        if self.crossed:
            return f"{words.recipe(self.featured)}, with the {self.folds} folds’ test patients taken together"
        return words.recipe(self.featured) + (f", repeat {self.example.fold + 1}" if self.folds > 1 else "")

    def pen(self, method: Method) -> Pen:
        """The same for a way of training in every figure."""
        if method.arm != "federated":
            return Pen(GREY) if method.arm == "local" else Pen(INK, "5 3")
        return Pen.number(list(dict.fromkeys(each.strategy for each in self.federated)).index(method.strategy))

    def with_model(self, model: str) -> list[Method]:
        return [method for method in self.methods if method.model == model]

    def legend(self, methods: list[Method]) -> dict[str, Pen]:
        return {words.training(method): self.pen(method) for method in methods}
