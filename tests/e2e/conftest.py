"""One cluster, one S3 server and one installed operator for all groups. docs/cluster-tests.md says how to run them."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from fedwright import __version__
from tests.support.cluster import Cluster
from tests.support.cluster_lab import Lab, Release, namespace
from tests.support.cluster_local import build_images, local_cluster, this_machine
from tests.support.s3 import s3_server

POD_USER = 54321
"""In no image's /etc/passwd."""


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.timeout(1800))  # whichever test comes first also waits for the images to be built


@pytest.fixture(scope="session")
def cluster():
    """KUBECONFIG alone is never enough to be used: it may point at production."""
    context = os.environ.get("FEDWRIGHT_E2E_CONTEXT")
    if not context:
        with this_machine(), ThreadPoolExecutor(1) as builder:
            images = builder.submit(build_images)
            with local_cluster({"e2e-a": 2, "e2e-b": 3}) as started:
                images.result()
                yield started
        return
    needed = ("KUBECONFIG", "FEDWRIGHT_E2E_HOST", "FEDWRIGHT_E2E_REGISTRY")
    if missing := [name for name in needed if not os.environ.get(name)]:
        pytest.fail(f"FEDWRIGHT_E2E_CONTEXT also needs {' and '.join(missing)}; see docs/cluster-tests.md")
    kubeconfig, host, registry = map(os.environ.get, needed)
    given = Cluster(kubeconfig, context, host, registry, os.environ.get("FEDWRIGHT_E2E_TAG", __version__))
    if given.get("crd", "federatedexperiments.fedwright.io"):
        pytest.fail(f"fedwright is installed in {context}, and the tests would remove it; use another cluster")
    yield given


@pytest.fixture(scope="session")
def nodes(cluster):
    workers = cluster.workers()
    assert len(workers) >= 2, "the cluster tests need two nodes without taints"
    return workers[:2]


@pytest.fixture(scope="session")
def _s3_starting(cluster, tmp_path_factory):
    """It takes no file for its first 15 s, so it starts before the operator is installed."""
    with s3_server(tmp_path_factory.mktemp("s3"), host=cluster.host) as server:
        yield server


@pytest.fixture(scope="session")
def s3(_s3_starting):
    _s3_starting.bucket("models")
    return _s3_starting


@pytest.fixture(scope="session")
def release(cluster, _s3_starting):
    """The operator, for the whole cluster, with `s3://models/default` and the Secret `s3` as its default storage."""
    user = {"podSecurityContext": {"runAsUser": POD_USER, "runAsGroup": POD_USER}}
    values = {"storage": {"url": "s3://models/default", "secretName": "s3"}, "operator": user}
    values["runtime"] = user | {"heartbeatSeconds": 3}
    with namespace(cluster, "fedwright") as home, ExitStack() as stack:
        installed = Release(home, values)
        kept = "crd,validatingadmissionpolicies,validatingadmissionpolicybindings"
        stack.callback(cluster.kubectl, "delete", kept, "--selector=app.kubernetes.io/name=fedwright")
        stack.callback(installed.uninstall)
        installed.install()
        yield installed


@pytest.fixture(scope="module")
def lab(cluster, release, s3):
    with namespace(cluster, "lab") as inside:
        yield Lab(inside, s3)
        inside.kubectl("delete", "fexp", "--all")


@pytest.fixture
def start(lab, release):
    """Starts experiments that end with the test."""
    started = []

    def start(name, spec, **metadata):
        started.append(lab.start(name, spec, **metadata))
        return started[-1]

    yield start
    print(release.log())  # pytest shows it if the test failed
    for experiment in started:
        experiment.delete()
