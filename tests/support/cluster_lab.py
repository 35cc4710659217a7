"""An installed operator, a namespace to work in, and the experiments in it."""

import io
import json
import os
import secrets
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from fedwright.api.base import API_VERSION
from fedwright.api.resources.experiment import KIND
from tests.support.cluster import CHART, CommandError, eventually

CHILDREN = "deployments,jobs,pods,services,secrets"
DATA_OWNER = 4242
"""The user and group of uploaded files, which is neither the pods' user nor their fsGroup."""


def manifest(name, spec, **metadata):
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name} | metadata, "spec": spec}


def synthetic(*sites, rounds=1, **spec):
    """The smallest spec that trains. Each site is a name, or its fields."""
    listed = [{"name": site} if isinstance(site, str) else site for site in sites]
    return {
        "task": {"classes": ["normal", "amd"], "imageSize": 32},
        "model": {"pretrained": False},
        "training": {"rounds": rounds, "patience": 0},
        "sites": [{"data": {"synthetic": {"images": 40}}} | site for site in listed],
    } | spec


def light(*sites, **spec):
    """The same with a model a ninth the size, for experiments of many rounds or runs."""
    return synthetic(*sites, model={"name": "shufflenet"}, **spec)


def on_node(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


NOWHERE = on_node("no-such-node")


def parked(*sites, **spec):
    """A spec whose pods never start, and so cost nothing."""
    return synthetic(*({"name": name} | NOWHERE for name in sites), server=NOWHERE) | spec


@contextmanager
def namespace(cluster, prefix):
    """A new namespace that enforces Pod Security `restricted`."""
    name = f"{prefix}-{secrets.token_hex(3)}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    try:
        yield cluster.within(name)
    finally:
        cluster.kubectl("delete", "namespace", name, "--wait=false")


class Release:
    """The chart, installed in `cluster`'s namespace."""

    def __init__(self, cluster, values):
        self.cluster = cluster
        self.values = {"image": {"registry": cluster.registry, "tag": cluster.tag}} | values

    def install(self, *flags, chart=CHART):
        self.cluster.load_images()
        values = [f"--set-json={key}={json.dumps(value)}" for key, value in self.values.items()]
        self.cluster.helm("upgrade", "--install", "fedwright", chart, *values, *flags)
        self._await_pod()

    def uninstall(self):
        self.cluster.helm("uninstall", "fedwright", "--ignore-not-found")
        self._await_no_pod()

    def log(self):
        return self.cluster.kubectl("logs", "deployment/fedwright", "--tail=200")

    def fetch(self, path):
        """A page of the operator's own HTTP port."""
        [pod] = self.cluster.list("pods", "app.kubernetes.io/component=operator")
        return self.cluster.request("GET", f"{self.cluster.path('pods')}/{pod['metadata']['name']}:8080/proxy{path}")

    def metric(self, name, where=lambda labels: True):
        """The sum of one of the operator's metrics."""
        samples = (each for family in text_string_to_metric_families(self.fetch("/metrics")) for each in family.samples)
        return sum(each.value for each in samples if each.name == name and where(each.labels))

    @contextmanager
    def stopped(self):
        self._scale(0)
        self._await_no_pod()
        try:
            yield
        finally:
            self._scale(1)
            self._await_pod()

    def _scale(self, replicas):
        self.cluster.patch("deployment", "fedwright", {"spec": {"replicas": replicas}}, "--field-manager=helm")

    def _await_pod(self):
        try:
            self.cluster.kubectl("rollout", "status", "deployment/fedwright", "--timeout=90s")
        except CommandError as error:
            raise CommandError(f"{error}\n{self.cluster.kubectl('describe', 'pods')}\n{self.log()}") from None

    def _await_no_pod(self):
        eventually(lambda: not self.cluster.list("pods"))


class Experiment:
    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.uid = self.get()["metadata"]["uid"]

    def get(self):
        return self.cluster.get("fexp", self.name)

    def status(self):
        return self.get().get("status", {})

    def site(self, name):
        return next((site for site in self.status().get("sites", []) if site["name"] == name), {})

    def children(self, kinds=CHILDREN, site=None):
        """`site` may also be "server"."""
        which = {None: "", "server": ",app.kubernetes.io/component=server"}.get(site, f",fedwright.io/site={site}")
        return self.cluster.list(kinds, f"fedwright.io/uid={self.uid}{which}")

    def events(self):
        events = [event for event in self.cluster.list("events") if event["involvedObject"].get("uid") == self.uid]
        return [(event["type"], event["reason"]) for event in events]

    def until(self, check, seconds=60):
        return eventually(check, seconds, lambda: yaml.safe_dump(self.status()))

    def outcome(self, seconds=600):
        """The final status."""
        self.until(lambda: self.status().get("phase") in ("Succeeded", "Failed"), seconds)
        return self.status()

    def succeeds(self, seconds=600):
        status = self.outcome(seconds)
        assert status["phase"] == "Succeeded", status["message"]
        return status

    def problem(self, reason, site=None, seconds=30):
        """The message, once status shows this reason for the site or for the experiment as a whole."""

        def shown():
            status = self.site(site) if site else self.status()
            return status.get("reason") == reason and status["message"]

        return self.until(shown, seconds)

    def pod(self, site):
        """The one pod of a site, or of "server", that is running and not leaving."""
        pods = [pod for pod in self.children("pods", site) if "deletionTimestamp" not in pod["metadata"]]
        [pod] = [pod for pod in pods if pod["status"]["phase"] == "Running"]
        return pod

    def evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{self.cluster.namespace}/pods/{pod}/eviction"
        self.cluster.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction).encode())

    def identities(self):
        """What would differ if any child had been replaced, changed or restarted."""
        return {
            child["metadata"]["uid"]: (
                child["metadata"].get("generation"),
                [each["restartCount"] for each in child.get("status", {}).get("containerStatuses", [])],
            )
            for child in self.children()
        }

    def change(self, **spec):
        """Returns once status describes the new spec."""
        self.cluster.patch("fexp", self.name, {"spec": spec})
        generation = self.get()["metadata"]["generation"]
        self.until(lambda: self.status().get("observedGeneration") == generation)

    def delete(self):
        self.cluster.kubectl("delete", "fexp", self.name, "--ignore-not-found", "--timeout=20s")


