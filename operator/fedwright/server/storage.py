"""Opening the storage that a server writes to."""

import time

from fedwright.api.messages.launch import ServerLaunch
from fedwright.common.errors import FedwrightError
from fedwright.server.progress import Tracker
from fedwright.storage import Reason, Storage, open_storage

_OUTAGE_SECONDS, _WAKING_SECONDS = 300, 20


def open_when_reachable(url: str, launch: ServerLaunch, tracker: Tracker, *, swaps: bool = False) -> Storage:
    """A refusal fails at once. An outage is waited out, since this server may be resuming in the middle of one."""
    storage, patience = open_storage(url, launch.credentials), min(_OUTAGE_SECONDS, launch.spec.deadlines.join_seconds)
    started, last_outage = time.monotonic(), float("-inf")
    while True:
        try:
            storage.probe(swaps=swaps)
            tracker.update(warnings=[])
            return storage
        except FedwrightError as error:
            now = time.monotonic()
            if error.reason == Reason.UNREACHABLE:
                last_outage = now
            # A store that is starting may not know its keys and buckets yet.
            if now - started > patience or now - last_outage > _WAKING_SECONDS:
                raise
            tracker.update(warnings=[f"The server {error}. It tries again for {patience} s."])
            time.sleep(0.5)
