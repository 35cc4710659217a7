"""The operator under 200 experiments of 5 sites whose pods fit no node: its speed, its memory, and its writes.

It starts a cluster as the cluster tests do (docs/cluster-tests.md).
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import page
from benchmarks.lab import Unavailable
from fedwright.controller.runtime.objects import Owner
from tests.support import cluster_local
from tests.support.cluster import Cluster, eventually
from tests.support.cluster_lab import Release, manifest, namespace, parked

SITES = [f"site{number}" for number in range(5)]
_OWNED = "deployments,services,jobs,secrets"
_CHILDREN = 3 + 2 * len(SITES)
_WRITTEN = {"federatedexperiments", "deployments", "jobs", "services", "secrets", "persistentvolumeclaims"}


@contextmanager
def _installed() -> Iterator[tuple[Release, Cluster]]:
    try:
        with (
            cluster_local.this_machine(),
            cluster_local.local_cluster({"scale": 4}) as cluster,
            namespace(cluster, "fedwright") as home,
            namespace(cluster, "scale") as lab,
        ):
            release = Release(home, {"storage": {"url": "s3://models", "secretName": "s3"}})
            release.install()
            yield release, lab
    except pytest.skip.Exception as reason:
        raise Unavailable(str(reason)) from None


def _writes(release: Release) -> tuple[float, float]:
    """By the operator's own count, and by the API server's count for the kinds that it writes, whoever asks."""
    families = text_string_to_metric_families(release.cluster.request("GET", "/metrics"))
    requests = (each for family in families for each in family.samples if each.name == "apiserver_request_total")
    changes = ("APPLY", "PATCH", "POST", "DELETE")
    served = sum(r.value for r in requests if r.labels["resource"] in _WRITTEN and r.labels["verb"] in changes)
    return release.metric("fedwright_api_requests_total", lambda labels: labels["method"] != "GET"), served


def _settle(release: Release, lab: Cluster, count: int) -> None:
    def is_settled() -> bool:
        before = _writes(release)
        time.sleep(15)  # longer than the operator looks again at new pods
        sites = (site for each in lab.list("fexp") for site in each.get("status", {}).get("sites", []))
        blocked = sum(site.get("reason") == "Unschedulable" for site in sites)
        return blocked == count * len(SITES) and _writes(release) == before

    eventually(is_settled, 1800)


def _apply(lab: Cluster, name: str) -> tuple[float, float]:
    """The seconds from starting kubectl until every child exists, and until kubectl itself has ended."""
    started = time.monotonic()
    owner = Owner.of(json.loads(lab.apply(manifest(name, parked(*SITES)), flags=["--output=json"])))
    applied = time.monotonic() - started
    while not lab.get("jobs", owner.child_name(SITES[-1])):  # the last to be made; listing all would slow the API
        assert time.monotonic() - started < 120, f"{name} has no children"
        time.sleep(0.05)
    seconds = time.monotonic() - started
    assert len(lab.list(_OWNED, f"fedwright.io/uid={owner.uid}")) == _CHILDREN
    return seconds, applied


def _memory(release: Release) -> tuple[float, float]:
    """The operator's resident megabytes now, and at most since it started."""
    lines = release.cluster.kubectl("exec", "deployment/fedwright", "--", "cat", "/proc/1/status").splitlines()
    fields = dict(line.split(":", 1) for line in lines)
    now, peak = (int(fields[name].split()[0]) * 1024 / 1e6 for name in ("VmRSS", "VmHWM"))
    return now, peak


def _during(seconds: int, read: Callable[[], tuple[float, ...]]) -> list[float]:
    before = read()
    time.sleep(seconds)
    return [after - earlier for earlier, after in zip(before, read(), strict=True)]


def measure(count: int, quiet_seconds: int) -> str:
    with _installed() as (release, lab):
        empty, _ = _memory(release)
        for number in range(count):
            lab.request("POST", lab.path("fexp"), manifest(f"e{number}", parked(*SITES)))
        _settle(release, lab, count)
        own, served, cpu = _during(
            quiet_seconds, lambda: (*_writes(release), release.metric("process_cpu_seconds_total"))
        )
        waits, kubectl = [], []
        for number in range(5):
            seconds, applied = _apply(lab, f"new{number}")
            waits.append(seconds)
            kubectl.append(applied)
            time.sleep(3)
        _settle(release, lab, count + len(waits))
        now, peak = _memory(release)
        with release.stopped():
            pass
        eventually(lambda: release.metric("fedwright_reconciles_total") >= count + len(waits), 600)
        _settle(release, lab, count + len(waits))
        (_, restarted), (rewritten, _) = _memory(release), _writes(release)
    rows = [
        (
            "From `kubectl apply` to all children, 5 tries",
            f"median {statistics.median(waits):.2f} s, slowest {max(waits):.2f} s",
            page.target("2 s", max(waits) <= 2),
        ),
        ("Of that, kubectl itself", f"median {statistics.median(kubectl):.2f} s", ""),
        ("Memory without experiments", f"{empty:.0f} MB", ""),
        ("Memory", f"{now:.0f} MB, at most {peak:.0f} MB", page.target("200 MB", peak < 200)),
        ("Memory after a restart", f"at most {restarted:.0f} MB", page.target("200 MB", restarted < 200)),
        (
            f"Writes in {quiet_seconds} s at rest",
            f"{own:.0f} by its own count, {served:.0f} by the API server's",
            page.target("none", own == served == 0),
        ),
        ("Writes after a restart", f"{rewritten:.0f}", page.target("none", rewritten == 0)),
        ("Processor at rest", f"{100 * cpu / quiet_seconds:.1f}% of a core", ""),
    ]
    return page.table((f"With {count} experiments of {len(SITES)} sites", "Measured", "Target"), rows)


def scale(quick: bool) -> str:
    return measure(10, 10) if quick else measure(200, 120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="10 experiments, to try the script")
    print(scale(parser.parse_args().quick))
