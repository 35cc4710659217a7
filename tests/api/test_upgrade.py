"""The five resources as release 0.1.0 left them in mid-experiment, and the annotations of two children."""

from datetime import UTC, datetime

import pytest
import yaml

from fedwright.api.codegen.crd import definition
from fedwright.api.resources.definitions import RESOURCE_KINDS
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.hospital import HospitalSpec
from fedwright.api.resources.request import RequestSpec, RequestStatus
from fedwright.api.resources.status import ExperimentStatus
from fedwright.api.rules.experiment import violations
from fedwright.controller.experiments.server_manifests import server_deployment
from fedwright.controller.experiments.status import pin
from fedwright.controller.hub.offers import offer_to
from fedwright.controller.runtime.objects import INPUTS, Owner
from fedwright.controller.workloads.site_manifests import site_job
from fedwright.hospital.consent import consent
from fedwright.hospital.review import review
from tests.support.membership import CONFIG
from tests.support.schedules import World
from tests.support.specs import ROOT

FILE = ROOT / "tests/fixtures/v1/resources/resources.yaml"
OLD = {each["kind"]: each for each in yaml.safe_load_all(FILE.read_text())}
EXPERIMENT = OLD["FederatedExperiment"]


def fields(value, path=""):
    if isinstance(value, dict):
        return {found for key, child in value.items() for found in fields(child, f"{path}.{key}")}
    return {found for item in value for found in fields(item, path)} if isinstance(value, list) else {(path, value)}


def pruned(value, schema):
    """What the API server keeps."""
    if isinstance(value, list):
        return [pruned(item, schema["items"]) for item in value]
    if isinstance(value, dict) and "properties" in schema:
        known = schema["properties"]
        return {key: pruned(child, known[key]) for key, child in value.items() if key in known}
    return value


@pytest.mark.parametrize("name", RESOURCE_KINDS)
def test_each_resource_opens_whole(name):
    kind = RESOURCE_KINDS[name]
    schema = definition(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    for part, model in (("spec", kind.spec), ("status", kind.status)):
        stored = OLD[name][part]
        assert pruned(stored, schema[part]) == stored
        assert fields(stored) <= fields(model.model_validate(stored).model_dump(mode="json"))


def test_a_running_experiment_keeps_its_image_its_protocol_and_its_pods():
    spec, status = (
        ExperimentSpec.model_validate(EXPERIMENT["spec"]),
        ExperimentStatus.model_validate(EXPERIMENT["status"]),
    )
    owner, upgraded = Owner.of(EXPERIMENT), CONFIG.runtime.model_copy(update={"image": "chart/runtime:2"})
    assert not violations(spec, cluster=True) and status.protocol == 1
    assert pin(status, owner, spec, CONFIG.model_copy(update={"runtime": upgraded})) == status
    for child in (
        site_job(owner, spec.site("home"), CONFIG.runtime, "secret"),
        server_deployment(owner, spec.server, CONFIG.runtime, "secret", "hub-secret"),
    ):
        new, old = child["metadata"], OLD[child["kind"]]["metadata"]
        assert (new["name"], new["annotations"][INPUTS]) == (old["name"], old["annotations"][INPUTS])


def test_a_hospitals_approval_still_holds():
    request = OLD["FederatedRequest"]
    ask = offer_to(OLD["FederatedMember"], EXPERIMENT, datetime.now(UTC)).ask
    hospital = HospitalSpec.model_validate(OLD["FederatedSite"]["spec"])
    assert not review(ask, hospital, "east-hospital", "hub:443").refusal
    last = RequestStatus.model_validate(request["status"]).approval
    assert consent(ask, RequestSpec.model_validate(request["spec"]), [], [], last, last.time) == last


def test_a_schedule_goes_on_where_it_was():
    world = World()
    world.schedule = yaml.safe_load(yaml.safe_dump(OLD["FederatedSchedule"]))
    world.step(hours=1)
    assert not world.made
    world.step(hours=1)
    assert len(world.made) == 1
