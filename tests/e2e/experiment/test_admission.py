"""What `kubectl apply` refuses: bad specs, changes to a running one, and access that the author lacks."""

import json

import pytest

from fedwright.api.resources.definitions import RESOURCE_KINDS
from tests.support import cluster_specs
from tests.support.cluster import CommandError, eventually
from tests.support.cluster_lab import NOWHERE, manifest
from tests.support.cluster_specs import BASE, changed
from tests.support.rule_tables import BAD, GOOD
from tests.support.rule_tables.placement import OVERRIDES

pytestmark = pytest.mark.e2e

PARKED = changed({"server": NOWHERE, "sites.0.gpus": 1, "sites.0.nodeSelector": {"a": "b"}})
MANY_CLAIMS = cluster_specs.GOOD[-1]


def refusal(cluster, spec, existing=None, **metadata):
    """What the API server says, or "" if it would accept the spec, as a new experiment's or an existing one's."""
    try:
        if existing:
            cluster.apply(manifest(existing, spec, **metadata), flags=["--dry-run=server"])
        else:
            tried = manifest("tried", spec, **metadata)
            cluster.request("POST", cluster.path("fexp"), tried, dryRun="All", fieldValidation="Strict")
    except CommandError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("case", [case for case in BAD if not case.operator_only], ids=str)
def test_a_bad_spec_is_refused(lab, case):
    said = refusal(lab.cluster, changed(case.changes))
    assert (case.server_says or case.says) in said
    if case.path.startswith("sites[1]"):
        assert "sites[1]" in said or "site south" in said


@pytest.mark.parametrize("case", [case for case in BAD if case.operator_only], ids=str)
def test_what_cel_cannot_see_fails_before_anything_is_made(lab, start, case):
    experiment = start("subtle", changed(case.changes))
    status = experiment.outcome(30)
    assert (status["phase"], status["reason"]) == ("Failed", "InvalidSpec") and case.says in status["message"]
    assert not experiment.children()


@pytest.mark.parametrize("changes", GOOD)
def test_a_good_spec_is_accepted(lab, changes):
    assert refusal(lab.cluster, changed(changes)) == ""


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"training.round": 3}, 'unknown field "spec.training.round"'),
        ({"sites.0.gpus": 2}, "less than or equal to 1"),
        ({"model.name": "resnet19"}, "spec.model.name"),
        ({"server.resources.limits.cpu": True}, "spec.server.resources.limits.cpu"),
        ({"storage.url": "https://example.com"}, "spec.storage.url"),
    ],
)
def test_the_schema_refuses(lab, changes, says):
    assert says in refusal(lab.cluster, changed(changes))


def test_once_a_round_is_stored_only_where_and_when_it_trains_can_change(lab, release, start):
    experiment = start("fixed", PARKED)
    experiment.until(lambda: experiment.status().get("specDigest"))
    corrections = [
        {"training.rounds": 3},
        {"task.classes": ["amd", "normal"]},
        {"model.name": "vit"},
        {"sites.0.data.path": "other"},
        {"sites.0.gpus": None},
        {"sites.0.name": "east"},
        {"sites": PARKED["sites"][:1]},
        {"sites.1.state.claimName": "other"},
        {"storage.url": "s3://other"},
        {"storage": None},
    ]
    for changes in corrections:
        assert refusal(lab.cluster, changed(changes, PARKED), "fixed") == "", changes
    operator = lab.cluster.acting_as(f"system:serviceaccount:{release.cluster.namespace}:fedwright")
    stored = {"status": {"specDigest": None}}  # as the first round leaves it
    operator.request("PATCH", f"{operator.path('fexp')}/fixed/status", stored)
    for changes in corrections:
        assert "cannot change" in refusal(lab.cluster, changed(changes, PARKED), "fixed"), changes
    moved = {
        "server": None,
        "suspend": True,
        "minSites": 1,
        "deadlines.roundSeconds": 600,
        "sites.0.nodeSelector": None,
        "sites.1.tolerations": [{"operator": "Exists"}],
        "sites.1.resources.limits.memory": "1Gi",
        "storage.secretName": "other",
    }
    assert refusal(lab.cluster, changed(moved, PARKED), "fixed") == ""


