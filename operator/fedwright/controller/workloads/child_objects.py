"""One pass over a resource's children, as far as it is the same at the hub and at a hospital."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from fedwright.api.resources.sites import Site
from fedwright.api.resources.status import Reason
from fedwright.common.errors import Problem
from fedwright.controller.runtime.config import Runtime
from fedwright.controller.runtime.converge import Converger, NameTakenError
from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import SITE, Object, Owner, dig, is_leaving, is_owned_by
from fedwright.controller.workloads import diagnose, observe
from fedwright.controller.workloads.diagnose import Subject
from fedwright.controller.workloads.observe import SiteView
from fedwright.controller.workloads.pods import launch_secret
from fedwright.controller.workloads.site_manifests import site_job, state_claim
from fedwright.transport.kube_api import ApiError

Files = Callable[[], dict[str, str]]
"""A pod's launch file and certificate. It is called only when their Secret must be made."""


class ChildObjects:
    def __init__(self, kube: Kube, converger: Converger, owner: Owner, cached: list[Object], now: datetime) -> None:
        self._kube, self._converger, self._owner, self._now = kube, converger, owner, now
        self._cached = {(obj["kind"], obj["metadata"]["name"]): obj for obj in cached}
        self.pods: dict[str | None, list[Object]] = defaultdict(list)
        """By site. The server's are under None."""
        for pod in (obj for obj in cached if obj["kind"] == "Pod"):
            self.pods[dig(pod, "metadata", "labels", SITE)].append(pod)
        self.unsettled = any(diagnose.is_new(obj, now) for obj in cached)
        """Whether something may change that no watch would report."""

    def run(self, site: Site, runtime: Runtime, uid: str, variant: str, files: Files) -> SiteView:
        """Keep a site's Job running for the experiment `uid`."""
        live = [pod for pod in self.pods[site.name] if not diagnose.is_over(pod)]
        try:
            secret = self.secret(site.name, variant, files)
            claim = state_claim(self._owner.namespace, site, runtime)
            if claim and not any(dig(pod, "spec", "nodeName") for pod in live):
                self._kube.get_or_create(claim)
            manifest = site_job(self._owner, site, runtime, secret)
            # A new Job waits for the last one's pod, so that two processes never share the site's state.
            waits = live and not (self._lookup(manifest) or self._kube.get(manifest))
            job = None if waits else self.ensure(manifest)
        except (ApiError, NameTakenError) as error:
            return SiteView(site.name, "Blocked", problem=self.refusal(diagnose.site_subject(site.name), error))
        for pod in live:
            # A sidecar keeps the pod alive after the site has crashed, and the Job would never try again.
            if observe.has_crashed(pod) and self._has_lingered(pod):
                self._kube.delete(pod)
        return self.view(site, uid, job)

    def view(self, site: Site, uid: str, job: Object | None) -> SiteView:
        return observe.site_view(site, uid, job, self.pods[site.name], self.events, self._now)

    def job(self, site: str) -> Object | None:
        job = self._cached.get(("Job", self._owner.child_name(site)))
        return job if job and is_owned_by(job, self._owner.uid) and not is_leaving(job) else None

    def remove_job(self, site: str) -> None:
        """The next call of `run` makes a new one."""
        if job := self.job(site):
            self._kube.delete(job)

    def remove_all(self) -> None:
        for child in self._cached.values():
            if is_owned_by(child, self._owner.uid) and not is_leaving(child):
                self._kube.delete(child)

    def secret(self, site: str | None, variant: str, files: Files) -> str:
        """Its name changes with `variant`, which covers whatever changes its content, and that replaces the pod."""
        name = self._owner.child_name(site, variant)
        self.ensure(launch_secret(self._owner, site, name), files)
        return name

    def ensure(self, manifest: Object, data: Files | None = None) -> Object | None:
        return self._converger.ensure(manifest, self._lookup(manifest), data)

    def events(self, obj: Object) -> list[Object]:
        self.unsettled = True
        selector = f"involvedObject.uid={obj['metadata']['uid']}"
        events = self._kube.find("v1", "Event", self._owner.namespace, fieldSelector=selector)
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def refusal(self, subject: Subject, error: ApiError | NameTakenError) -> Problem:
        self.unsettled = True
        if isinstance(error, NameTakenError):
            return subject.problem(Reason.NAME_TAKEN, f"{error}; delete it, or create the experiment again")
        if not error.is_refusal:
            raise error
        return diagnose.refused(subject, str(error))

    def _has_lingered(self, pod: Object) -> bool:
        self.unsettled = True
        ended = dig(diagnose.container(pod), "state", "terminated", "finishedAt")
        return bool(ended) and self._now - datetime.fromisoformat(ended) > diagnose.PATIENCE

    def _lookup(self, manifest: Object) -> Object | None:
        return self._cached.get((manifest["kind"], manifest["metadata"]["name"]))
