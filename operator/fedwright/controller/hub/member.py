"""A FederatedMember's status, from what its hospital last said."""

from datetime import UTC, datetime, timedelta

from fedwright import __version__
from fedwright.api.messages.protocol import PROTOCOL
from fedwright.api.resources.member import MemberStatus
from fedwright.controller.hub.directory import MemberDirectory, too_old
from fedwright.controller.runtime.conditions import next_condition
from fedwright.controller.runtime.events import Event, emit
from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import Object, Owner, dig, timestamp

_RECHECK_SECONDS = 15.0
_COARSE = timedelta(minutes=10)


def member_status(member: Object, directory: MemberDirectory, hub: str, now: datetime) -> MemberStatus:
    old, name = MemberStatus.model_validate(member.get("status", {})), member["metadata"]["name"]
    contact, expires = directory.contact(member), dig(member, "spec", "invitation", "expires") or ""
    update: dict[str, object] = {"hub": hub}
    if not old.enrolment and expires >= timestamp(now):
        update |= {"phase": "Invited", "message": f"Its invitation holds until {expires}."}
    elif not old.enrolment:
        update |= {"phase": "Uninvited", "message": f"It has no valid invitation; run `fedwright invite {name}`."}
    elif directory.is_silent(member, now):
        update |= {"phase": "Silent", "message": "It has stopped calling; its FederatedSite's status says why."}
        update["last_contact"] = timestamp(contact.time) if contact else old.last_contact
    elif contact:
        why = too_old(contact, __version__, PROTOCOL)
        update |= {"phase": "Incompatible" if why else "Connected", "message": why}
        update |= {"release": contact.release, "datasets": contact.datasets}
        if update["phase"] != old.phase or (old.last_contact or "") < timestamp(now - _COARSE):
            update["last_contact"] = timestamp(contact.time)
    new = old.model_copy(update=update)
    holds, generation = new.phase == "Connected", member["metadata"]["generation"]
    connected = next_condition(old.conditions, "Connected", holds, new.phase, new.message or "", generation, now)
    return new.model_copy(update={"conditions": [connected]})


def reconcile_member(kube: Kube, directory: MemberDirectory, hub: str, member: Object, _: list[Object]) -> float:
    old = MemberStatus.model_validate(member.get("status", {}))
    if (new := member_status(member, directory, hub, datetime.now(UTC))) != old:
        kube.write_status(member, new.model_dump(mode="json", exclude_none=True))
        if [each.reason for each in old.conditions] != [new.phase]:
            is_wrong = new.phase in ("Silent", "Incompatible")
            emit(kube, Owner.of(member), [Event(new.phase, new.message or "It is connected.", is_wrong)])
    return _RECHECK_SECONDS
