"""A sidecar that never ends hides neither a site's crash nor its end."""

from contextlib import suppress

import pytest

from tests.support.cluster import CommandError
from tests.support.cluster_lab import NOWHERE, synthetic
from tests.support.cluster_webhook import injected_sidecars

pytestmark = [pytest.mark.e2e, pytest.mark.usefixtures("study_started")]


def test_an_eviction_is_free_a_crash_is_retried_and_no_pod_is_left(lab, start, tmp_path):
    with injected_sidecars(lab.cluster, tmp_path):
        experiment = start("meshed", synthetic("north", server=NOWHERE))
        seen = []

        def next_pod():
            def running():
                pods = [pod for pod in experiment.children("pods", "north") if pod["status"]["phase"] == "Running"]
                return next((pod for pod in pods if pod["metadata"]["name"] not in seen), None)

            pod = experiment.until(running)
            assert [container["name"] for container in pod["spec"]["containers"]] == ["sidecar", "fedwright"]
            seen.append(pod["metadata"]["name"])
            return seen[-1]

        def retries():
            return experiment.children("jobs")[0]["status"].get("failed", 0)

        experiment.evict(next_pod())
        next_pod()
        assert retries() == 0

        def crashed():
            if experiment.site("north").get("reason") == "SiteCrashed":
                return True
            with suppress(CommandError):  # the container may end before the command has answered
                lab.cluster.kubectl("exec", seen[-1], "-c", "fedwright", "--", "sh", "-c", "kill 1")

        experiment.until(crashed)
        next_pod()
        assert retries() == 1

        lab.cluster.patch("fexp", "meshed", {"spec": {"server": None}})
        experiment.succeeds()
        experiment.until(lambda: not experiment.children(), 30)
