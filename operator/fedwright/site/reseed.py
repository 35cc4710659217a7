"""Keeps two masked experiments on one data set from training alike.

Training is repeatable. From the same first weights and seed, every site whose data is unchanged would send the same
update again, and the difference of the server's two sums would be the one changed site's.
"""

from typing import Literal

from pydantic import ValidationError

from fedwright.api.base import Document
from fedwright.api.launch import SiteLaunch
from fedwright.data.state import locked
from fedwright.errors import SiteCode, SiteError
from fedwright.site.volume import Volume

_SEEDS = 2**32  # more than a spec's seed and its repeats reach


class _Masked(Document):
    format: Literal[1] = 1
    experiments: list[str] = []


def seed_offset(launch: SiteLaunch, volume: Volume) -> int:
    """Nothing for a data set's first masked experiment, and another amount for each later one."""
    if not launch.spec.privacy.secure_aggregation:
        return 0
    file = volume.dataset(launch.dataset) / "masked.json"
    with locked(file.parent):
        try:
            known = _Masked.model_validate_json(file.read_bytes() if file.exists() else "{}").experiments
        except ValidationError as error:
            raise SiteError(SiteCode.STATE_LOST, f"{file} is damaged; restore it") from error
        if launch.uid not in known:
            known.append(launch.uid)
            volume.write(file, _Masked(experiments=known).model_dump_json().encode())
    return _SEEDS * known.index(launch.uid)
