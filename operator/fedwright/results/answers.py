"""A site's answer to an evaluation."""

from fedwright.api.messages.protocol import Evaluated as Evaluated
