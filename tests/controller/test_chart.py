"""The chart and the images' recipes, without a cluster."""

import json
import shutil
import sys

import pytest
import yaml

from fedwright import __version__
from fedwright.api.messages.membership import HubCard, compose
from fedwright.controller.runtime.config import VARIABLE, Config
from fedwright.controller.runtime.objects import Owner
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


@pytest.mark.usefixtures("template")
@pytest.mark.parametrize(
    ("flags", "fixed"),
    [
        ([], True),
        (["--api-versions=security.openshift.io/v1"], False),
        (["--set=platformAssignsIds=true"], False),
        (["--api-versions=security.openshift.io/v1", "--set=platformAssignsIds=false"], True),
    ],
)
def test_on_openshift_no_pod_has_a_fixed_user_or_group(flags, fixed):
    text = run("helm", "template", "fedwright", CHART, "--set=role=hub,hub.address=hub.example.org:443", *flags)
    deployments = json.dumps(of_kind(text, "Deployment"))
    assert ("runAsUser" in deployments, 'fsGroup\\"' in deployments) == (fixed, fixed)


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


HUB = ("role=hub", "hub.address=hub.example.org:443")
TOKEN = compose("east", HubCard(address="hub.example.org:30443", ca="").encode(), "0" * 64)
SITE = ("role=site", f"site.invitation={TOKEN}")


def test_a_plain_install_opens_no_port(template):
    text = template("crds.install=false")
    assert "haproxy" not in text and not of_kind(text, "NetworkPolicy")
    assert "federatedmembers/status" not in text


@pytest.mark.parametrize(
    ("values", "says"),
    [
        (["role=hub"], "set hub.address"),
        ([*HUB, "watchNamespace=lab"], "remove watchNamespace"),
        (["role=site"], "fedwright invite"),
        (["role=site", f"site.invitation={TOKEN[:-1]}"], "cut short"),
        (["role=site", "site.secretName=ours"], "networkPolicy.hubPort"),
    ],
)
def test_a_role_says_what_it_lacks(template, values, says):
    with pytest.raises(CommandError, match=says):
        template(*values)


def test_a_hospitals_operator_has_rights_in_its_namespace_only(template):
    text = template(*SITE, "crds.install=false", "site.proxy=http://user:password@proxy:3128")
    assert not of_kind(text, "ClusterRole", "ClusterRoleBinding", "Service", "ValidatingAdmissionPolicy")
    [deployment] = of_kind(text, "Deployment")
    assert TOKEN not in json.dumps(deployment) and "password" not in json.dumps(deployment)


def test_at_a_hospital_only_the_approvers_role_decides_and_none_for_people_changes_the_policy(template):
    roles = {role["metadata"]["name"]: role for role in of_kind(template(*SITE, "crds.install=false"), "Role")}
    assert {role["metadata"]["namespace"] for role in roles.values()} == {"fw"}

    def writes(name):
        rules = (rule for rule in roles[name]["rules"] if {*rule["verbs"]} - {"get", "list", "watch"})
        return {resource for rule in rules for resource in rule["resources"]}

    assert writes("fedwright-approve") == {"federatedrequests"} and not writes("fedwright-view")
    assert not writes("fedwright-edit") & {"federatedrequests", "federatedsites"}


@pytest.mark.parametrize(
    ("values", "port"), [([], 30443), (["site.proxy=http://a:1@proxy:3128/"], 3128), (["site.hubAddress=b:444"], 444)]
)
def test_a_hospitals_job_may_reach_one_port_and_be_reached_by_nothing(template, values, port):
    text = template(*SITE, *values, "crds.install=false", "networkPolicy.hubCidrs={192.0.2.7/32}")
    [spec] = [each["spec"] for each in of_kind(text, "NetworkPolicy") if each["metadata"]["name"] == "fedwright-sites"]
    assert spec["policyTypes"] == ["Ingress", "Egress"] and "ingress" not in spec
    assert spec["egress"][1:] == [{"ports": [{"port": port}], "to": [{"ipBlock": {"cidr": "192.0.2.7/32"}}]}]
    assert spec["podSelector"]["matchLabels"].items() <= Owner("v1", "Kind", "fw", "a", "uid").labels("site").items()


def test_each_of_a_hubs_policies_and_services_selects_the_pods_that_it_means(template):
    text = template(*HUB, "crds.install=false", "networkPolicy.namespaces={lab}")
    owner = Owner("v1", "Kind", "lab", "a", "uid")
    pods = {
        each["metadata"]["name"]: each["spec"]["template"]["metadata"]["labels"] for each in of_kind(text, "Deployment")
    }
    pods |= {"server": owner.labels(None), "site": owner.labels("north")}

    def selected(kind, selector):
        listed = ((each["metadata"]["name"], selector(each["spec"])) for each in of_kind(text, kind))
        return {name: [pod for pod in pods if labels.items() <= pods[pod].items()] for name, labels in listed}

    assert selected("NetworkPolicy", lambda spec: spec["podSelector"]["matchLabels"]) == {
        "fedwright-operator": ["fedwright"],
        "fedwright-proxy": ["fedwright-proxy"],
        "fedwright-servers": ["server"],
        "fedwright-sites": ["site"],
    }
    services = selected("Service", lambda spec: spec["selector"])
    assert (services["fedwright"], services["fedwright-desk"]) == (["fedwright-proxy"], ["fedwright"])
