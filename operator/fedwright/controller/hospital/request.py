"""One FederatedRequest's reconcile. A Job exists only while the hub wants it and the hospital's approval holds."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from fedwright import __version__
from fedwright.api.messages.membership import Offer
from fedwright.api.messages.protocol import PROTOCOL, Release, mismatch
from fedwright.api.resources.hospital import HospitalSpec
from fedwright.api.resources.request import WITH_JOB, Ask, Consent, Ground, RequestPhase, RequestSpec, RequestStatus
from fedwright.api.resources.sites import Data, Site, State
from fedwright.api.resources.status import SiteState
from fedwright.common.errors import Problem, SiteCode
from fedwright.controller.hospital import job
from fedwright.controller.hospital.link import Link
from fedwright.controller.hospital.slots import Slots
from fedwright.controller.runtime.conditions import next_condition
from fedwright.controller.runtime.controllers import Context
from fedwright.controller.runtime.converge import Converger
from fedwright.controller.runtime.events import Event, emit
from fedwright.controller.runtime.objects import Object, Owner, dig, digest, is_leaving, timestamp, version
from fedwright.controller.workloads.child_objects import ChildObjects
from fedwright.hospital.consent import consent
from fedwright.hospital.review import Review, review
from fedwright.hospital.terms import OWN_SITE
from fedwright.transport.faults import UNREACHABLE

_RECHECK_SECONDS = 3.0
_FAREWELL, _LINGER = timedelta(seconds=20), timedelta(seconds=30)
_ABANDONED = timedelta(hours=6)
"""A site redials for ever. This outlasts an outage of the hub's operator alone, through which training goes on."""
_HUB_GONE = Problem(UNREACHABLE, "The hub has not answered for six hours, so the Job has ended until it does.")
_JOB_PHASES: dict[SiteState, RequestPhase] = {
    "Blocked": "Blocked",
    "Starting": "Running",
    "Restarting": "Restarting",
    "Finished": "Finished",
    "Failed": "Failed",
}
_BY_HAND: dict[str | None, tuple[RequestPhase, Problem]] = {
    "Deny": ("Denied", Problem(Ground.DENIED.value, "It was denied by hand.")),
    "Stop": ("Stopped", Problem(Ground.STOPPED.value, "It was stopped by hand.")),
}


def _at(status: RequestStatus, phase: RequestPhase, problem: Problem | None = None) -> RequestStatus:
    update = {"phase": phase, "reason": problem and problem.reason, "message": problem and problem.message}
    return status.model_copy(update=update)


def _fixed(ask: Ask) -> str:
    """Its state is kept under the experiment's UID, so once it has run, that UID must not come to mean another."""
    return digest(ask.requester, ask.site, json.loads(ask.spec) | {"minSites": None})


