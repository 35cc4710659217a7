"""Which requests may have a Job, under the hospital's `maxJobs`."""

import threading

from fedwright.api.resources.request import WITH_JOB
from fedwright.controller.hospital.link import Link
from fedwright.controller.runtime.objects import dig


class Slots:
    """Requests are reconciled side by side, so status alone would give two of them the last slot."""

    def __init__(self, link: Link) -> None:
        self._link, self._lock = link, threading.Lock()
        self._taken: set[str] = set()

    def admit(self, name: str, limit: int, *, take: bool) -> bool:
        with self._lock:
            phases = {each: dig(obj, "status", "phase") for each, obj in self._link.requests().items()}
            self._taken = {each for each, phase in phases.items() if phase in WITH_JOB or each in self._taken}
            ahead = set(self._taken)
            # Every hospital follows the hub's order, or two experiments would each hold a slot that the other needs.
            for each, offer in (self._link.offers or {}).items():
                if each == name:
                    break
                if offer.stage == "Running" and phases.get(each) in ("Approved", "Queued"):
                    ahead.add(each)
            is_admitted = name in self._taken or len(ahead) < limit
            if is_admitted and take:
                self._taken.add(name)
            return is_admitted

    def release(self, name: str) -> None:
        with self._lock:
            self._taken.discard(name)
