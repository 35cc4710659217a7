import re

import pytest
from pydantic import Field

from fedwright.api import generate
from fedwright.api.base import Document
from fedwright.api.codegen import crd
from fedwright.api.resources.experiment import ExperimentSpec
from tests.support.cluster import ROOT


def resource_schema():
    return crd.definition(crd.EXPERIMENT)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def spec_schema():
    return resource_schema()["properties"]["spec"]


def fields(schema, path="spec"):
    for name, child in schema.get("properties", {}).items():
        yield f"{path}.{name}", child
        yield from fields(child.get("items", child), f"{path}.{name}")


def frozen(below=""):
    paths = (each["message"].split()[0] for each in resource_schema()["x-kubernetes-validations"])
    return {re.match(r"\w+", path.removeprefix(below))[0] for path in paths if path.startswith(below)}


def test_generated_files_are_up_to_date():
    assert generate.main(["--check", str(ROOT)]) == 0


def test_the_check_names_a_file_that_drifted_and_leaves_it(tmp_path, capsys):
    assert generate.main([str(tmp_path)]) == 0
    page = tmp_path / "docs/reference.md"
    page.write_text("edited")
    assert generate.main(["--check", str(tmp_path)]) == 1
    assert "docs/reference.md is out of date" in capsys.readouterr().err
    assert page.read_text() == "edited"


def test_every_field_is_described_and_none_is_defaulted():
    assert [path for path, child in fields(spec_schema()) if "default" in child or not child.get("description")] == []


def test_only_where_and_when_it_trains_can_change():
    spec = spec_schema()
    site, storage = spec["properties"]["sites"]["items"], spec["properties"]["storage"]
    assert spec["properties"].keys() - frozen() == {
        "server",
        "suspend",
        "deadlines",
        "minSites",
        "ttlSecondsAfterFinished",
    }
    assert site["properties"].keys() - frozen("sites[].") == {
        *("nodeSelector", "tolerations", "resources", "affinity", "topologySpreadConstraints", "labels", "annotations"),
        *("priorityClassName", "runtimeClassName", "schedulerName", "imagePullSecrets", "gpuResource"),
    }
    assert storage["properties"].keys() - frozen("storage.") == {"secretName"}


def test_a_new_field_is_in_the_schema_and_immutable(monkeypatch):
    class Extended(ExperimentSpec):
        noise_scale: float | None = Field(None, gt=0)

    monkeypatch.setattr(crd, "ExperimentSpec", Extended)
    spec = spec_schema()
    assert spec["properties"]["noiseScale"] == {"type": "number", "minimum": 0, "exclusiveMinimum": True}
    assert "noiseScale" in frozen()


def test_a_union_that_a_crd_cannot_hold_is_an_error():
    class Either(Document):
        value: bool | list[str]

    with pytest.raises(TypeError, match="union"):
        crd.structural(Either)
