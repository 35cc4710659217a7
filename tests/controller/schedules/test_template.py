import re

import pytest

from fedwright.api.codegen import crd
from fedwright.api.resources.schedule import SCHEDULE
from tests.support.schedules import World, config


def next_run(world):
    world.finish()
    world.step(hours=1)
    return world.made[-1]


def test_a_run_is_the_template_as_written_with_its_storage_and_registry():
    world = World(metadata={"labels": {"team": "eyes"}, "annotations": {"note": "x"}})
    world.schedule["metadata"]["labels"] = {"unchecked": "by admission"}
    run = next_run(world)
    assert run["spec"] == world.template | {
        "storage": {"url": "s3://models/default", "secretName": "s3"},
        "promotion": {"registry": "s3://models/default/schedules/lab/amd"},
    }
    assert run["metadata"]["labels"] == {"team": "eyes", "fedwright.io/schedule": "amd"}
    assert run["metadata"]["annotations"] == {"note": "x", "fedwright.io/scheduled-time": "2027-01-04T01:00:00Z"}
    assert [(each["kind"], each["uid"]) for each in run["metadata"]["ownerReferences"]] == [
        ("FederatedSchedule", "one")
    ]


def test_a_registry_belongs_to_a_name_in_a_namespace_unless_it_is_given():
    def registry(**how):
        return next_run(World(**how))["spec"]["promotion"]["registry"]

    assert registry() == registry(uid="made again") != registry(namespace="other")
    assert registry(template={"storage": {"url": "s3://own/amd/"}}) == "s3://own/amd/schedules/lab/amd"
    assert registry(template={"promotion": {"registry": "s3://own/shared"}}) == "s3://own/shared"


def test_the_charts_defaults_count_only_when_the_template_changes():
    world = World()
    first = next_run(world)["spec"]
    world.config = config("s3://moved", "other")
    world.change(successfulJobsHistoryLimit=5)
    assert next_run(world)["spec"] == first
    world.template["training"] = {"rounds": 2}
    assert next_run(world)["spec"]["storage"] == {"url": "s3://moved", "secretName": "other"}
    assert first["promotion"]["registry"] in world.said("RegistryChanged")[0]


def test_a_run_gets_no_secret_that_admission_did_not_see():
    world = World()
    world.config = config(secret="")
    assert "secretName" not in next_run(world)["spec"]["storage"]
    world.config = config(secret="new")
    next_run(world)
    assert len(world.made) == 1 and world.status.reason == "StorageChanged"
    world.template["server"] = {"serviceAccountName": "bucket-writer"}
    assert "secretName" not in next_run(world)["spec"]["storage"] and len(world.made) == 2


def test_without_a_bucket_it_says_so():
    world = World()
    world.config = config("", "")
    world.step(hours=1)
    assert not world.made and "no default bucket" in world.status.message


@pytest.mark.parametrize("name", ["a", "n" * 63, "n" * 41 + "-x" * 100, "7." * 126 + "7"])
def test_names_are_valid_and_distinct(name):
    worlds = [World(name=name, uid=uid) for uid in ("one", "two")]
    for world in worlds:
        next_run(world), next_run(world), world.finish(), world.trigger("now"), world.step()
    made = [run["metadata"] for world in worlds for run in world.made]
    assert len({each["name"] for each in made}) == 6
    for text in (text for each in made for text in (each["name"], *each["labels"].values())):
        assert re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?", text)


def test_the_template_has_every_rule_of_an_experiment_and_may_change():
    schema = crd.definition(SCHEDULE)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    template = schema["properties"]["spec"]["properties"]["template"]["properties"]["spec"]
    experiment, rules = crd.experiment_spec_schema(), "x-kubernetes-validations"
    assert template["properties"]["promotion"].pop("default") == {}
    assert template["properties"] == experiment["properties"]
    assert all(rule in template[rules] for rule in experiment[rules]) and "oldSelf" not in str(schema)
