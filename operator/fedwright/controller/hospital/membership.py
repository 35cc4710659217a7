"""This cluster's key, which is made here and stays in one Secret, and its calls to the hub."""

import base64
from contextlib import closing
from dataclasses import replace

from fedwright.api.messages.membership import Enrol, Offers, Poll, Sign, Signed, Token, hash_of
from fedwright.common.errors import FedwrightError
from fedwright.controller.runtime.config import Config, Hospital
from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import Object
from fedwright.transport.certificates import (
    ENROLMENT_NAME,
    MEMBERSHIP_NAME,
    Credentials,
    certified_key,
    fingerprint,
    new_key,
    requested_key,
    signing_request,
)
from fedwright.transport.membership import MISMATCH, MembershipClient


def _with_certificate(credentials: Credentials, certificate: str) -> Credentials:
    """Anything but a certificate for this very key would, once stored, cut the hospital off for good."""
    try:
        if certified_key(certificate.encode()) == requested_key(signing_request(credentials.key)):
            return replace(credentials, certificate=certificate.encode())
    except ValueError:
        pass
    raise FedwrightError("the hub sent a certificate for another key; tell its administrator", reason=MISMATCH)


class Membership:
    def __init__(self, kube: Kube, config: Config, hospital: Hospital) -> None:
        self._kube, self._token = kube, Token.parse(hospital.invitation)
        self.name, self.address = self._token.member, hospital.hub_address or self._token.hub.address
        self.proxy = hospital.proxy.strip() or None
        # Each invitation has its own Secret, so a wrong one cannot destroy a key that works.
        name = f"fedwright-member-{hash_of(self._token.secret)[:10]}"
        self._secret: Object = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": config.namespace},
        }
        # The key is stored before it is used, so that an enrolment whose answer was lost can be repeated.
        stored = kube.get_or_create(self._holding(Credentials(self._token.hub.ca.encode(), b"", new_key())))
        self.credentials = Credentials.from_files({k: base64.b64decode(v or "") for k, v in stored["data"].items()})
        self.key = fingerprint(requested_key(signing_request(self.credentials.key)))
        self._hub = self._dial(MEMBERSHIP_NAME) if self.credentials.certificate else None

    def poll(self, poll: Poll) -> Offers:
        """Enrols first if need be, and takes in a renewed certificate."""
        if self._hub is None:
            csr = signing_request(self.credentials.key).decode()
            with closing(self._dial(ENROLMENT_NAME)) as hub:
                enrol = Enrol(member=self.name, secret=self._token.secret, csr=csr)
                self._keep(hub.call("Enrol", enrol, Signed).certificate)
        assert self._hub
        reply = self._hub.call("Poll", poll, Offers)
        if reply.certificate:
            self._keep(reply.certificate)
        return reply

    def site_credentials(self, uid: str) -> Credentials:
        """A key of its own for one experiment's Job, which therefore cannot speak for the member."""
        if self._hub is None:
            raise FedwrightError("this cluster has not enrolled yet")
        own = Credentials(self.credentials.ca, b"", new_key())
        # A request's reconcile waits here, and a hub that stalls must not hold up a stop.
        signed = self._hub.call("Sign", Sign(uid=uid, csr=signing_request(own.key).decode()), Signed, timeout=4.0)
        return _with_certificate(own, signed.certificate)

    def _keep(self, certificate: str) -> None:
        credentials = _with_certificate(self.credentials, certificate)
        self._kube.merge(self._holding(credentials))
        self.credentials = credentials
        old, self._hub = self._hub, self._dial(MEMBERSHIP_NAME)
        if old:
            old.close()

    def _holding(self, credentials: Credentials) -> Object:
        files = credentials.files().items()
        return self._secret | {"data": {name: base64.b64encode(pem).decode() for name, pem in files}}

    def _dial(self, name: str) -> MembershipClient:
        return MembershipClient(self.address, name, self.credentials, self.proxy)
