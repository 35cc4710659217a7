"""What `kubectl apply` refuses: bad specs, changes to a running one, and access that the author lacks."""

import pytest

from tests.support.cluster import CommandError, eventually
from tests.support.cluster_lab import NOWHERE, manifest
from tests.support.cluster_specs import BASE, changed
from tests.support.rule_tables import BAD, GOOD

pytestmark = pytest.mark.e2e

PARKED = changed({"server": NOWHERE, "sites.0.gpus": 1, "sites.0.nodeSelector": {"a": "b"}})


def refusal(cluster, spec, name="tried"):
    """What the API server says, or "" if it would accept the spec."""
    try:
        cluster.apply(manifest(name, spec), flags=["--dry-run=server"])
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


def test_only_where_and_when_it_trains_can_change(lab, start):
    start("fixed", PARKED)
    for changes in [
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
    ]:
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
    """The cluster as a user who may manage experiments, and do what `rules` add: (resource, verb, names...)."""
    own = {"apiGroups": ["fedwright.io"], "resources": ["*"], "verbs": ["*"]}
    extra = [{"apiGroups": [""], "resources": [on], "verbs": [verb], "resourceNames": n} for on, verb, *n in rules]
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
        ("many-claims", [SECRET, DATA], GOOD[-1], "more than 20"),
    ],
)
def test_an_experiment_gives_no_access_that_its_author_lacks(lab, user, rules, changes, says):
    assert says in refusal(grant(lab, user, *rules), changed(changes))


def test_those_with_access_are_let_in(lab):
    names = [f"site{n}" for n in range(10)]
    ten_sites = changed({"sites": [{"name": name, "data": {"claimName": "scans"}} for name in names]})
    states = ("persistentvolumeclaims", "use", *(f"fedwright-state-{name}" for name in names))
    assert refusal(grant(lab, "by-name", ("secrets", "get", "s3"), DATA, states), ten_sites) == ""
    assert refusal(grant(lab, "all-claims", SECRET, ("persistentvolumeclaims", "use")), changed(GOOD[-1])) == ""
    assert refusal(grant(lab, "runs-pods", ("pods", "create")), BASE) == ""


def test_a_later_edit_gains_nothing_either(lab, start):
    experiment = start("edited", PARKED)
    experiment.until(experiment.status)
    user = grant(lab, "editor", SECRET, DATA, STATE)
    assert "the Secret payroll" in refusal(user, changed({"storage.secretName": "payroll"}, PARKED), "edited")
    with pytest.raises(CommandError, match="only the operator writes"):
        user.patch("fexp", "edited", {"status": {"image": "other"}}, "--subresource=status")
