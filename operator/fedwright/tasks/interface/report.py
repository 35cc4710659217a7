"""A kind's part in the report. The page itself, in `results/report/`, knows figures only by name and direction."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, cast

from typing_extensions import TypeVar

from fedwright.api.images import DataSummary
from fedwright.results.lineage import Judgement
from fedwright.results.report.parts import Card, Figure, Table, Term
from fedwright.results.runs import Runs, method_of
from fedwright.results.schema import PRIMARY, Comparison, Method, Result
from fedwright.results.summary import assess_stored
from fedwright.tasks import kind_with
from fedwright.tasks.interface.scoring import Assessment, Metrics, Scores

_Metrics = TypeVar("_Metrics", bound=Metrics, default=Any)


class Badges(NamedTuple):
    """For a site's card, by the outcome on its patients alone."""

    works: str
    fails: str
    unknown: str
    unproven: str = "Not shown to work here"


class View(Runs, Generic[_Metrics]):
    """What every part of the report needs to know of a result."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.stored = result.stored
        kind = kind_with(self.stored.head)
        self.scoring, self.metrics = kind.scoring, {each.name: each for each in kind.spec.metrics}
        self.compared = [self.metrics[name] for name in self.scoring.comparison.study_metrics]
        self.primary = {each.site: each for each in result.comparisons if each.family == PRIMARY}
        self.assessment = assess_stored(result)
        self.crossed = result.resampling == "folds" and self.folds > 1
        self.unit = "fold" if result.resampling == "folds" else "repeat"
        self.averaged = f", mean of {self.folds} {self.unit}s" if self.folds > 1 else ""
        self.featured = self.federated[0] if self.primary else method_of(self.stored)
        """The method that is set against training alone. Test data have no say in which it is."""
        self.example = max(self.of(self.featured), key=lambda run: run.stored)
        self.own_models = self.stored.personal and not self.stored.global_test
        """Whether the stored model cannot predict alone, so that its figures are those of the sites' own models."""
        self.subject = "each hospital’s own model" if self.own_models else "the stored model"
        silent = [site for site in self.scores.withheld if site not in self.scores.sites]
        self.withholding = [*dict.fromkeys([*(site for site in self.sites if result.data[site].withheld), *silent])]

    @cached_property
    def scores(self) -> Scores[_Metrics]:
        """The stored model's. They are worked out again from the counts, since an older result lacks some figures."""
        scores = self.stored.global_test or self.stored.test
        if scores.sites:
            again = self.scoring.score({site: each.counts for site, each in scores.sites.items()})
            scores = scores.model_copy(update={"pooled": again.pooled, "sites": again.sites})
        return cast("Scores[_Metrics]", scores)

    @cached_property
    def details(self) -> dict[str | None, _Metrics]:
        """`scores` by place."""
        found = {place: self.scores.sites.get(place) if place else self.scores.pooled for place in self.places}
        return {place: metrics for place, metrics in found.items() if metrics}

    def assessed(self, metrics: _Metrics) -> Assessment:
        """Of one place's patients, as if there were no others."""
        return self.scoring.assess(Scores(pooled=metrics, sites={}), self.result.classes)

    def by_fold(self, method: Method, site: str | None) -> dict[int, _Metrics]:
        return cast("dict[int, _Metrics]", self.tested(method, site))

    def summed(self, method: Method, site: str | None) -> _Metrics:
        """All folds' or repeats' counts together. Repeats test the same patients, so the first stands for all."""
        folds = [each.counts for each in self.tested(method, site).values()]
        pooled = self.scoring.tally.pool(folds if self.crossed else folds[:1])
        return cast("_Metrics", self.scoring.score({"": pooled}).pooled)

    def with_model(self, model: str) -> list[Method]:
        return [method for method in self.methods if method.model == model]


class Report(View[_Metrics]):
    """A kind sets the phrases, which the page puts into its sentences, and overrides the sections that it has."""

    outputs: str
    """What `result.classes` are, such as "classes"."""
    answers = "answers"
    """What a model gives."""
    scarce = "patients"
    """What a site that withholds needs more of."""
    badges: Badges
    weakness: str
    """The sentence for one of `Assessment.weak_sites`."""
    confirming: str
    """The metric that must agree with a study's before federating counts as a gain or a loss."""
    summarized: str
    """What a site's summary tells of its data, beside the grey histogram."""
    tallied: str
    """What is behind the figures."""
    fitted = ""
    """What else is taken from validation data and stored with the model, if anything."""
    patient_test: str
    """How a difference is tested against the sampling variance of the patients."""
    terms: Sequence[Term] = ()
    """Those of the opening."""
    detail_terms: Sequence[Term] = ()
    round_figures: Sequence[tuple[str, str]] = ()
    """The labels and names of further validation figures to draw."""
    digits = 3
    """After the point, in a figure."""

    def card(self, verdict: Card, metrics: _Metrics) -> Card:
        """A site's card, with its figures added."""
        raise NotImplementedError

    def introduction(self) -> list[str]:
        """The paragraphs that open the test results."""
        raise NotImplementedError

    def tables(self) -> Iterable[Table]:
        """Of `details`. Like `figures`, it is asked for only if some site gave counts."""
        raise NotImplementedError

    def figures(self) -> dict[str, list[Figure]]:
        """For the sections "answer" and "results"."""
        raise NotImplementedError

    def study_figures(self) -> Iterable[Figure]:
        return ()

    def data_tables(self) -> Iterable[Table]:
        return ()

    def data_figures(self) -> Iterable[Figure]:
        return ()

    def data_columns(self, summary: DataSummary) -> list[tuple[str, str]]:
        """Headings and counts of images, for a site's row in the table of data."""
        return []

    def drift(self, judgement: Judgement) -> Iterable[Table]:
        """How the targets have changed since an earlier version that had the same outputs."""
        return ()

    def method_notes(self) -> tuple[str, str]:
        """How the figures were computed, and how their intervals were."""
        raise NotImplementedError

    def confirming_figure(self, metrics: _Metrics) -> float:
        return self.scoring.comparison.study_figure(metrics, self.confirming, "patient")

    def remarks(self, gain: Comparison, site: str) -> list[str]:
        """Sentences on how far a site's gain can be relied on."""
        return []

    def shade(self, value: float) -> float:
        """How good one of a study's figures is, from 0 for guessing to 1."""
        raise NotImplementedError

    def is_withheld(self, metric: str, place: str | None) -> bool:
        return all(site in self.withholding for site in self.sites if place in (site, None))

    def withheld_patients(self, site: str) -> str:
        return "all its patients"

    def omission(self, site: str) -> str:
        return "This hospital withheld its figures, since they would be of too few patients."
