"""The few figures that every round needs."""

from collections.abc import Mapping

from fedwright.tasks.interface.scoring import Tally, Validation, scoring_of


def summarize(tallies: Mapping[str, Tally]) -> Validation:
    return scoring_of(next(iter(tallies.values()))).validate(tallies)
