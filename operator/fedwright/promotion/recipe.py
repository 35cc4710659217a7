"""The part of a spec that decides what is trained."""

import hashlib
import json
from typing import Any

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.placement import SitePlacement

_WHERE_AND_WHEN = ("storage", "server", "deadlines", "min_sites", "suspend", "ttl_seconds_after_finished")
# Data may move, since the fingerprints notice if it changes.
INCIDENTAL: dict[str, Any] = {
    **dict.fromkeys(_WHERE_AND_WHEN, True),
    "sites": {
        "__all__": {
            **dict.fromkeys((*SitePlacement.model_fields, "gpus", "state"), True),
            "data": {"claim_name", "path"},
        }
    },
}


def spec_digest(spec: ExperimentSpec) -> str:
    """Without defaults, so that a release that adds a field changes no digest."""
    exclude = INCIDENTAL | {"promotion": {"registry", "skip_unchanged"}}
    recipe = spec.model_dump(mode="json", exclude=exclude, exclude_defaults=True)
    recipe["sites"].sort(key=lambda site: site["name"])
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()