class Lab:
    """A namespace with the storage Secret, as a researcher finds it."""

    def __init__(self, cluster, s3):
        self.cluster, self.s3 = cluster, s3
        self.storage_secret("s3")

    def storage_secret(self, name, **changes):
        keys = {"AWS_ACCESS_KEY_ID": self.s3.access_key, "AWS_SECRET_ACCESS_KEY": self.s3.secret_key}
        data = keys | {"AWS_ENDPOINT_URL": self.s3.endpoint} | changes
        self.cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})

    def start(self, name, spec, **metadata):
        self.cluster.apply(manifest(name, spec, **metadata))
        return Experiment(self.cluster, name)

    @contextmanager
    def fedwright(self, *arguments, cwd=None):
        """One of the commands, running against this namespace."""
        cluster, pipe = self.cluster, subprocess.PIPE
        command = [Path(sys.executable).with_name("fedwright"), *arguments, "-n", cluster.namespace]
        command += ["--context", cluster.context]
        environment = os.environ | {"KUBECONFIG": cluster.kubeconfig, "AWS_EC2_METADATA_DISABLED": "true"}
        with subprocess.Popen(command, env=environment, cwd=cwd, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def fetch(self, url):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        return self.s3.client().get_object(Bucket=bucket, Key=key)["Body"].read()

    def claim(self, name):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        self.cluster.apply(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}
        )
        return {"claimName": name}

    def upload(self, claim, node, folder):
        """Make a claim on this node that holds a copy of `folder`, under the folder's name."""
        self.claim(claim)
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(folder, folder.name)
        with self.shell(claim, node, writable=True) as shell:
            shell(f"tar -x --no-same-permissions && chmod -R u=rwX,go=rX '{folder.name}'", stdin=archive.getvalue())

    @contextmanager
    def shell(self, claim, node, *, writable=False, user=DATA_OWNER):
        """Runs commands in the root of a claim."""
        name = f"shell-{secrets.token_hex(3)}"
        container = {
            "name": "shell",
            "image": self.cluster.image("operator"),
            "command": ["sleep", "600"],
            "workingDir": "/claim",
            "volumeMounts": [{"name": "claim", "mountPath": "/claim"}],
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        security = {"runAsUser": user, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        spec = on_node(node) | {
            "terminationGracePeriodSeconds": 0,
            "securityContext": security | ({"fsGroup": user} if writable else {}),
            "containers": [container],
            "volumes": [{"name": "claim", "persistentVolumeClaim": {"claimName": claim, "readOnly": not writable}}],
        }
        self.cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        try:
            self.cluster.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")
            yield lambda line, stdin=b"": self.cluster.kubectl("exec", "-i", name, "--", "sh", "-c", line, stdin=stdin)
        finally:
            self.cluster.kubectl("delete", "pod", name)
