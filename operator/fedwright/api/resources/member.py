"""The FederatedMember resource: a hospital, as the hub knows it."""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import DnsLabel, Document, Stored
from fedwright.api.resources.status import Condition

MEMBER = "FederatedMember"

Sha256 = Annotated[str, Field(max_length=64, pattern=r"^[0-9a-f]{64}$")]
Time = Annotated[str, Field(max_length=20, pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z$")]
"""UTC in one spelling, so that times compare as text."""


class Invitation(Document):
    """Lets one cluster enrol, once. `fedwright invite` writes it."""

    hash: Sha256
    """The SHA-256 of the token's secret, which the hub does not keep."""
    expires: Time
    """When it stops working, such as `2030-01-31T12:00:00Z`."""


class MemberSpec(Document):
    """A hospital in another cluster. Deleting it locks the hospital out."""

    namespaces: list[DnsLabel] = Field([], max_length=200)
    """The namespaces whose experiments may ask this member."""
    invitation: Invitation | None = None
    """The latest invitation. Whoever uses it replaces the cluster that enrolled before."""


class Enrolment(Stored):
    """The cluster that speaks for the member."""

    invitation: str
    """The hash of the invitation that it used."""
    key: str
    """The SHA-256 of its public key. The hospital's FederatedSite shows the same."""
    time: str
    """When it enrolled."""


class MemberStatus(Stored):
    """Written by the operator alone."""

    phase: Literal["Invited", "Uninvited", "Connected", "Silent", "Incompatible"] = "Uninvited"
    """`Uninvited` has not enrolled and has no valid invitation, and `Silent` has not called for a minute."""
    message: str | None = None
    """What is wrong, and the fix."""
    hub: str | None = None
    """The hub's address and certificate authority, as a token carries them."""
    enrolment: Enrolment | None = None
    """The cluster that speaks for the member."""
    last_contact: str | None = None
    """When it last called. While it is `Connected`, this is updated every ten minutes."""
    release: str | None = None
    """The release of fedwright that it runs."""
    datasets: list[str] = []
    """The data sets that it offers."""
    conditions: list[Condition] = []
    """`Connected`, for `kubectl wait`."""
