"""Correcting a spec before any round is stored. Pure functions.

A corrected experiment starts again under a new UID. So nothing that was trained, stored or approved under the old spec
is taken for its own.
"""

import uuid
from typing import Any

from fedwright.api.resources.experiment import MUTABLE
from fedwright.api.resources.status import ExperimentStatus
from fedwright.controller.runtime.objects import Object, dig, digest


def fixed_fields_digest(experiment: Object) -> str:
    """Of what is trained, as its author wrote it."""
    return digest(_without_mutable(experiment["spec"], ""))


def is_corrected(experiment: Object) -> bool:
    """Whether its status is still that of an earlier spec."""
    recorded = dig(experiment, "status", "specDigest")
    return recorded is not None and recorded != fixed_fields_digest(experiment)


def restarted(experiment: Object, old: ExperimentStatus) -> ExperimentStatus:
    metadata = experiment["metadata"]
    return ExperimentStatus(
        spec_digest=fixed_fields_digest(experiment),
        corrected_uid=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{metadata['uid']}/{metadata['generation']}")),
        attempt=old.attempt + 1,
        conditions=old.conditions,
    )


def with_admitted_secret(experiment: Object, old: ExperimentStatus, default: str) -> ExperimentStatus:
    """While a spec can be corrected, admission checks an edit against the chart's Secret, not the one on record."""
    spec = experiment["spec"]
    is_edited = old.observed_generation != experiment["metadata"]["generation"]
    is_named = dig(spec, "storage", "secretName") or dig(spec, "server", "serviceAccountName")
    if old.spec_digest and old.results and is_edited and not is_named:
        return old.model_copy(update={"storage_secret": default or None})
    return old


def _without_mutable(node: Any, prefix: str) -> Any:
    if isinstance(node, list):
        return [_without_mutable(item, prefix.removesuffix(".") + "[].") for item in node]
    if isinstance(node, dict):
        kept = (key for key in node if prefix + key not in MUTABLE)
        return {key: _without_mutable(node[key], f"{prefix}{key}.") for key in kept}
    return node
