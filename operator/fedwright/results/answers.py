"""A site's answer to an evaluation."""

from pydantic import NonNegativeFloat

from fedwright.api.messages.protocol import Answer, Leakage
from fedwright.api.resources.privacy import Spent
from fedwright.tasks.classification.counts import Evaluation


class Evaluated(Answer):
    evaluation: Evaluation
    seconds: NonNegativeFloat
    leakage: Leakage = "none"
    privacy: Spent | None = None
    """It includes an update that the server refused or gave up on, which has left the site all the same."""
