"""Real Kubernetes nodes on this machine (tests/cluster/cluster.sh), with images from the real Containerfiles."""

import fcntl
import functools
import importlib.metadata
import os
import shutil
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cluster import ROOT, Cluster, CommandError, run

HOME = Path(os.environ.get("CLUSTER_HOME", "/var/tmp/clusters"))
HOST = "10.77.0.1"
VOLUMES_PER_NODE = 12

# Baking torch into an image takes gigabytes, so the runtime's base finds this environment's packages on a mount.
_PACKAGES = f"{sysconfig.get_path('purelib')}:/opt/packages"
_BASE = """FROM localhost/base:local
ENV PYTHONPATH=/opt/packages PIP_CERT=/etc/ssl/certs/ca-certificates.crt
"""
_PROXY = """FROM localhost/base:local
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends haproxy && rm -rf /var/lib/apt/lists/*
"""
PROXY_IMAGE = "localhost/haproxy:test"

_holders = []


def script(*arguments, **environment):
    return run(ROOT / "tests/cluster/cluster.sh", *arguments, env=os.environ | environment, cwd=ROOT, timeout=900)


@contextmanager
def this_machine():
    """Skips where nodes cannot run, and waits for another test run, since addresses and names are the machine's."""
    if _holders:  # this run has the lock already
        yield
        return
    try:
        script("check")
    except CommandError as error:
        pytest.skip(f"cluster: {str(error).splitlines()[-1]} (docs/cluster-tests.md shows how to use another cluster)")
    if sys.version_info[:2] != (3, 11):
        pytest.skip("cluster: the test images have Python 3.11, and share this environment's packages")
    with (HOME / "lock").open("w") as lock, pytest.MonkeyPatch.context() as patch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        patch.setenv("PATH", os.pathsep.join([os.environ["PATH"], str(HOME / "tools/bin"), str(HOME / "s3/bin")]))
        _holders.append(lock)
        try:
            yield
        finally:
            _holders.clear()


@functools.cache
def build_images():
    """The archives of both images."""
    folder = HOME / "images"
    context = folder / "context"
    context.mkdir(exist_ok=True)
    (context / "Containerfile").write_text(_BASE)
    script("build", "localhost/packages:local", folder / "packages.tar", context)
    options = {
        "operator": ["--build-arg=BASE=localhost/base:local"],
        "runtime": [
            "--build-arg=BASE=localhost/packages:local",
            f"--build-arg=TORCH=torch=={importlib.metadata.version('torch')}",
            f"--volume={_PACKAGES}:ro",
        ],
    }
    for part, flags in options.items():
        image, file = f"localhost/fedwright-{part}:test", f"--file=images/{part}/Containerfile"
        script("build", image, folder / f"{part}.tar", *flags, file, ROOT)
    return [folder / f"{part}.tar" for part in options]


def build_proxy():
    """The archive of Debian's HAProxy, in place of the image that a registry would supply."""
    context = HOME / "images" / "haproxy"
    context.mkdir(exist_ok=True)
    (context / "Containerfile").write_text(_PROXY)
    script("build", PROXY_IMAGE, context.with_suffix(".tar"), context)
    return context.with_suffix(".tar")


@contextmanager
def local_cluster(nodes):
    """A cluster of these nodes, `{name: index}`, whose default storage class has volumes on each."""
    first = next(iter(nodes))
    volumes = HOME / "volumes" / first

    @functools.cache
    def load_images():
        for archive in build_images():
            for node in nodes:
                script("load", node, archive)

    def remove():
        for node in reversed(nodes):
            script("down", node)
        shutil.rmtree(volumes, ignore_errors=True)

    remove()  # what a killed run left
    try:
        for node, index in nodes.items():
            script("up", node, index, first, CLUSTER_MOUNTS=_PACKAGES)
        cluster = Cluster(str(HOME / "nodes" / first / "kubeconfig"), first, HOST, "localhost", "test", load_images)
        cluster.apply(_STORAGE_CLASS, *(_volume(volumes, node, n) for node in nodes for n in range(VOLUMES_PER_NODE)))
        yield cluster
    finally:
        remove()


@contextmanager
def cut_off(pod):
    """Silently drops every packet that a pod sends, in its node's own network namespace."""
    node, rule = pod["spec"]["nodeName"], ["PREROUTING", "--source", pod["status"]["podIP"], "--jump", "DROP"]
    script("exec", node, "iptables", "--wait", "--table", "mangle", "--insert", *rule)
    try:
        yield
    finally:
        script("exec", node, "iptables", "--wait", "--table", "mangle", "--delete", *rule)


_STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "kubernetes.io/no-provisioner",
    "volumeBindingMode": "WaitForFirstConsumer",
}


def _volume(volumes, node, number):
    folder = volumes / f"{node}-{number}"
    folder.mkdir(parents=True)
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": folder.name},
        "spec": {
            "storageClassName": "local",
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    }
