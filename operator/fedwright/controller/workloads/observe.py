"""What the server's and the sites' objects say about them. Pure functions."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from fedwright.api.resources.sites import Site
from fedwright.api.resources.status import Reason, SiteState
from fedwright.common.errors import EXIT_BAD_INPUT, Problem, SiteCode
from fedwright.controller.runtime.objects import Object, condition, dig, is_leaving, is_owned_by
from fedwright.controller.workloads import diagnose, pod_metadata
from fedwright.controller.workloads.diagnose import SERVER, container
from fedwright.controller.workloads.site_manifests import state_claim_name

Events = Callable[[Object], list[Object]]
"""An object's events, oldest first. Asking costs a request, and makes the operator look again soon."""


@dataclass(frozen=True)
class SiteView:
    name: str
    state: SiteState = "Pending"
    node: str | None = None
    problem: Problem | None = None


def _by_age(pods: list[Object]) -> list[Object]:
    return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])


def _blocked(subject: diagnose.Subject, pod: Object, events: Events, now: datetime) -> Problem | None:
    return diagnose.blocked(subject, pod, events(pod) if diagnose.is_mounting(pod) else [], now)


def server_problem(deployment: Object | None, pods: list[Object], events: Events, now: datetime) -> Problem | None:
    if deployment and (failure := condition(deployment, "ReplicaFailure")):
        return diagnose.refused(SERVER, failure.get("message", ""))
    live = _by_age([pod for pod in pods if not is_leaving(pod) and not diagnose.is_over(pod)])
    if not live or container(live[-1]).get("ready"):
        return None
    pod, status = live[-1], container(live[-1])
    ended = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
    if not ended:
        return _blocked(SERVER, pod, events, now)
    text = f"it ended with status {ended['exitCode']} and will be restarted; read `kubectl logs -p {_name(pod)}`"
    return diagnose.out_of_memory(SERVER, ended) or SERVER.problem(Reason.SERVER_CRASHED, text)


def _name(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def has_crashed(pod: Object) -> bool:
    """Whether its site ended in an error of its own, and not because the pod was evicted or deleted."""
    if is_leaving(pod) or condition(pod, "DisruptionTarget"):
        return False
    return bool(dig(container(pod), "state", "terminated", "exitCode")) or dig(pod, "status", "phase") == "Failed"


def _crash(site: Site, uid: str, pod: Object) -> Problem:
    subject = diagnose.site_subject(site.name)
    ended = dig(container(pod), "state", "terminated") or {}
    if problem := diagnose.out_of_memory(subject, ended):
        return problem
    if dig(pod, "status", "reason") or ended.get("reason") == "StartError":
        said = dig(pod, "status", "message") or ended.get("message", "")
        return subject.problem(Reason.START_FAILED, "its node did not run it; check the node and its resources", said)
    # Only a known code is taken from the container, so that nothing of the site's data can reach status.
    code = next((code for code in SiteCode if code == ended.get("message", "").strip()), SiteCode.INTERNAL)
    final = ended.get("exitCode") == EXIT_BAD_INPUT
    return diagnose.site_failure(site.name, code, uid, state_claim_name(site), final=final)


def site_view(site: Site, uid: str, job: Object | None, pods: list[Object], events: Events, now: datetime) -> SiteView:
    """A site as Kubernetes sees it. Only the server knows whether a `Starting` one is connected."""
    if job is None:
        return SiteView(site.name)
    subject = diagnose.site_subject(site.name)
    pods = _by_age([pod for pod in pods if is_owned_by(pod, job["metadata"]["uid"])])
    node = dig(pods[-1], "spec", "nodeName") if pods else None
    crash = next((_crash(site, uid, pod) for pod in reversed(pods) if has_crashed(pod)), None)

    def view(state: SiteState, problem: Problem | None = None) -> SiteView:
        return SiteView(site.name, state, node, problem)

    if crash and crash.final:
        return view("Failed", crash)
    if failed := condition(job, "Failed"):
        text = "its Job failed; check its node and resources"
        last = crash or subject.problem(SiteCode.INTERNAL, text, failed.get("message", ""))
        return view("Failed", Problem(last.reason, f"{last.message} It has no retries left.", final=True))
    if condition(job, "Complete"):
        return view("Finished")
    if pod_metadata.is_queued(job, pods):
        return view("Queued")
    if dig(job, "spec", "suspend"):
        return view("Blocked", subject.problem(Reason.JOB_SUSPENDED, f"its Job {_name(job)} is suspended; resume it"))
    if not pods:
        refusals = [] if diagnose.is_new(job, now) else [e for e in events(job) if e.get("reason") == "FailedCreate"]
        return view("Blocked", diagnose.refused(subject, refusals[-1]["message"])) if refusals else view("Pending")
    pod = pods[-1]
    if dig(container(pod), "state", "terminated", "exitCode") == 0:
        return view("Finished")
    if is_leaving(pod) or diagnose.is_over(pod) or has_crashed(pod):
        return view("Restarting", crash)
    if problem := _blocked(subject, pod, events, now):
        return view("Blocked", problem)
    return view("Starting" if dig(container(pod), "state", "running") is not None else "Pending", crash)
