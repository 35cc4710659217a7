"""One pass over a running experiment's children: make them right, then see how they are."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from http import HTTPStatus

from fedwright.api.experiment import ExperimentSpec
from fedwright.api.launch import Launch
from fedwright.api.sites import Site
from fedwright.api.status import ExperimentStatus, Reason
from fedwright.controller import diagnose, observe
from fedwright.controller.config import Runtime
from fedwright.controller.converge import Converger, NameTakenError
from fedwright.controller.diagnose import SERVER, Problem, Subject
from fedwright.controller.kube import ApiError, Kube
from fedwright.controller.objects import SITE, Object, Owner, condition, dig, endpoint, is_leaving, is_owned_by
from fedwright.controller.observe import SiteView
from fedwright.controller.pods import launch_data, launch_secret
from fedwright.controller.server_manifests import (
    PORT,
    server_address,
    server_deployment,
    server_launch,
    server_service,
)
from fedwright.controller.site_manifests import site_job, site_launch, state_claim
from fedwright.transport.certificates import Credentials, Identity, issue

_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class Children:
    def __init__(
        self,
        kube: Kube,
        converger: Converger,
        authority: Credentials,
        runtime: Runtime,
        owner: Owner,
        spec: ExperimentSpec,
        cached: list[Object],
        now: datetime,
    ) -> None:
        self._kube, self._converger, self._authority, self._runtime = kube, converger, authority, runtime
        self._owner, self._spec, self._now = owner, spec, now
        self._cached = {(obj["kind"], obj["metadata"]["name"]): obj for obj in cached}
        self._pods: dict[str | None, list[Object]] = defaultdict(list)
        for pod in (obj for obj in cached if obj["kind"] == "Pod"):
            self._pods[dig(pod, "metadata", "labels", SITE)].append(pod)
        self.address: str | None = None
        """Where the server can be called, once its pod is ready."""
        self.unsettled = any(diagnose.is_new(obj, now) for obj in cached)
        """Whether something may change that no watch would report."""

    def server(self, status: ExperimentStatus) -> Problem | None:
        assert status.results
        results, storage = status.results, status.storage_secret
        variant = bool(storage), self._spec.min_sites, self._spec.deadlines.model_dump(exclude_defaults=True)
        try:
            secret = self._secret(None, lambda: server_launch(self._owner, self._spec, results, storage), *variant)
            service = self._ensure(server_service(self._owner))
            deployment = self._ensure(server_deployment(self._owner, self._spec.server, self._runtime, secret, storage))
        except (ApiError, NameTakenError) as error:
            return self._refusal(SERVER, error)
        if service and any(condition(pod, "Ready") and not is_leaving(pod) for pod in self._pods[None]):
            self.address = endpoint(service["spec"]["clusterIP"], PORT)
        return observe.server_problem(deployment, self._pods[None], self._events, self._now)

    def site(self, site: Site) -> SiteView:
        owner, pods = self._owner, self._pods[site.name]
        live = [pod for pod in pods if not diagnose.is_over(pod)]
        try:
            secret = self._secret(
                site.name, lambda: site_launch(owner.name, owner.uid, self._spec, site, server_address(owner))
            )
            claim = state_claim(owner.namespace, site, self._runtime)
            if claim and not any(dig(pod, "spec", "nodeName") for pod in live):
                self._kube.get_or_create(claim)
            manifest = site_job(owner, site, self._runtime, secret)
            # A new Job waits for the last one's pod, so that two processes never share the site's state.
            waits = live and not (self._lookup(manifest) or self._kube.get(manifest))
            job = None if waits else self._ensure(manifest)
        except (ApiError, NameTakenError) as error:
            return SiteView(site.name, "Blocked", problem=self._refusal(diagnose.site_subject(site.name), error))
        for pod in live:
            # A sidecar keeps the pod alive after the site has crashed, and the Job would never try again.
            if observe.has_crashed(pod) and self._has_lingered(pod):
                self._kube.delete(pod)
        return observe.site_view(site, owner.uid, job, pods, self._events, self._now)

    def remove_job(self, site: str) -> None:
        """The next call of `site` makes a new one."""
        job = self._cached.get(("Job", self._owner.child_name(site)))
        if job and is_owned_by(job, self._owner.uid) and not is_leaving(job):
            self._kube.delete(job)

    def _has_lingered(self, pod: Object) -> bool:
        self.unsettled = True
        ended = dig(diagnose.container(pod), "state", "terminated", "finishedAt")
        return bool(ended) and self._now - datetime.fromisoformat(ended) > diagnose.PATIENCE

    def _secret(self, site: str | None, launch: Callable[[], Launch], *variant: object) -> str:
        """Its name changes with whatever changes its content, and the new name replaces the pod."""
        name = self._owner.child_name(site, f"{self._authority.ca.decode()}{variant}")
        identity = Identity(self._owner.uid, "site", site) if site else Identity(self._owner.uid, "server")
        manifest = launch_secret(self._owner, site, name)
        self._ensure(manifest, lambda: launch_data(launch(), issue(self._authority, identity)))
        return name

    def _lookup(self, manifest: Object) -> Object | None:
        return self._cached.get((manifest["kind"], manifest["metadata"]["name"]))

    def _ensure(self, manifest: Object, data: Callable[[], dict[str, str]] | None = None) -> Object | None:
        return self._converger.ensure(manifest, self._lookup(manifest), data)

    def _events(self, obj: Object) -> list[Object]:
        self.unsettled = True
        selector = f"involvedObject.uid={obj['metadata']['uid']}"
        events = self._kube.find("v1", "Event", self._owner.namespace, fieldSelector=selector)
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def _refusal(self, subject: Subject, error: ApiError | NameTakenError) -> Problem:
        self.unsettled = True
        if isinstance(error, NameTakenError):
            return subject.problem(Reason.NAME_TAKEN, f"{error}; delete it, or create the experiment again")
        if error.status not in _REFUSALS:
            raise error
        return diagnose.refused(subject, str(error))