def grant(lab, user, *rules):
    """The cluster as a user who may manage experiments, and do what `rules` add: (resource.group, verb, names...)."""
    own = {"apiGroups": ["fedwright.io"], "resources": ["*"], "verbs": ["*"]}
    extra = [
        {"apiGroups": [on.partition(".")[2]], "resources": [on.partition(".")[0]], "verbs": [verb], "resourceNames": n}
        for on, verb, *n in rules
    ]
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": user}}
    binding = {"roleRef": {"kind": "Role", "name": user, "apiGroup": "rbac.authorization.k8s.io"}}
    subjects = {"subjects": [{"kind": "User", "name": user}]}
    lab.cluster.apply(
        rbac | {"kind": "Role", "rules": [own, *extra]}, rbac | {"kind": "RoleBinding"} | binding | subjects
    )
    acting = lab.cluster.acting_as(user)
    eventually(lambda: "fedwright.io" in acting.kubectl("auth", "can-i", "--list"))
    return acting


SECRET = ("secrets", "use", "s3")
DATA = ("persistentvolumeclaims", "use", "scans")
STATE = ("persistentvolumeclaims", "use", "fedwright-state-north", "fedwright-state-south")


@pytest.mark.parametrize(
    ("user", "rules", "changes", "says"),
    [
        ("no-secret", [DATA, STATE], {}, "the Secret s3"),
        ("no-default-secret", [DATA, STATE], {"storage": None}, "the Secret s3"),
        ("other-secret", [SECRET, DATA, STATE], {"storage.secretName": "payroll"}, "the Secret payroll"),
        ("viewer", [SECRET, STATE, ("persistentvolumeclaims", "get")], {}, "the volume claim scans"),
        ("no-default-state", [SECRET, DATA], {}, "the volume claim fedwright-state-north"),
        ("other-state", [SECRET, DATA, STATE], {"sites.1.state.claimName": "mail"}, "the volume claim mail"),
        ("many-claims", [SECRET, DATA], MANY_CLAIMS, "more than 20"),
    ],
)
def test_an_experiment_gives_no_access_that_its_author_lacks(lab, user, rules, changes, says):
    assert says in refusal(grant(lab, user, *rules), changed(changes))


def test_those_with_access_are_let_in(lab):
    names = [f"site{n}" for n in range(10)]
    ten_sites = changed({"sites": [{"name": name, "data": {"claimName": "scans"}} for name in names]})
    states = ("persistentvolumeclaims", "use", *(f"fedwright-state-{name}" for name in names))
    assert refusal(grant(lab, "by-name", ("secrets", "get", "s3"), DATA, states), ten_sites) == ""
    assert refusal(grant(lab, "all-claims", SECRET, ("persistentvolumeclaims", "use")), changed(MANY_CLAIMS)) == ""
    assert refusal(grant(lab, "runs-pods", ("pods", "create")), BASE) == ""


def schedule_refusal(cluster, spec, **metadata):
    body = {"schedule": "@yearly", "template": {"metadata": metadata, "spec": spec}}
    try:
        tried = manifest("tried", body) | {"kind": "FederatedSchedule"}
        cluster.request("POST", cluster.path("fexp").replace("experiments", "schedules"), tried, dryRun="All")
    except CommandError as error:
        return str(error)
    return ""


@pytest.fixture(scope="module")
def researcher(lab):
    classes = ("priorityclasses.scheduling.k8s.io", "use", "urgent"), ("runtimeclasses.node.k8s.io", "use", "sandbox")
    named = ("serviceaccounts", "use", "models"), ("secrets", "use", "registry")
    return grant(lab, "researcher", SECRET, DATA, STATE, *classes, *named)


def pulls(*names):
    return [{"name": name} for name in names]


