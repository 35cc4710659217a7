"""Keeps a masked run from training as any other run did.

Training is repeatable. From the same first weights and seed, a site whose data is unchanged sends the same update
again. A server that has seen those updates before, in the clear or in another sum, could subtract them from this sum
and be left with the update of the one site that is new or has changed.
"""

import hashlib
from typing import Literal

from pydantic import ValidationError

from fedwright.api.base import Document
from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.planning.plan import Run, is_masked
from fedwright.common.errors import SiteCode, SiteError
from fedwright.data.splits.assignments import locked
from fedwright.storage.state_volume import Volume


class _FirstMasked(Document):
    format: Literal[1] = 1
    experiment: str


class Seeds:
    """One run keeps the spec's seed, so that whoever holds all the data can check masking against an unmasked run."""

    def __init__(self, launch: SiteLaunch, volume: Volume) -> None:
        self._uid, self._spec = launch.uid, launch.spec
        masked = launch.spec.privacy.secure_aggregation
        one_owner = not any(site.member for site in launch.spec.sites)
        self._keeps_first = masked and one_owner and _first_masked(launch, volume) == launch.uid

    def of(self, run: Run) -> int:
        if not is_masked(self._spec, run) or (self._keeps_first and run.index == 0):
            return run.seed
        return int.from_bytes(hashlib.sha256(f"{self._uid}/{run.index}/{run.seed}".encode()).digest()[:7])


def _first_masked(launch: SiteLaunch, volume: Volume) -> str:
    file = volume.dataset(launch.dataset) / "masked.json"
    with locked(file.parent):
        if not file.exists():
            volume.write(file, _FirstMasked(experiment=launch.uid).model_dump_json().encode())
        try:
            return _FirstMasked.model_validate_json(file.read_bytes()).experiment
        except ValidationError as error:
            raise SiteError(SiteCode.STATE_LOST, f"{file} is damaged; restore it") from error