class RequestReconciler:
    def __init__(self, context: Context, link: Link, slots: Slots, request: Object) -> None:
        self._kube, self._runtime, self._link, self._slots = context.kube, context.config.runtime, link, slots
        # Whoever may only decide could otherwise label the Job's pod, and so open a NetworkPolicy or call an injector.
        self._request, self._owner = request, replace(Owner.of(request), own_labels={}, own_annotations={})
        self._converger = Converger(self._kube, self._owner)
        self._review: tuple[object, Review] | None = None
        self._finished_since: datetime | None = None

    def __call__(self, request: Object, cached: list[Object]) -> float | None:
        self._request = request = max(request, self._request, key=version)
        if is_leaving(request):
            return None
        old, now = RequestStatus.model_validate(request.get("status", {})), datetime.now(UTC)
        objects, offers = ChildObjects(self._kube, self._converger, self._owner, cached, now), self._link.offers
        offer = offers.get(self._owner.name) if offers else None
        is_refused = dig(request, "spec", "decision") in _BY_HAND
        if is_refused:  # first, so that nothing that fails below can hold it up
            self._end_job(objects)
        if offers is None:  # the hub has not answered yet: a Job goes on, for as long as it is approved
            if not (old.ask and old.phase in WITH_JOB):
                self._end_job(objects)  # one that the last operator made, and did not get to record
                return None
            offer = Offer(ask=old.ask, attempt=old.attempt, stage="Running")
        if offer and not offer.is_over and old.phase != "Succeeded":
            new = self._advance(old.model_copy(update={"stopping_since": None}), offer, objects, now)
        else:
            new = self._close(old, offer, objects, now)
        if new.phase not in WITH_JOB and not is_refused:
            self._end_job(objects)
        head = job.audit_head(objects.pods[OWN_SITE], old.audit_head)
        self._write(old, new.model_copy(update={"audit_head": head}), now)
        # Approvals expire, slots come free and the FederatedSite changes, all without an event for this request.
        return _RECHECK_SECONDS if new.phase in WITH_JOB or (offer and not offer.is_over) else None

    def _advance(self, old: RequestStatus, offer: Offer, objects: ChildObjects, now: datetime) -> RequestStatus:
        ask, own = offer.ask, RequestSpec.model_validate(self._request["spec"])
        hospital, seen = self._reviewed(ask)
        new = old.model_copy(update={"ask": ask, "digest": ask.digest, "requester": ask.requester})
        new = new.model_copy(update={"attempt": offer.attempt, "dataset": seen.dataset, "summary": seen.summary})
        if own.decision in _BY_HAND:
            return _at(new, *_BY_HAND[own.decision])
        if seen.refusal or not seen.terms:
            return _at(new, "Denied", seen.refusal)
        if old.started and old.started != _fixed(ask):
            text = "The hub has changed an experiment that has run here; it must make a new one."
            return _at(new, "Denied", Problem(Ground.SPEC_REFUSED.value, text))
        if old.phase == "Failed" and old.attempt == offer.attempt:
            return new
        requests = self._link.requests().items()
        others = [(n, RequestSpec.model_validate(o["spec"])) for n, o in requests if dig(o, "spec", "wholeSchedule")]
        given = consent(ask, own, others, seen.standing, old.approval, timestamp(now))
        if not isinstance(given, Consent):
            return _at(new, "AwaitingApproval", given)
        new = new.model_copy(update={"approval": given})
        if now - self._link.heard > _ABANDONED:
            return _at(new, "Approved", _HUB_GONE)
        ends = Release("the hospital", __version__, PROTOCOL), Release("the hub", offer.release, offer.protocol)
        if not (old.started or hospital.image) and (why := mismatch(*ends)):
            text = f"It cannot start: {why}, or set the FederatedSite's image to the hub's release."
            return _at(new, "Queued", Problem(SiteCode.PROTOCOL_MISMATCH.value, text))
        if not self._slots.admit(self._owner.name, hospital.max_jobs, take=offer.stage == "Running"):
            return _at(new, "Queued")
        if offer.stage != "Running":
            return _at(new, "Approved")
        age = datetime.fromisoformat(self._request["metadata"]["creationTimestamp"]), now
        image = old.image or self._runtime.image
        runtime = self._runtime.model_copy(update={"image": hospital.image or image})
        view = job.run_job(objects, offer, seen.terms, given, self._link.membership, runtime, age)
        self._finished_since = (self._finished_since or now) if view.state == "Finished" else None
        if self._finished_since and now - self._finished_since > _LINGER and self._link.is_connected:
            objects.remove_job(OWN_SITE)  # the server still needs it
        pinned = image if view.state == "Starting" else old.image  # until then, a wrong registry can be corrected
        new = new.model_copy(update={"started": _fixed(ask), "image": pinned, **job.whereabouts(ask, seen.terms)})
        return _at(new, _JOB_PHASES.get(view.state, "Pending"), view.problem)

    def _close(self, old: RequestStatus, offer: Offer | None, objects: ChildObjects, now: datetime) -> RequestStatus:
        """A site that the server has sent home gets a moment to tidy its volume, or to say why it failed."""
        if old.phase in ("Denied", "Stopped", "Failed", "Succeeded", "Ended"):
            return old
        if (decision := dig(self._request, "spec", "decision")) in _BY_HAND:
            return _at(old, *_BY_HAND[decision])
        site = Site(name=OWN_SITE, data=Data(), state=State(claim_name=old.state_claim))
        view = objects.view(site, old.ask.uid if old.ask else "", objects.job(OWN_SITE))
        since = old.stopping_since or timestamp(now)
        if offer and view.state == "Starting" and since > timestamp(now - _FAREWELL):
            return old.model_copy(update={"stopping_since": since})
        if view.state == "Failed":
            return _at(old, "Failed", view.problem)
        if offer and offer.stage == "Succeeded" and view.state == "Finished":
            return _at(old, "Succeeded")
        text = "It failed at the hub, or went on without this hospital." if offer else "The hub no longer asks for it."
        return _at(old, "Ended").model_copy(update={"message": text})

    def _reviewed(self, ask: Ask) -> tuple[HospitalSpec, Review]:
        settings = dig(self._link.hospital, "spec") or {}
        hospital, membership = HospitalSpec.model_validate(settings), self._link.membership
        if not self._review or self._review[0] != (ask, settings):
            self._review = (ask, settings), review(ask, hospital, membership.name, membership.address)
        return hospital, self._review[1]

    def _end_job(self, objects: ChildObjects) -> None:
        """The pods are deleted here too, since a stop must not wait for the garbage collector."""
        objects.remove_all()
        for pod in objects.pods[OWN_SITE]:
            if not is_leaving(pod):
                self._kube.delete(pod)
        if not objects.pods[OWN_SITE]:
            self._slots.release(self._owner.name)

    def _write(self, old: RequestStatus, new: RequestStatus, now: datetime) -> None:
        generation = self._request["metadata"]["generation"]
        truths = {
            "Approved": new.phase in ("Approved", "Queued", "Succeeded", *WITH_JOB),
            "Succeeded": new.phase == "Succeeded",
        }
        conditions = [
            next_condition(old.conditions, kind, holds, new.reason or new.phase, new.message or "", generation, now)
            for kind, holds in truths.items()
        ]
        new = new.model_copy(update={"conditions": conditions, "observed_generation": generation})
        if new.model_dump() == old.model_dump():
            return
        self._request = self._kube.write_status(self._request, new.model_dump(mode="json", exclude_none=True))
        if (new.phase, new.reason) != (old.phase, old.reason) or not old.conditions:
            event = Event(new.reason or new.phase, f"{new.requester}: {new.message or new.phase}", bool(new.reason))
            emit(self._kube, self._owner, [event])
