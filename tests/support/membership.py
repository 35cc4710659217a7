"""A hub's and a hospital's controllers in one process, over real TLS, each with a dictionary for its Kubernetes API.

The cluster tests cover what a real one adds.
"""

import base64
import copy
import itertools
import secrets
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

from fedwright import __version__
from fedwright.api.base import API_VERSION
from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.messages.membership import HubCard, compose, hash_of
from fedwright.api.messages.protocol import PROTOCOL
from fedwright.api.resources.request import request_name
from fedwright.controller.hospital.link import Link
from fedwright.controller.hospital.membership import Membership
from fedwright.controller.hospital.request import RequestReconciler
from fedwright.controller.hospital.slots import Slots
from fedwright.controller.hub.directory import MemberDirectory
from fedwright.controller.hub.service import MembershipService
from fedwright.controller.runtime.config import Config, Hospital, Runtime
from fedwright.controller.runtime.controllers import Context
from fedwright.controller.runtime.objects import is_owned_by, timestamp
from fedwright.transport.certificates import ENROLMENT_NAME, create_authority
from fedwright.transport.kube_api import ApiError
from fedwright.transport.membership import MembershipClient
from tests.support.s3 import free_ports

RELEASE = {"release": __version__, "protocol": PROTOCOL}
LATER, EARLIER = "2999-01-01T00:00:00Z", "2001-01-01T00:00:00Z"
CONFIG = Config(namespace="fedwright", authority_secret="authority", runtime=Runtime(image="chart/runtime:1"))
OCT = {"name": "oct", "data": {"claimName": "scans", "path": "oct", "oneImagePerPatient": True}}
SPEC = {
    "task": {"classes": ["normal", "amd"]},
    "training": {"rounds": 5},
    "sites": [
        {"name": "east", "member": "east-hospital", "data": {"dataset": "oct"}},
        {"name": "home", "data": {"claimName": "hub-scans"}, "nodeSelector": {"zone": "hub-zone"}},
    ],
    "storage": {"url": "s3://hub-bucket/amd", "secretName": "hub-secret"},
}


class Api:
    """Both a `Kube` and a `Cache`."""

    is_ready = True

    def __init__(self):
        self.objects, self.writes, self._versions = {}, 0, itertools.count(1)

    def resources(self, kind):
        return [obj for obj in self.objects.values() if obj["kind"] == kind]

    def wake(self, uid):
        pass

    def get(self, obj):
        return self.objects.get((obj["kind"], obj["metadata"]["name"]))

    def find(self, *_, **query):
        return []

    def merge(self, obj):
        new = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": timestamp(datetime.now(UTC))}
        old = self.get(obj) or {"apiVersion": API_VERSION, "metadata": new}
        metadata = old["metadata"] | obj["metadata"] | {"resourceVersion": str(next(self._versions))}
        self.writes += obj["kind"] != "Event"
        stored = self.objects[obj["kind"], metadata.setdefault("name", metadata["uid"])] = old | copy.deepcopy(obj)
        stored["metadata"] = metadata
        return stored

    apply = merge

    def create(self, obj):
        return self.merge(obj | {"metadata": {"name": secrets.token_hex(4)} | obj["metadata"]})

    def get_or_create(self, obj):
        return self.get(obj) or self.merge(obj)

    def write_status(self, obj, status):
        if self.get(obj)["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"]:
            raise ApiError(409, "conflict")
        return self.merge(obj | {"status": status})

    def delete(self, obj):
        self.objects.pop((obj["kind"], obj["metadata"]["name"]), None)


class TheHub:
    def __init__(self):
        self.api, self.authority = Api(), create_authority()
        self.directory = MemberDirectory(self.api)
        self.address, self.enrolment = (f"127.0.0.1:{port}" for port in free_ports("127.0.0.1", 2))

    @contextmanager
    def listening(self):
        desk = MembershipService(Context(self.api, CONFIG, self.api), self.authority, self.directory)
        listeners = desk.listen(self.address, self.enrolment)
        try:
            yield self
        finally:
            for listener in listeners:
                listener.stop(0).wait()

    def invite(self, name="east-hospital", expires=LATER):
        secret = secrets.token_hex(32)
        spec = {"namespaces": ["research"], "invitation": {"hash": hash_of(secret), "expires": expires}}
        self.api.merge({"kind": "FederatedMember", "metadata": {"name": name}, "spec": spec})
        return compose(name, HubCard(address=self.address, ca=self.authority.ca.decode()).encode(), secret)

    def ask(self, name="amd", spec=SPEC, status=None, **metadata):
        """An experiment for which enough sites are ready, unless `status` says otherwise."""
        status = {"phase": "Waiting", "results": "s3://hub-bucket/amd", "approved": True, **RELEASE} | (status or {})
        metadata = {"name": name, "namespace": "research"} | metadata
        return self.api.merge({"kind": "FederatedExperiment", "metadata": metadata, "spec": spec, "status": status})


class TheHospital:
    def __init__(self, hub, token, api=None):
        self.api = api or Api()

        class Routed(Membership):
            """Stands in for the hub's proxy, which puts both listeners behind one port."""

            def _dial(self, name):
                return MembershipClient(
                    hub.enrolment if name == ENROLMENT_NAME else hub.address, name, self.credentials, None
                )

        self._context = Context(self.api, CONFIG, self.api)
        self.membership = Routed(self.api, CONFIG, Hospital(invitation=token))
        self.link = Link(self._context, self.membership)
        self._slots, self._reconcilers = Slots(self.link), {}

    def offer(self, **spec):
        spec = {"datasets": [OCT]} | spec
        self.api.merge({"kind": "FederatedSite", "metadata": {"name": self.membership.name}, "spec": spec})

    def settle(self):
        for _ in range(2):
            self.link.exchange()
            for name, request in self.link.requests().items():
                if name not in self._reconcilers:
                    self._reconcilers[name] = RequestReconciler(self._context, self.link, self._slots, request)
                uid = request["metadata"]["uid"]
                self._reconcilers[name](request, [obj for obj in self.api.objects.values() if is_owned_by(obj, uid)])
        self.link.exchange()

    def status(self, experiment):
        self.settle()
        return self.link.requests()[request_name(experiment["metadata"]["uid"])]["status"]

    def state(self, experiment):
        status = self.status(experiment)
        return status["phase"], status.get("reason")

    def decide(self, experiment, decision="Approve", **spec):
        spec = {"decision": decision, "digest": self.status(experiment)["digest"], "expires": LATER} | spec
        name = request_name(experiment["metadata"]["uid"])
        self.api.merge({"kind": "FederatedRequest", "metadata": {"name": name}, "spec": spec})

    @property
    def jobs(self):
        return self.api.resources("Job")

    def launch(self):
        [data] = [secret["data"] for secret in self.api.resources("Secret") if "launch.json" in secret["data"]]
        return SiteLaunch.model_validate_json(base64.b64decode(data["launch.json"]))
