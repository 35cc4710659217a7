"""The labels and annotations of a Job or Deployment and of its pods: the experiment's, the placement's, then ours."""

import re

from fedwright.api.resources.placement import Placement
from fedwright.controller.runtime.objects import Object, Owner, dig, is_leaving

KEPT_BACK = (
    "^(([^/]+[.])?(fedwright[.]io|argoproj[.]io|helm[.]sh|fluxcd[.]io|k14s[.]io|cattle[.]io|cli-utils[.]sigs[.]k8s[.]io"
    "|config[.]k8s[.]io|(kubectl|applyset|config|batch|deployment)[.]kubernetes[.]io)/.*"
    "|app[.]kubernetes[.]io/(name|instance|version|component|managed-by)|kubernetes[.]io/change-cause"
    "|controller-uid|job-name|pod-template-hash)$"
)
"""What tools track a resource by. On a child, it would make them count that child as theirs, and prune it.

The chart's policy-placement.yaml has the same pattern.
"""

_KUEUE = "kueue.x-k8s.io/"
_QUEUE = f"{_KUEUE}queue-name"


def _inherited(own: dict[str, str], site: str | None) -> dict[str, str]:
    """The server stays out of the sites' queue, where it could wait for quota that they hold while waiting for it."""
    passed = {key: value for key, value in own.items() if not re.match(KEPT_BACK, key)}
    return {key: value for key, value in passed.items() if site or not key.startswith(_KUEUE)}


def for_pod(owner: Owner, site: str | None, placement: Placement) -> Object:
    labels = _inherited(owner.own_labels, site) | placement.labels | owner.labels(site)
    annotations = _inherited(owner.own_annotations, site) | placement.annotations
    return {"labels": labels} | ({"annotations": annotations} if annotations else {})


def for_workload(owner: Owner, site: str | None, placement: Placement, inputs: str) -> Object:
    ours, pod = owner.metadata(site, inputs=inputs), for_pod(owner, site, placement)
    return ours | {key: pod.get(key, {}) | ours[key] for key in ("labels", "annotations")}


def is_queued(job: Object, pods: list[Object]) -> bool:
    """Whether Kueue has suspended the Job, or some other queue holds its pod at a scheduling gate."""
    conditions = (each for pod in pods if not is_leaving(pod) for each in dig(pod, "status", "conditions") or [])
    is_gated = any(each.get("reason") == "SchedulingGated" for each in conditions)
    return is_gated or bool(dig(job, "spec", "suspend") and dig(job, "metadata", "labels", _QUEUE))
