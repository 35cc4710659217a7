"""What the server and a site say to each other in a round of secure aggregation."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from fedwright.api.base import DnsLabel, Document
from fedwright.api.protocol import Answer, Trained

MASK = "train.mask"
LEAST_SITES = 3
"""Of two sites, each could subtract its own update from the sum and have the other's."""

_Hex = Annotated[str, Field(max_length=256, pattern=r"^([0-9a-f]{2})+$")]


class Change(Document):
    """The size of a site's update."""

    length: NonNegativeFloat
    """Euclidean, from the round's global model."""
    start: NonNegativeFloat
    """The length that the tensors which changed had in that model."""


class Advert(Document):
    """A site's key for one attempt at one round, signed by its identity."""

    images: int = Field(ge=1, le=10**9)
    change: Change | None = None
    """Of an update, so that every site can tell whether its own is out of proportion."""
    key: _Hex
    signature: _Hex
    certificate: str = Field(max_length=4096)


class Offer(Answer):
    """Takes the place of a site's tensors, which stay at the site until they can be masked."""

    advert: Advert


class Advertised(Trained, Offer):
    """The offer of an update."""


class Roster(Document):
    run: NonNegativeInt
    round: NonNegativeInt
    adverts: dict[DnsLabel, Advert] = Field(max_length=100)
