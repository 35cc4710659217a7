"""The chart and the images' recipes, without a cluster."""

import json
import shutil
import sys

import pytest
import yaml

from fedwright import __version__
from fedwright.controller.config import VARIABLE, Config
from tests.support.cluster import CHART, ROOT, CommandError, run


@pytest.fixture
def template():
    if not shutil.which("helm"):
        pytest.skip("chart: helm is not on PATH")
    return lambda *values: run("helm", "template", "fedwright", CHART, "-n", "fw", *(f"--set={v}" for v in values))


def of_kind(text, *kinds):
    return [obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj and obj["kind"] in kinds]


def test_rendering_is_deterministic_and_holds_no_secret(template):
    text = template()
    assert text == template() and not of_kind(text, "Secret")


def test_the_operator_understands_its_values(template):
    values = ["image.registry=example.com:5000/team/", "runtime.serverEnv.HF_ENDPOINT=https://hub.example.com"]
    [deployment] = of_kind(template(*values, "runtime.podSecurityContext.fsGroup=null"), "Deployment")
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    runtime = Config.model_validate_json(next(e["value"] for e in container["env"] if e["name"] == VARIABLE)).runtime
    assert container["image"] == f"example.com:5000/team/fedwright-operator:{__version__}"
    assert runtime.image == f"example.com:5000/team/fedwright-runtime:{__version__}"
    assert runtime.server_env == {"HF_ENDPOINT": "https://hub.example.com"}
    assert runtime.pod_security_context.get("fsGroup") is None


@pytest.mark.parametrize("value", ["storage.bucket=a", "storage.url=models", "image.registry=https://example.com"])
def test_a_wrong_value_is_refused(template, value):
    with pytest.raises(CommandError, match="schema"):
        template(value)


def test_one_namespace_needs_no_cluster_role(template):
    text = template("watchNamespace=lab")
    assert not of_kind(text, "ClusterRole", "ClusterRoleBinding")
    assert {role["metadata"]["namespace"] for role in of_kind(text, "Role")} == {"lab", "fw"}


def test_the_operator_can_neither_change_nor_delete_a_claim(template):
    rules = [rule for role in of_kind(template(), "Role", "ClusterRole") for rule in role["rules"]]
    assert "*" not in json.dumps(rules)
    verbs = {verb for rule in rules if "persistentvolumeclaims" in rule["resources"] for verb in rule["verbs"]}
    assert verbs == {"get", "create"}


def test_the_operator_image_installs_neither_torch_nor_flower():
    listed = run(sys.executable, "images/requirements.py", "operator", cwd=ROOT)
    assert "kopf" in listed and "pydantic>=" in listed and "torch" not in listed and "flwr" not in listed


def test_make_images_builds_and_pushes_both():
    def make(*variables):
        return run("make", "--silent", "-f", "images.mk", "images", "BUILDER=echo", *variables, cwd=ROOT)

    *commands, _ = make("REGISTRY=example.com/team/").splitlines()
    assert [command.split()[0] for command in commands] == ["build", "push"] * 2
    assert commands[-1] == f"push example.com/team/fedwright-runtime:{__version__}"
    with pytest.raises(CommandError, match="Name your registry"):
        make()
