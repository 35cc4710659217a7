"""The hub's answers to its members. Each call is checked against the FederatedMember as it is now."""

import asyncio
import hmac
from datetime import UTC, datetime

import grpc
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

from fedwright.api.messages.membership import Enrol, Offers, Poll, Sign, Signed, hash_of
from fedwright.api.resources.experiment import KIND
from fedwright.api.resources.member import Enrolment
from fedwright.common.errors import FedwrightError
from fedwright.controller.hub.directory import Contact, MemberDirectory, key_of
from fedwright.controller.hub.offers import offer_to, offers_to
from fedwright.controller.runtime.controllers import Context
from fedwright.controller.runtime.objects import Object, dig, digest, timestamp, training_uid
from fedwright.transport import membership
from fedwright.transport.certificates import (
    Credentials,
    Identity,
    certified_key,
    certify,
    fingerprint,
    is_due,
    requested_key,
)
from fedwright.transport.kube_api import ApiError
from fedwright.transport.membership import MISMATCH, REFUSED, Caller

MEMBERS_PORT, ENROLMENT_PORT = 8443, 8444

_ASK_AGAIN = "ask the hub's administrator for a new one"


def _refusal(message: str) -> FedwrightError:
    return FedwrightError(message, reason=REFUSED)


def _identity(member: Object) -> Identity:
    return Identity(member["metadata"]["uid"], "member", member["metadata"]["name"])


class MembershipService:
    def __init__(self, context: Context, authority: Credentials, directory: MemberDirectory) -> None:
        self._kube, self._cache, self._authority, self._directory = context.kube, context.cache, authority, directory

    def listen(self, members: str, enrolment: str) -> list[grpc.Server]:
        return [
            membership.listen(members, self._authority, {"Poll": self._poll, "Sign": self._sign}, mutual=True),
            membership.listen(enrolment, self._authority, {"Enrol": self._enrol}, mutual=False),
        ]

    async def serve(self) -> None:
        # An empty cache would tell every member that it has been removed.
        while not self._cache.is_ready:
            await asyncio.sleep(0.2)
        listeners = self.listen(f"[::]:{MEMBERS_PORT}", f"[::]:{ENROLMENT_PORT}")
        try:
            await asyncio.Event().wait()
        finally:
            for listener in listeners:
                listener.stop(0)

    def _enrol(self, body: bytes, caller: Caller) -> Signed:
        if caller.mismatch:
            raise FedwrightError(caller.mismatch, reason=MISMATCH)
        request = Enrol.model_validate_json(body)
        member, now = self._directory.member(request.member), timestamp(datetime.now(UTC))
        invitation = dig(member, "spec", "invitation") or {}
        if not member or not hmac.compare_digest(invitation.get("hash", ""), hash_of(request.secret)):
            raise _refusal(f"this invitation is unknown, or a later one has replaced it; {_ASK_AGAIN}")
        key = requested_key(request.csr.encode())
        is_used = dig(member, "status", "enrolment", "invitation") == invitation["hash"]
        if is_used and key_of(member) != fingerprint(key):  # the same key is a cluster that missed the answer
            raise _refusal(f"this invitation has been used already; if not by you, say so, and {_ASK_AGAIN}")
        if invitation["expires"] < now:
            raise _refusal(f"this invitation expired at {invitation['expires']}; {_ASK_AGAIN}")
        if not is_used:
            enrolment = Enrolment(invitation=invitation["hash"], key=fingerprint(key), time=now)
            status = member.get("status", {}) | {"enrolment": enrolment.model_dump(), "phase": "Connected"}
            try:  # of two clusters with one token, the second meets a conflict
                self._kube.write_status(member, status)
            except ApiError:
                raise FedwrightError("the hub is busy") from None
        return self._signed(_identity(member), key)

    def _poll(self, body: bytes, caller: Caller) -> Offers:
        member, now = self._member(caller), datetime.now(UTC)
        if caller.mismatch:
            self._directory.record(member, Contact(now, caller.release, caller.mismatch))
            raise FedwrightError(caller.mismatch, reason=MISMATCH)
        poll = Poll.model_validate_json(body)
        experiments = {training_uid(obj): obj for obj in self._cache.resources(KIND)}
        # An older release would deny a spec that it cannot read, and so fail the experiment.
        offers = [offer for offer in offers_to(member, experiments.values(), now) if offer.protocol <= poll.protocol]
        asked = {offer.ask.uid for offer in offers}
        reports = None if poll.reports is None else {each.uid: each for each in poll.reports if each.uid in asked}
        contact = Contact(now, caller.release, None, sorted({*poll.datasets}), reports, poll.protocol)
        for uid in self._directory.record(member, contact):
            if uid in experiments:
                self._cache.wake(experiments[uid]["metadata"]["uid"])
        version = digest([offer.model_dump() for offer in offers], length=32)
        is_old = is_due(caller.certificate)
        return Offers(
            version=version,
            offers=None if version == poll.version else offers,
            certificate=self._signed(_identity(member), certified_key(caller.certificate)).certificate
            if is_old
            else None,
        )

    def _sign(self, body: bytes, caller: Caller) -> Signed:
        member, request = self._member(caller), Sign.model_validate_json(body)
        experiment = next((obj for obj in self._cache.resources(KIND) if training_uid(obj) == request.uid), None)
        offer = offer_to(member, experiment, datetime.now(UTC)) if experiment else None
        if not offer or offer.stage != "Running":
            raise _refusal("no running experiment of that UID names this member")
        identity = Identity(request.uid, "site", offer.ask.site, enrolment=key_of(member))
        return self._signed(identity, requested_key(request.csr.encode()))

    def _member(self, caller: Caller) -> Object:
        member = self._directory.member(caller.uri.rpartition("/")[2])
        key = fingerprint(certified_key(caller.certificate))
        if not member or caller.uri != _identity(member).uri or key != key_of(member):
            raise _refusal("this cluster is no longer a member; ask the hub's administrator for a new invitation")
        return member

    def _signed(self, identity: Identity, key: EllipticCurvePublicKey) -> Signed:
        return Signed(certificate=certify(self._authority, identity, key).decode())
