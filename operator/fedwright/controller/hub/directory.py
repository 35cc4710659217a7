"""Who the members are, and what each last said. It is a cache: a new operator hears it all again within seconds."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from fedwright.api.messages.membership import Report
from fedwright.api.messages.protocol import PROTOCOL, Release, mismatch
from fedwright.api.resources.member import MEMBER
from fedwright.controller.runtime.controllers import Cache
from fedwright.controller.runtime.objects import Object, dig, is_leaving

SILENCE = timedelta(seconds=60)


@dataclass(frozen=True)
class Contact:
    time: datetime
    release: str
    mismatch: str | None = None
    datasets: list[str] = field(default_factory=list)
    reports: dict[str, Report] | None = None
    """By experiment, or None until the member has reported."""
    protocol: int = PROTOCOL
    """Its training protocol."""


def too_old(contact: Contact, release: str, protocol: int) -> str | None:
    """Why a member cannot take part in what a release of the hub runs, if so. A newer member says that itself."""
    if contact.mismatch or contact.protocol >= protocol:
        return contact.mismatch
    return mismatch(Release("the hospital", contact.release, contact.protocol), Release("the hub", release, protocol))


def key_of(member: Object | None) -> str:
    """The fingerprint of the one key that may speak for a member, or nothing."""
    return dig(member, "status", "enrolment", "key") or ""


def is_granted(member: Object | None, namespace: str) -> bool:
    return namespace in (dig(member, "spec", "namespaces") or [])


class MemberDirectory:
    def __init__(self, cache: Cache) -> None:
        self._cache, self._started = cache, datetime.now(UTC)
        self._contacts: dict[str, Contact] = {}

    def member(self, name: str) -> Object | None:
        named = (obj for obj in self._cache.resources(MEMBER) if obj["metadata"]["name"] == name)
        return next((obj for obj in named if not is_leaving(obj)), None)

    def contact(self, member: Object) -> Contact | None:
        return self._contacts.get(member["metadata"]["uid"])

    def is_silent(self, member: Object, now: datetime) -> bool:
        """Members get time to find a new operator, unless the last one had given up on them."""
        if contact := self.contact(member):
            return now - contact.time > SILENCE
        enrolled = datetime.fromisoformat(member["status"]["enrolment"]["time"])
        return dig(member, "status", "phase") == "Silent" or now - max(self._started, enrolled) > SILENCE

    def record(self, member: Object, contact: Contact) -> set[str]:
        """Returns the experiments whose reports have changed."""
        last = self.contact(member)
        before = last.reports if last else None
        contact = replace(contact, reports=before) if contact.reports is None else contact
        self._contacts[member["metadata"]["uid"]] = contact
        if not last or self._is_news(last, contact):
            self._cache.wake(member["metadata"]["uid"])
        old, new = before or {}, contact.reports or {}
        return {uid for uid in {*old, *new} if old.get(uid) != new.get(uid)}

    @staticmethod
    def _is_news(last: Contact, contact: Contact) -> bool:
        same = replace(last, time=contact.time, reports=contact.reports) == contact
        return not same or contact.time - last.time > SILENCE
