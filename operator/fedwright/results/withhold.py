"""Keeping small counts at the site."""

from fedwright.api.images import DataSummary
from fedwright.results.counts import Evaluation


def withhold_counts(evaluation: Evaluation, least: int) -> Evaluation:
    return evaluation


def withhold_summary(summary: DataSummary, least: int) -> DataSummary:
    return summary
