"""How landmark models are compared."""

from collections.abc import Sequence

from fedwright.tasks.classification.comparison import ClassificationComparer
from fedwright.tasks.classification.counts import ClassTally


class LandmarkComparer(ClassificationComparer):
    def loss_beats_chance(self, tallies: Sequence[ClassTally]) -> bool:
        """The loss is no cross-entropy, so guessing has no known level."""
        return False


COMPARER = LandmarkComparer()
