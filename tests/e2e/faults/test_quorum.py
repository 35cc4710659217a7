"""With `minSites`, a site whose Job has failed for good ends nothing."""

import json

import pytest

from tests.support.cluster_lab import NOWHERE, light

pytestmark = pytest.mark.e2e


def test_a_failed_site_is_dropped_also_from_a_restarted_server(lab, start):
    # Only being dropped can end the wait for south. North is held back until the second server is there.
    sites = ({"name": name} | NOWHERE for name in ("north", "south"))
    experiment = start("quorum", light(*sites, rounds=2, minSites=1, deadlines={"graceSeconds": 3600}))
    experiment.until(lambda: experiment.status().get("phase") == "Waiting", 120)
    [job] = experiment.children("jobs", "south")
    lab.cluster.patch("job", job["metadata"]["name"], {"spec": {"activeDeadlineSeconds": 1}})
    assert "goes on without it" in experiment.problem("SiteCrashed", "south")
    experiment.until(lambda: not experiment.children("jobs,pods", "south"))

    first = experiment.pod("server")["metadata"]["name"]
    experiment.change(deadlines={"graceSeconds": 7200})
    experiment.until(lambda: not lab.cluster.get("pod", first))
    lab.cluster.patch("fexp", "quorum", [{"op": "remove", "path": "/spec/sites/0/nodeSelector"}])
    status = experiment.succeeds(240)
    states = [(site["state"], site.get("reason")) for site in status["sites"]]
    assert states == [("Finished", None), ("Dropped", "SiteCrashed")]
    assert any("south" in warning for warning in status["warnings"])
    [run] = json.loads(lab.fetch(f"{status['results']}/result.json"))["runs"]
    assert [each["missed"] for each in run["rounds"]] == [["south"], ["south"]]
