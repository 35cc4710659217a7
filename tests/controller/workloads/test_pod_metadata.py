from dataclasses import replace

import pytest

from fedwright.controller.experiments.server_manifests import server_deployment, server_service
from fedwright.controller.runtime.objects import INPUTS
from fedwright.controller.workloads.pod_metadata import KEPT_BACK, for_pod, is_queued
from fedwright.controller.workloads.site_manifests import site_job
from tests.controller.workloads.test_manifests import OWNER, RUNTIME, pod, spec
from tests.support.cluster import CHART, run
from tests.support.prometheus import program
from tests.support.rule_tables.placement import OVERRIDES

TRACKING = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "argocd.argoproj.io/tracking-id",
    "meta.helm.sh/release-name",
    "helm.sh/chart",
    "kustomize.toolkit.fluxcd.io/name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "fedwright.io/uid",
]


def test_tracking_metadata_stays_behind_and_a_sites_own_wins():
    given = dict.fromkeys([*TRACKING, "team", "zone", "not-helm.sh/chart"], "experiment")
    site = spec({"sites.0.labels": {"zone": "site"}}).sites[0]
    metadata = for_pod(replace(OWNER, own_labels=given, own_annotations=given), "north", site)
    passed = {"team": "experiment", "zone": "experiment", "not-helm.sh/chart": "experiment"}
    assert metadata == {"labels": passed | {"zone": "site"} | OWNER.labels("north"), "annotations": passed}


def test_only_workloads_inherit_and_a_new_label_replaces_no_pod():
    labelled, site = replace(OWNER, own_labels={"team": "a"}, own_annotations={"owner": "b"}), spec().sites[0]
    assert server_service(labelled) == server_service(OWNER)
    before, after = (site_job(owner, site, RUNTIME, "secret")["metadata"] for owner in (OWNER, labelled))
    assert after["labels"]["team"] == "a" and after["annotations"][INPUTS] == before["annotations"][INPUTS]


@pytest.mark.parametrize("field", [*OVERRIDES, "serviceAccountName"])
def test_each_override_replaces_the_pod(field):
    changed = spec({f"server.{field}": OVERRIDES.get(field, "models")})
    before, after = (server_deployment(OWNER, each.server, RUNTIME, "secret", None) for each in (spec(), changed))
    assert before["metadata"]["annotations"][INPUTS] != after["metadata"]["annotations"][INPUTS]
    assert before["spec"]["template"] != after["spec"]["template"]


def test_a_server_with_an_identity_gets_neither_a_token_nor_its_nodes_role():
    runtime = RUNTIME.model_copy(update={"server_env": {"AWS_EC2_METADATA_DISABLED": "false"}, "pull_secrets": ["a"]})
    server = spec(
        {"server": {"serviceAccountName": "models", "imagePullSecrets": [{"name": "b"}, {"name": "a"}]}}
    ).server
    made = pod(server_deployment(OWNER, server, runtime, "secret", None))
    assert (made["serviceAccountName"], made["automountServiceAccountToken"]) == ("models", False)
    assert {"name": "AWS_EC2_METADATA_DISABLED", "value": "true"} in made["containers"][0]["env"]
    assert made["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]


def test_a_job_is_queued_by_kueue_or_a_gate_and_not_by_hand():
    suspended, gated = {"spec": {"suspend": True}}, {"status": {"conditions": [{"reason": "SchedulingGated"}]}}
    in_kueue = {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "gpus"}}}
    assert is_queued(suspended | in_kueue, []) and is_queued({}, [gated])
    assert not is_queued(suspended, []) and not is_queued(in_kueue, [{}])


def test_the_policy_exempts_exactly_what_is_kept_back():
    policy = run(program("helm"), "template", CHART, "--show-only=templates/policy-placement.yaml")
    assert policy.count(f"key.matches('{KEPT_BACK}')") == 2
