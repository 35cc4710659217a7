"""One experiment's reconcile: from what exists to what should, then one status write, then events."""

from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from fedwright.api.messages.progress import Progress
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.status import ExperimentStatus, Reason
from fedwright.api.rules.experiment import violations
from fedwright.controller.experiments.children import Children
from fedwright.controller.experiments.correction import (
    fixed_fields_digest,
    is_corrected,
    restarted,
    with_admitted_secret,
)
from fedwright.controller.experiments.quorum import dropped
from fedwright.controller.experiments.server_manifests import PORT
from fedwright.controller.experiments.status import (
    Observation,
    announce,
    at_rest,
    invalid,
    next_status,
    pin,
    with_progress,
)
from fedwright.controller.hub.directory import MemberDirectory
from fedwright.controller.hub.remote import enrolment_of, has_enough, member_view
from fedwright.controller.runtime.conditions import spec_errors
from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.converge import Converger
from fedwright.controller.runtime.events import Event, emit
from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import SITE, Object, Owner, dig, is_leaving, is_owned_by, version
from fedwright.controller.workloads.child_objects import ChildObjects
from fedwright.controller.workloads.diagnose import SERVER, container
from fedwright.controller.workloads.observe import SiteView
from fedwright.transport.certificates import Credentials, Identity, issue
from fedwright.transport.control import Control

_POLL_SECONDS = 2.0
_RECHECK_SECONDS = 4.0
_FAREWELL = timedelta(seconds=10)
_SILENCE = timedelta(seconds=20)
_UNREACHABLE = SERVER.problem(
    Reason.SERVER_UNREACHABLE,
    f"it is running but does not answer the operator; let the operator's namespace reach its port {PORT}"
    " in this namespace's NetworkPolicies",
)


