"""One pass over a running experiment's children: make them right, then see how they are."""

from dataclasses import dataclass
from datetime import datetime

from fedwright.api.messages.launch import Launch
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.sites import Site
from fedwright.api.resources.status import ExperimentStatus
from fedwright.common.errors import Problem
from fedwright.controller.experiments.server_manifests import (
    PORT,
    server_address,
    server_deployment,
    server_launch,
    server_service,
)
from fedwright.controller.runtime.config import Runtime
from fedwright.controller.runtime.converge import NameTakenError
from fedwright.controller.runtime.objects import Object, Owner, condition, endpoint, is_leaving
from fedwright.controller.workloads import observe
from fedwright.controller.workloads.child_objects import ChildObjects
from fedwright.controller.workloads.diagnose import SERVER
from fedwright.controller.workloads.observe import SiteView
from fedwright.controller.workloads.pods import launch_data
from fedwright.controller.workloads.site_manifests import site_launch
from fedwright.transport.certificates import Credentials, Identity, issue, renewals
from fedwright.transport.kube_api import ApiError


def route(owner: Owner) -> Object:
    """The Service by which the hub's proxy finds a server. Its configuration in the chart has the same name."""
    service = server_service(owner)
    return service | {"metadata": service["metadata"] | {"name": f"fedwright-{owner.training_uid}"}}


@dataclass
class Children:
    objects: ChildObjects
    authority: Credentials
    runtime: Runtime
    owner: Owner
    spec: ExperimentSpec
    created: datetime
    now: datetime
    address: str | None = None
    """Where the server can be called, once its pod is ready."""

    def server(self, status: ExperimentStatus, members: dict[str, str]) -> Problem | None:
        """`members` is part of the launch, so a server that restarts still refuses whoever has been removed."""
        assert status.results
        objects, owner, spec, storage = self.objects, self.owner, self.spec, status.storage_secret
        launch = server_launch(owner, spec, status.results, storage)
        launch = launch.model_copy(update={"members": members}) if members else launch
        identity = Identity(owner.training_uid, "server", namespace=owner.namespace if members else None)
        settings = bool(storage), spec.min_sites, spec.deadlines.model_dump(exclude_defaults=True), members
        try:
            secret = objects.secret(None, self._variant(*settings), lambda: self._files(launch, identity))
            service = objects.ensure(server_service(owner))
            if members:
                objects.ensure(route(owner))
            deployment = objects.ensure(server_deployment(owner, spec.server, self.runtime, secret, storage))
        except (ApiError, NameTakenError) as error:
            return objects.refusal(SERVER, error)
        if service and any(condition(pod, "Ready") and not is_leaving(pod) for pod in objects.pods[None]):
            self.address = endpoint(service["spec"]["clusterIP"], PORT)
        return observe.server_problem(deployment, objects.pods[None], objects.events, self.now)

    def site(self, site: Site) -> SiteView:
        owner = self.owner

        def files() -> dict[str, str]:
            launch = site_launch(owner.name, owner.training_uid, self.spec, site, server_address(owner))
            return self._files(launch, Identity(owner.training_uid, "site", site.name))

        return self.objects.run(site, self.runtime, owner.training_uid, self._variant(), files)

    def _variant(self, *settings: object) -> str:
        """It changes twice in a certificate's lifetime, which gives each pod a new one."""
        # After a correction the Secret needs a new name too, or a node would mount the old one from its cache.
        corrected = self.owner.training_uid.removeprefix(self.owner.uid)
        return f"{self.authority.ca.decode()}{renewals(self.created, self.now)}{settings}{corrected}"

    def _files(self, launch: Launch, identity: Identity) -> dict[str, str]:
        return launch_data(launch, issue(self.authority, identity))
