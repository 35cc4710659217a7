"""A pod that runs for long is replaced, with a new certificate, well before its own expires."""

from datetime import UTC, datetime, timedelta

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.status import ExperimentStatus
from fedwright.controller.experiments.children import Children
from fedwright.controller.runtime.converge import Converger
from fedwright.controller.runtime.objects import Owner, timestamp
from fedwright.controller.workloads.child_objects import ChildObjects
from fedwright.transport.certificates import LIFETIME, create_authority
from tests.support.membership import CONFIG, SPEC, Api

YOUNG, OLD = LIFETIME / 2 - timedelta(days=1), LIFETIME / 2 + timedelta(days=1)


def mounted(api):
    pods = [each["spec"]["template"]["spec"] for kind in ("Deployment", "Job") for each in api.resources(kind)]
    return [pod["volumes"][0]["secret"]["secretName"] for pod in pods]


def test_at_the_hub():
    api, authority, start = Api(), create_authority(), datetime.now(UTC)
    owner, spec = Owner("v1", "Kind", "research", "amd", "uid"), ExperimentSpec.model_validate(SPEC)
    converger = Converger(api, owner)

    def after(age):
        for _ in range(2):  # a Job is replaced in two passes
            objects = ChildObjects(api, converger, owner, [], start + age)
            children = Children(objects, authority, CONFIG.runtime, owner, spec, start, start + age)
            children.server(ExperimentStatus(results="s3://models/amd"), {})
            children.site(spec.site("home"))
        return {*mounted(api)}

    first = after(timedelta())
    assert after(YOUNG) == first and len(after(OLD) - first) == 2


def test_at_a_hospital(hub, east):
    east.decide(hub.ask())

    def after(age):
        [request] = east.api.resources("FederatedRequest")
        created = {"name": request["metadata"]["name"], "creationTimestamp": timestamp(datetime.now(UTC) - age)}
        east.api.merge({"kind": "FederatedRequest", "metadata": created})
        east.settle()
        [secret] = mounted(east.api)
        return secret

    assert after(timedelta()) == after(YOUNG) != after(OLD)