class ExperimentReconciler:
    """All that it remembers is a cache: a new one picks up a running experiment without disturbing it."""

    def __init__(
        self, kube: Kube, config: Config, authority: Credentials, directory: MemberDirectory | None, experiment: Object
    ) -> None:
        self._kube, self._config, self._authority, self._directory = kube, config, authority, directory
        self._owner = Owner.of(experiment)
        self._converger = Converger(kube, self._owner)
        self._experiment = experiment
        self._silent_since: datetime | None = None
        self._progress: Progress | None = None

    def __call__(self, experiment: Object, cached: list[Object]) -> float | None:
        """Returns the seconds after which to look again, or None if the watches will tell."""
        # The watch may lag behind the last status write, and an old phase would bring finished children back.
        self._experiment = max(experiment, self._experiment, key=version)
        self._owner = Owner.of(self._experiment)
        if is_leaving(self._experiment):
            return None
        old = ExperimentStatus.model_validate(self._experiment.get("status", {}))
        now = datetime.now(UTC)
        corrected = is_corrected(self._experiment)
        if old.phase == "Succeeded" or (old.phase == "Failed" and old.observed_generation == self._generation):
            self._write(old, old.model_copy(update={"observed_generation": self._generation}), [])
            return self._clear(old, cached, now)
        suspend = bool(self._experiment["spec"].get("suspend"))
        admitted = with_admitted_secret(self._experiment, old, self._config.storage.secret_name)
        # Any change retries a failed experiment, so `suspend` works however briefly it was set.
        if corrected or old.phase == "Failed" or (old.phase == "Suspended" and not suspend):
            if any(not is_leaving(child) for child in cached if child["kind"] == "Pod" or self._owns(child)):
                return self._clear(old, cached, now)  # a failed server or Job would fail it again
            retried = admitted.model_copy(update={"attempt": old.attempt + (not suspend)})
            pinned = restarted(self._experiment, old) if corrected else retried
            sites = [site["name"] for site in self._experiment["spec"]["sites"]]
            seen, delay = self._rest(sites, suspend, cached), None
        else:
            pinned, seen, delay = self._advance(admitted, cached, now)
        if not old.observed_generation:
            pinned = pinned.model_copy(update={"spec_digest": fixed_fields_digest(self._experiment)})
        new = next_status(pinned, seen, self._generation, now)
        self._write(old, new, [*announce(old, new)])
        return delay

    @property
    def _generation(self) -> int:
        return int(self._experiment["metadata"]["generation"])

    def _owns(self, child: Object) -> bool:
        return is_owned_by(child, self._owner.uid)

    def _rest(self, sites: list[str], suspend: bool, cached: list[Object]) -> Observation:
        self._silent_since = self._progress = None
        return at_rest(sites, suspend=suspend, is_stopping=any(child["kind"] == "Pod" for child in cached))

    def _clear(self, status: ExperimentStatus, cached: list[Object], now: datetime) -> float | None:
        """Remove the children. After a success, the sites first get a moment to tidy their state volumes."""
        sites = (obj for obj in cached if obj["kind"] == "Pod" and dig(obj, "metadata", "labels", SITE))
        if status.phase == "Succeeded" and any(dig(container(pod), "state", "running") for pod in sites):
            assert status.completion_time
            if now - datetime.fromisoformat(status.completion_time) < _FAREWELL:
                return _POLL_SECONDS
        ChildObjects(self._kube, self._converger, self._owner, cached, now).remove_all()
        return None

    def _advance(
        self, old: ExperimentStatus, cached: list[Object], now: datetime
    ) -> tuple[ExperimentStatus, Observation, float | None]:
        is_first = old.results is None
        try:
            spec = ExperimentSpec.model_validate(self._experiment["spec"])
        except ValidationError as error:
            return old, invalid("; ".join(spec_errors(error)), final=is_first), None
        pinned = pin(old, self._owner, spec, self._config)
        # The rules run once, since a later release's new rule must not end an experiment that is under way.
        if mistakes := (violations(spec, cluster=True) if is_first else []) + self._mistakes(pinned, spec):
            return old, invalid(". ".join(mistakes), final=is_first), None
        if spec.suspend:
            self._clear(old, cached, now)
            return pinned, self._rest([site.name for site in spec.sites], True, cached), None
        if pinned != old:  # children are built only from what is on record, and this write brings the next pass
            return pinned, Observation(sites=[SiteView(site.name) for site in spec.sites] if is_first else []), None
        return old, *self._run(old, spec, cached, now)

    def _mistakes(self, status: ExperimentStatus, spec: ExperimentSpec) -> list[str]:
        if not self._directory and any(site.member for site in spec.sites):
            return ["spec.sites: this cluster has no members; upgrade the chart with role=hub, as docs/hub.md shows"]
        if status.results is None:
            return ["spec.storage: this cluster has no default bucket; set storage.url and storage.secretName"]
        if (self._owner.namespace, status.storage_secret) == (self._config.namespace, self._config.authority_secret):
            return ["spec.storage.secretName: this is the operator's own Secret; name one with S3 credentials"]
        return []

    def _run(
        self, status: ExperimentStatus, spec: ExperimentSpec, cached: list[Object], now: datetime
    ) -> tuple[Observation, float | None]:
        owner, directory, gone = self._owner, self._directory, dropped(status)
        objects = ChildObjects(self._kube, self._converger, owner, cached, now)
        remote = [(site, directory) for site in spec.sites if site.member and directory]
        views = {site.name: member_view(site, self._experiment, status, each, now) for site, each in remote} | gone
        approved = has_enough(spec, views, is_running=bool(status.approved)) if remote else None
        if approved is False:  # no server either, so no deadline runs
            objects.remove_all()
            self._silent_since = self._progress = None
            waiting = [views.get(site.name) or SiteView(site.name) for site in spec.sites]
            seen = Observation(sites=waiting, phase="AwaitingApproval", approved=False)
            return with_progress(seen, None, spec, owner.training_uid), _RECHECK_SECONDS
        runtime = self._config.runtime.model_copy(update={"image": status.image})
        created = datetime.fromisoformat(self._experiment["metadata"]["creationTimestamp"])
        children = Children(objects, self._authority, runtime, owner, spec, created, now)
        problem = children.server(
            status, {site.name: enrolment_of(site, owner.namespace, each) for site, each in remote}
        )
        for name in gone:
            objects.remove_job(name)
        sites = [views.get(site.name) or children.site(site) for site in spec.sites]
        out = [name for name, view in views.items() if view.state in ("Dropped", "Failed", "Denied")]
        progress = self._ask(children.address, out) if children.address else None
        if progress and progress.phase in ("Waiting", "Training", "Testing"):
            for site in sites:
                if site.state == "Finished":  # the server still needs it
                    objects.remove_job(site.name)
        self._silent_since = (self._silent_since or now) if children.address and not progress else None
        if self._silent_since and now - self._silent_since > _SILENCE:
            problem = problem or _UNREACHABLE
        elif self._silent_since:  # a busy server may miss a call, and its sites are no less connected for that
            progress = self._progress
        self._progress = progress
        seen = with_progress(Observation(problem, sites, approved=approved), progress, spec, owner.training_uid)
        return seen, _POLL_SECONDS if children.address else _RECHECK_SECONDS if objects.unsettled or remote else None

    def _ask(self, address: str, gone: Iterable[str]) -> Progress | None:
        uid = self._owner.training_uid
        with closing(Control(address, uid, issue(self._authority, Identity(uid, "operator")))) as control:
            progress = control.progress(timeout=4.0)
            for site in gone if progress else ():  # each time, since the server may be a new one
                control.drop(site)
            return progress

    def _write(self, old: ExperimentStatus, new: ExperimentStatus, events: list[Event]) -> None:
        if new == old:
            return
        self._experiment = self._kube.write_status(self._experiment, new.model_dump(mode="json", exclude_none=True))
        emit(self._kube, self._owner, events)
