"""The health check, in a real Lua without its libraries, as Argo CD runs it."""

import json
import shutil
from typing import get_args

import pytest
import yaml

from fedwright.api.resources.definitions import RESOURCE_KINDS
from fedwright.api.resources.status import Phase
from tests.support.cluster import CHART, run

SCRIPTS = yaml.safe_load((CHART / "argocd-health.yaml").read_text())["data"]


def lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {lua(each)}" for key, each in value.items() if each is not None) + "}"
    return json.dumps(value)


def health(kind, status):
    program = shutil.which("lua5.1") or pytest.skip("Argo CD: lua5.1 is not on PATH")
    obj = {"kind": kind, "metadata": {"generation": 2}, "status": status}
    script = SCRIPTS[f"resource.customizations.health.fedwright.io_{kind}"]
    code = f"local h = setfenv(function() {script}\n end, {{obj = {lua(obj)}}})() io.write(h.status, ': ', h.message)"
    return run(program, "-", stdin=code.encode())


@pytest.mark.parametrize("kind", RESOURCE_KINDS)
def test_every_kind_is_progressing_until_the_operator_has_seen_it(kind):
    assert health(kind, None) == "Progressing: Waiting for the operator"


@pytest.mark.parametrize("phase", get_args(Phase))
def test_an_experiments_phases(phase):
    expected = {"Succeeded": "Healthy", "Failed": "Degraded", "Suspended": "Suspended"}.get(phase, "Progressing")
    assert health("FederatedExperiment", {"phase": phase, "observedGeneration": 2}) == f"{expected}: {phase}"


@pytest.mark.parametrize(
    ("kind", "status", "expected"),
    [
        ("Experiment", {"phase": "Failed", "observedGeneration": 1}, "Progressing"),
        ("Experiment", {"phase": "Waiting", "reason": "ClaimMissing", "message": "Create it"}, "Degraded: Create it"),
        ("Schedule", {"reason": "Idle", "lastRun": {"outcome": "HeldBack"}}, "Healthy"),
        ("Schedule", {"reason": "Idle", "lastRun": {"outcome": "Failed", "message": "Diverged"}}, "Degraded: Diverged"),
        ("Schedule", {"reason": "Running", "lastRun": {"outcome": "Failed"}}, "Healthy"),
        ("Schedule", {"reason": "Suspended"}, "Suspended"),
        ("Schedule", {"reason": "InvalidTemplate"}, "Degraded"),
        ("Member", {"phase": "Invited"}, "Suspended"),
        ("Member", {"phase": "Connected"}, "Healthy"),
        ("Member", {"phase": "Silent"}, "Degraded"),
        ("Site", {"phase": "Joining"}, "Progressing"),
        ("Site", {"phase": "Joining", "reason": "TokenRefused"}, "Degraded"),
        ("Site", {"phase": "Connected"}, "Healthy"),
        ("Site", {"phase": "Disconnected"}, "Degraded"),
        ("Request", {"phase": "AwaitingApproval"}, "Suspended"),
        ("Request", {"phase": "Running"}, "Progressing"),
        ("Request", {"phase": "Denied"}, "Healthy"),
        ("Request", {"phase": "Failed"}, "Degraded"),
    ],
)
def test_health(kind, status, expected):
    assert health(f"Federated{kind}", status).startswith(expected)
