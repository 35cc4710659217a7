"""Tallies of predictions that are all at hand."""

from fedwright.tasks.cephalometry.scoring import AngleTally
from fedwright.tasks.classification.counts import ClassCounter


def count(logits, labels, patients, *, loss, angle_error=None, **options):
    counter = ClassCounter(**options)
    counter.add(logits, labels, patients)
    return counter.tally(loss) if angle_error is None else AngleTally.of(counter.tally(loss), angle_error)
