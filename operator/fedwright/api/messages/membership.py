"""The invitation that lets a hospital join, and what its operator and the hub's say to each other.

Neither trusts the other, so every field is bounded.
"""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field

from fedwright.api.base import DnsLabel, Document, Stored
from fedwright.api.messages.protocol import RELEASE_PATTERN
from fedwright.api.resources.member import Sha256
from fedwright.api.resources.request import Ask, RequestPhase, Uid
from fedwright.common.errors import InputError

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


TOKEN_PATTERN = r"fw1\.([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?)\.([A-Za-z0-9+/=]+)\.([0-9a-f]{64})"
ADDRESS_PATTERN = r"^([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$"


def hash_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def compose(member: str, hub: str, secret: str) -> str:
    return f"fw1.{member}.{hub}.{secret}"


class HubCard(Document):
    """Public. The token carries the authority itself, so a hospital trusts nothing that the network tells it."""

    address: str = Field(max_length=300, pattern=ADDRESS_PATTERN)
    ca: str

    def encode(self) -> str:
        return base64.b64encode(self.model_dump_json().encode()).decode()


@dataclass(frozen=True)
class Token:
    member: str
    hub: HubCard
    secret: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            if match := re.fullmatch(TOKEN_PATTERN, text.strip()):
                return cls(match[1], HubCard.model_validate_json(base64.b64decode(match[2])), match[3])
        except ValueError:
            pass
        raise InputError("the invitation is damaged; pass all that `fedwright invite` printed as site.invitation")
