"""The few figures that every round needs."""

from collections.abc import Mapping

from fedwright.results.schema import Validation
from fedwright.tasks.classification.confusion import Margins
from fedwright.tasks.classification.counts import Evaluation, pool
from fedwright.tasks.classification.roc import auc


def summarize(evaluations: Mapping[str, Evaluation]) -> Validation:
    """Per image, over all sites. The order of the sites does not matter. Withheld counts are in the loss alone."""
    pooled = pool([evaluations[name] for name in sorted(evaluations)])
    return Validation(
        loss=pooled.loss,
        accuracy=float(Margins.of(pooled.images.confusion).accuracy) if pooled.has_counts else None,
        auc=auc(pooled.images),
        sites={name: auc(evaluation.images) for name, evaluation in evaluations.items()},
        angle_error=pooled.angle_error,
        patients=pooled.patients.support,
    )
