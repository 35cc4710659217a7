"""What the server and a site say to each other in a round of secure aggregation."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from fedwright.api.base import DnsLabel, Document
from fedwright.api.protocol import Trained

MASK = "train.mask"
LEAST_SITES = 3
"""Of two sites, each could subtract its own update from the sum and have the other's."""

_Hex = Annotated[str, Field(max_length=256, pattern=r"^([0-9a-f]{2})+$")]


class Advert(Document):
    """A site's key for one attempt at one round, signed by its identity."""

    images: int = Field(ge=1, le=10**9)
    key: _Hex
    signature: _Hex
    certificate: str = Field(max_length=4096)


class Advertised(Trained):
    """Takes the place of a site's update, which stays at the site until it can be masked."""

    advert: Advert


class Roster(Document):
    run: NonNegativeInt
    round: NonNegativeInt
    adverts: dict[DnsLabel, Advert] = Field(max_length=100)