@pytest.mark.parametrize("ask", [refusal, schedule_refusal])
@pytest.mark.parametrize(
    ("changes", "metadata", "says"),
    [
        ({"storage.secretName": "payroll"}, {}, "the Secret payroll"),
        ({"sites.1.data.claimName": "mail"}, {}, "the volume claim mail"),
        ({"server.serviceAccountName": "billing"}, {}, "the service account billing"),
        ({"sites.0.priorityClassName": "urgent", "sites.1.priorityClassName": "top"}, {}, "the PriorityClass top"),
        ({"server.runtimeClassName": "bare"}, {}, "the RuntimeClass bare"),
        ({"sites.1.imagePullSecrets": pulls("registry", "s3", "registry", "theirs")}, {}, "pull Secret theirs"),
        ({"server.annotations": {"iam.amazonaws.com/role": "admin"}}, {}, "annotation iam.amazonaws.com/role"),
        ({"sites.1.labels": {"team": "a", "app": "payroll"}}, {}, "annotation app would"),
        ({}, {"labels": {"kueue.x-k8s.io/priority-class": "top"}}, "annotation kueue.x-k8s.io/priority-class"),
        ({}, {"annotations": {"k8s.v1.cni.cncf.io/networks": "wards"}}, "annotation k8s.v1.cni.cncf.io/networks"),
    ],
)
def test_a_pods_settings_give_no_access_either(lab, researcher, ask, changes, metadata, says):
    assert says in ask(researcher, changed(changes), **metadata)
    assert ask(lab.cluster, changed(changes), **metadata) == ""


@pytest.mark.parametrize("ask", [refusal, schedule_refusal])
def test_what_was_granted_can_be_used(lab, researcher, ask):
    everywhere = {"server": OVERRIDES | {"serviceAccountName": "models"}}
    everywhere |= {"sites": [site | OVERRIDES for site in BASE["sites"]]}
    labels = {"kueue.x-k8s.io/queue-name": "gpus", "app.kubernetes.io/instance": "argo"}
    assert ask(researcher, changed(everywhere), labels=labels, annotations={"argocd.argoproj.io/sync-wave": "1"}) == ""
    remote = {"name": "east", "member": "east", "data": {"dataset": "oct"}}
    assert ask(researcher, changed({"sites": [*BASE["sites"], remote]})) == ""
    secretless = grant(lab, "secretless", DATA, STATE, ("serviceaccounts", "use", "models"))
    assert ask(secretless, changed({"storage": None, "server.serviceAccountName": "models"})) == ""


def test_a_label_is_checked_when_it_is_set(start, researcher):
    start("labelled", PARKED, labels={"app": "set-by-an-administrator"})
    researcher.patch("fexp", "labelled", {"metadata": {"labels": {"team": "retina"}}, "spec": {"suspend": True}})
    with pytest.raises(CommandError, match="annotation app would"):
        researcher.patch("fexp", "labelled", {"metadata": {"labels": {"app": "payroll"}}})


def test_kubernetes_own_roles_see_everything_and_edit_only_experiments_and_schedules(lab):
    def rights(role):
        lab.cluster.kubectl("create", "rolebinding", f"as-{role}", f"--clusterrole={role}", f"--user=as-{role}")
        review = {"spec": {"namespace": lab.cluster.namespace}}
        path, user = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", lab.cluster.acting_as(f"as-{role}")

        def ours():
            rules = json.loads(user.request("POST", path, review))["status"]["resourceRules"]
            rules = [rule for rule in rules if "fedwright.io" in rule["apiGroups"]]
            return {(on, verb) for rule in rules for on in rule["resources"] for verb in rule["verbs"]}

        return eventually(ours)

    reading = {(kind.plural, verb) for kind in RESOURCE_KINDS.values() for verb in ("get", "list", "watch")}
    assert rights("view") == reading
    assert {on for on, _ in rights("edit") - reading} == {"federatedexperiments", "federatedschedules"}


def test_a_later_edit_gains_nothing_either(lab, start):
    experiment = start("edited", PARKED)
    experiment.until(experiment.status)
    user = grant(lab, "editor", SECRET, DATA, STATE)
    assert "the Secret payroll" in refusal(user, changed({"storage.secretName": "payroll"}, PARKED), "edited")
    with pytest.raises(CommandError, match="only the operator writes"):
        user.patch("fexp", "edited", {"status": {"image": "other"}}, "--subresource=status")
