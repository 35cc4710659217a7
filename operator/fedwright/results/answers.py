"""A site's answer to an evaluation."""

from pydantic import NonNegativeFloat

from fedwright.api.protocol import Answer, Exposure
from fedwright.results.counts import Evaluation


class Evaluated(Answer):
    evaluation: Evaluation
    seconds: NonNegativeFloat
    exposure: Exposure = "none"
