"""Polls the hub: the requests' fixed words go out, and each experiment on offer becomes a FederatedRequest."""

import asyncio
import logging
from datetime import UTC, datetime

from fedwright.api.base import API_VERSION
from fedwright.api.messages.membership import Offer, Poll, Report
from fedwright.api.messages.protocol import PROTOCOL
from fedwright.api.resources.hospital import HOSPITAL, HospitalStatus
from fedwright.api.resources.request import REQUEST, RequestStatus, request_name
from fedwright.common.errors import FedwrightError
from fedwright.controller.hospital.membership import Membership
from fedwright.controller.runtime.conditions import next_condition
from fedwright.controller.runtime.controllers import Context
from fedwright.controller.runtime.events import Event, emit
from fedwright.controller.runtime.objects import Object, Owner, dig, is_leaving, timestamp
from fedwright.transport.certificates import expiry
from fedwright.transport.kube_api import ApiError
from fedwright.transport.membership import REFUSED

_POLL_SECONDS, _RETRY_SECONDS = 2.0, 5.0
_KEPT = 100
"""Requests that were never decided and are no longer offered. More would let a hub fill the cluster's storage."""
_APPLIED = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}  # or the first `kubectl apply` would warn

_log = logging.getLogger(__name__)


class Link:
    def __init__(self, context: Context, membership: Membership) -> None:
        self._kube, self._cache, self._namespace = context.kube, context.cache, context.config.namespace
        self.membership = membership
        self.offers: dict[str, Offer] | None = None
        """By request's name, in the hub's order. None until the hub has answered."""
        self.fault: FedwrightError | None = None
        self.heard = datetime.now(UTC)
        """When the hub last answered, or else when this operator started."""
        self._version = ""
        if not membership.credentials.certificate:  # so that there is a status to read when enrolment fails
            self._kube.get_or_create(self._manifest(HOSPITAL, membership.name, annotations=_APPLIED))

    @property
    def hospital(self) -> Object | None:
        named = (obj for obj in self._cache.resources(HOSPITAL) if obj["metadata"]["name"] == self.membership.name)
        return next((obj for obj in named if not is_leaving(obj)), None)

    @property
    def is_connected(self) -> bool:
        return self.offers is not None and not self.fault

    def requests(self) -> dict[str, Object]:
        return {obj["metadata"]["name"]: obj for obj in self._cache.resources(REQUEST)}

    async def serve(self) -> None:
        while True:
            if self._cache.is_ready:
                try:
                    await asyncio.to_thread(self.exchange)
                except Exception as error:  # the Kubernetes API is away, and running Jobs need no operator
                    _log.warning("cannot record what the hub says: %s", error)
            await asyncio.sleep(_RETRY_SECONDS if self.fault else _POLL_SECONDS)

    def exchange(self) -> None:
        before, requests = self.offers, self.requests()
        datasets = [dataset["name"] for dataset in dig(self.hospital, "spec", "datasets") or []]
        reports = None if before is None else [*filter(None, (_report(requests.get(name)) for name in before))]
        try:
            reply = self.membership.poll(
                Poll(datasets=datasets, reports=reports, version=self._version, protocol=PROTOCOL)
            )
            if reply.offers is not None:
                self.offers = {request_name(offer.ask.uid): offer for offer in reply.offers}
            self._version, self.fault, self.heard = reply.version, None, datetime.now(UTC)
        except FedwrightError as error:
            self.fault = error
            if error.reason == REFUSED:
                self.offers, self._version = {}, ""
        for obj in self._cache.resources(HOSPITAL):
            self._cache.wake(obj["metadata"]["uid"])
        for name, obj in requests.items():
            if self.offers is not None and (before is None or before.get(name) != self.offers.get(name)):
                self._cache.wake(obj["metadata"]["uid"])
        self._file(requests)

    def reconcile(self, hospital: Object, _: list[Object]) -> None:
        old, now = HospitalStatus.model_validate(hospital.get("status", {})), datetime.now(UTC)
        own, fault = self.membership, self.fault
        if hospital["metadata"]["name"] != own.name:
            fault = FedwrightError(f"only the FederatedSite named {own.name} counts; rename it", reason="WrongName")
        elif not fault and self.offers is None and old.conditions:
            return  # a new operator has not asked yet
        phase = "Disconnected" if fault else "Joining" if self.offers is None else "Connected"
        reason = fault and fault.reason
        # gRPC words one outage in several ways, which would rewrite status for as long as it lasts.
        message = old.message if reason == old.reason != REFUSED else fault and str(fault)
        generation, certificate = hospital["metadata"]["generation"], own.credentials.certificate
        holds = phase == "Connected"
        connected = next_condition(old.conditions, "Connected", holds, reason or phase, message or "", generation, now)
        new = HospitalStatus(
            phase=phase,
            reason=reason,
            message=message,
            hub=own.address,
            key=own.key,
            certificate_expires=timestamp(expiry(certificate)) if certificate else None,
            conditions=[connected],
        )
        if new.model_dump() != old.model_dump():
            self._kube.write_status(hospital, new.model_dump(mode="json", exclude_none=True))
            if (phase, reason) != (old.phase, old.reason):
                event = Event(reason or phase, message or f"It calls the hub at {own.address}.", bool(fault))
                emit(self._kube, Owner.of(hospital), [event])

    def _file(self, requests: dict[str, Object]) -> None:
        if self.offers is None:
            return
        for name, offer in self.offers.items():
            if name not in requests and not offer.is_over:
                try:
                    self._kube.get_or_create(self._manifest(REQUEST, name))
                except ApiError as error:
                    _log.warning("cannot create the request for %s: %s", offer.ask.requester, error)
        idle = [
            obj
            for name, obj in requests.items()
            if name not in self.offers and not obj["spec"] and not dig(obj, "status", "started")
        ]
        for obj in sorted(idle, key=lambda obj: obj["metadata"]["creationTimestamp"])[:-_KEPT]:
            self._kube.delete(obj)

    def _manifest(self, kind: str, name: str, **metadata: object) -> Object:
        metadata |= {"name": name, "namespace": self._namespace}
        return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": {}}


def _report(request: Object | None) -> Report | None:
    status = RequestStatus.model_validate(dig(request, "status") or {})
    if not status.ask:
        return None
    return Report(
        uid=status.ask.uid, digest=status.ask.digest, attempt=status.attempt, phase=status.phase, reason=status.reason
    )
