"""What a member's site enters in its hospital's audit log."""

import hashlib
import logging
from contextlib import suppress

from flwr.app import RecordDict

from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.planning.plan import POOLED
from fedwright.common.errors import SiteCode, SiteError
from fedwright.privacy.audit import FILE_NAME, AuditLog
from fedwright.storage.state_volume import Volume
from fedwright.transport import records

log = logging.getLogger(__name__)


class SiteEntries:
    """It does nothing at a site whose owner runs the experiment."""

    def __init__(self, launch: SiteLaunch, volume: Volume) -> None:
        self._launch, self._file = launch, volume.dataset(launch.dataset) / FILE_NAME
        self._log = AuditLog(self._file) if launch.site != POOLED and launch.spec.site(launch.site).member else None
        self._approval = launch.approval

    def note(self, direction: str, kind: str, content: RecordDict) -> None:
        """Raises unless the entry is on disk, so that nothing leaves unrecorded."""
        if self._log is None:
            return
        digest, size = hashlib.sha256(), 0
        for part in records.parts(content):
            digest.update(part)
            size += len(part)
        experiment = f"{self._launch.name} ({self._launch.uid})"
        try:
            if approval := self._approval:
                facts = approval.model_dump(exclude={"time"})
                self._log.append(experiment, "approved", **facts, approved=approval.time)
                self._approval = None
            head = self._log.append(experiment, direction, message=kind, bytes=size, sha256=digest.hexdigest())
        except OSError as error:
            raise SiteError(SiteCode.STATE_UNWRITABLE, f"cannot add to the audit log {self._file}: {error}") from error
        # Outside the volume, where whoever could rewrite the log does not reach.
        log.info("%s", head)
        if self._launch.termination_log:
            with suppress(OSError):
                self._launch.termination_log.write_text(str(head))
