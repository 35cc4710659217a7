"""What a member's operator and the hub's say to each other. Neither trusts the other, so every field is bounded.

Unknown fields are ignored, since hospitals never upgrade together.
"""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import DnsLabel
from fedwright.api.member import Sha256
from fedwright.api.protocol import RELEASE_PATTERN
from fedwright.api.request import Ask, RequestPhase, Uid
from fedwright.api.status import Stored

MEMBERSHIP_PROTOCOL = 1
"""Of these messages alone. It outlasts the training protocol, so that an upgrade at one end ends no running Job."""
MAX_OFFERS = 100

_Pem = Annotated[str, Field(max_length=4096)]
_Protocol = Annotated[int, Field(ge=1, le=10**6)]
_Attempt = Annotated[int, Field(ge=0, le=10**9)]


class Enrol(Stored):
    member: DnsLabel
    secret: Sha256
    csr: _Pem


class Sign(Stored):
    """Asks for the certificate of this member's site in one experiment."""

    uid: Uid
    csr: _Pem


class Signed(Stored):
    certificate: _Pem


class Report(Stored):
    """All that the hub learns of a request."""

    uid: Uid
    digest: Sha256
    attempt: _Attempt
    phase: RequestPhase
    reason: Annotated[str, Field(max_length=40, pattern="^[A-Za-z]+$")] | None = None


class Poll(Stored):
    datasets: list[DnsLabel] = Field(max_length=50)
    reports: list[Report] | None = Field(max_length=MAX_OFFERS)
    """None from an operator that has not yet heard which experiments there are."""
    version: Annotated[str, Field(max_length=64)] = ""
    """Of the offers that it has."""
    protocol: _Protocol = 1
    """The training protocol of its release."""


class Offer(Stored):
    ask: Ask
    attempt: _Attempt
    stage: Literal["Asking", "Running", "Succeeded", "Ended"]
    """`Running` once enough sites have approved."""
    protocol: _Protocol = 1
    """The training protocol of the experiment's server."""
    release: Annotated[str, Field(pattern=RELEASE_PATTERN)] = "0.1.0"
    """Of that server. Only the first release does not say."""

    @property
    def is_over(self) -> bool:
        return self.stage in ("Succeeded", "Ended")


class Offers(Stored):
    version: Annotated[str, Field(max_length=64)]
    offers: list[Offer] | None = Field(None, max_length=MAX_OFFERS)
    """Oldest first, or None if the member has this version."""
    certificate: _Pem | None = None
    """A renewal of the member's own."""
