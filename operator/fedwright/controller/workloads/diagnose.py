"""Reads pods and their events, and says what is wrong and how to fix it."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from fedwright.api.resources.placement import GPU_PATTERN
from fedwright.api.resources.status import Reason
from fedwright.common.errors import Problem, SiteCode
from fedwright.controller.runtime.objects import Object, condition, dig, is_leaving
from fedwright.controller.workloads.pods import CONTAINER

PATIENCE = timedelta(seconds=12)
"""How long a new pod may wait for its volumes before that counts as a problem."""

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_START_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_UNBOUND = re.compile("unbound immediate PersistentVolumeClaims|find available persistent volumes")
_QUOTE_LENGTH = 400


@dataclass(frozen=True)
class Subject:
    """The server or a site, as messages speak of it."""

    title: str
    field: str

    def problem(self, reason: str, text: str, quote: str = "", *, final: bool = False) -> Problem:
        said = f" Kubernetes says: {quote[:_QUOTE_LENGTH]}" if quote else ""
        return Problem(str(reason), f"{self.title}: {text}.{said}", final)


SERVER = Subject("The server", "spec.server")


def site_subject(name: str) -> Subject:
    return Subject(f"Site {name}", "the site")


def site_failure(site: str, code: SiteCode, uid: str, claim: str | None, *, final: bool) -> Problem:
    details = f". Details are in experiments/{uid}/error.txt on the claim {claim}" if claim else ""
    return site_subject(site).problem(code, code.advice + details, final=final)


def container(pod: Object) -> Object:
    """The status of fedwright's own container, whatever sidecars were added."""
    return next((each for each in dig(pod, "status", "containerStatuses") or [] if each["name"] == CONTAINER), {})


def is_new(obj: Object, now: datetime) -> bool:
    return now - datetime.fromisoformat(obj["metadata"]["creationTimestamp"]) < PATIENCE


def is_over(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_mounting(pod: Object) -> bool:
    """Whether it is on a node and not yet started, when only its events say why."""
    waiting = dig(container(pod), "state", "waiting", "reason")
    return waiting in ("ContainerCreating", "PodInitializing") and not is_leaving(pod)


def blocked(subject: Subject, pod: Object, events: list[Object], now: datetime) -> Problem | None:
    """Why a pod cannot start."""
    if unscheduled := condition(pod, "PodScheduled", "False"):
        if unscheduled.get("reason") == "SchedulingGated":
            return None
        return _unschedulable(subject, unscheduled.get("message", ""), is_new(pod, now))
    waiting = dig(container(pod), "state", "waiting") or {}
    if waiting.get("reason") in _PULL_FAILURES:
        # The kubelet's own words alternate between the error and its back-off, which would rewrite status for ever.
        text = (
            f"its node cannot pull the image {container(pod).get('image')}; push it, or correct the chart's"
            " image.registry and runtime.pullSecrets (`kubectl describe pod` has the registry's answer)"
        )
        return subject.problem(Reason.IMAGE_PULL_FAILED, text)
    if waiting.get("reason") in _START_FAILURES:
        text = "its container cannot start; check the chart's runtime values"
        return subject.problem(Reason.START_FAILED, text, waiting.get("message", ""))
    if not events or events[-1].get("type") != "Warning":
        return None
    said = events[-1].get("message", "")
    if "failed to sync secret cache" in said:  # a busy kubelet, which tries again at once
        return None
    if missing := re.search(r'volume "storage".*secret "([^"]+)" not found', said):
        text = f"the Secret {missing[1]} does not exist; create it in this namespace, or correct storage.secretName"
        return subject.problem(Reason.SECRET_MISSING, text)
    if is_new(pod, now):
        return None
    if events[-1].get("reason") in ("FailedMount", "FailedAttachVolume"):
        text = (
            "a volume cannot be mounted; check it, and if another experiment uses the same claim on another node,"
            " wait for that one or give both the same nodeSelector"
        )
        return subject.problem(Reason.MOUNT_FAILED, text, said)
    return subject.problem(Reason.START_FAILED, "its pod cannot start; check the node", said)


def _unschedulable(subject: Subject, said: str, new: bool) -> Problem | None:
    said = re.split(" no new claims| preemption:", said)[0]
    if missing := re.search(r'persistentvolumeclaim "([^"]+)" not found', said):
        text = f"the volume claim {missing[1]} does not exist; create it in this namespace"
        return subject.problem(Reason.CLAIM_MISSING, text)
    if _UNBOUND.search(said):
        text = (
            "its data or state claim has no volume (`kubectl get pvc` shows which); add a PersistentVolume for it,"
            " or a default StorageClass"
        )
        return None if new else subject.problem(Reason.CLAIM_UNBOUND, text, said)
    if lacking := re.search(f"Insufficient ({GPU_PATTERN})", said):
        text = (
            f"no node that it may use has a free GPU of the kind {lacking[1]}; free or add one, check the NVIDIA"
            " device plugin, or change the site's gpuResource, nodeSelector and tolerations"
        )
        return subject.problem(Reason.GPU_UNAVAILABLE, text, said)
    text = f"no node fits it; change the nodeSelector, tolerations or resources of {subject.field}"
    return subject.problem(Reason.UNSCHEDULABLE, text, said)


def out_of_memory(subject: Subject, terminated: Object) -> Problem | None:
    killed_at_start = terminated.get("reason") == "StartError" and "OOM" in terminated.get("message", "")
    if terminated.get("reason") != "OOMKilled" and not killed_at_start:
        return None
    text = f"it was killed for lack of memory; raise resources.limits.memory of {subject.field}"
    return subject.problem(Reason.OOM_KILLED, text)


def refused(subject: Subject, said: str) -> Problem:
    text = (
        "Kubernetes refused to create it; check the namespace's quota and policies, and the nodeSelector,"
        f" tolerations and resources of {subject.field}"
    )
    # Each attempt has a new random pod name, which would make the same refusal look like news.
    return subject.problem(Reason.REFUSED, text, re.sub(r'\b([Pp]ods?) "[^"]+"', r"\1", said))
