"""kubectl and helm, aimed at one named cluster and never at the ambient one."""

import functools
import json
import os
import subprocess
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import kubernetes

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "fedwright"

# What the tests poll is read without kubectl, since starting that takes processor time from the pods.
_POLLED = {
    "fexp": ("apis/fedwright.io/v1alpha1", "federatedexperiments"),
    "deployments": ("apis/apps/v1", "deployments"),
    "jobs": ("apis/batch/v1", "jobs"),
} | {plural: ("api/v1", plural) for plural in ("pods", "services", "secrets", "events")}


class CommandError(AssertionError):
    pass


def run(*command, stdin=None, timeout=300, **options):
    __tracebackhide__ = True  # its arguments include the whole environment
    done = subprocess.run([*map(str, command)], input=stdin, capture_output=True, timeout=timeout, **options)
    if done.returncode:
        output = (done.stdout[-2000:] + done.stderr[-6000:]).decode(errors="replace")
        raise CommandError(f"{' '.join(map(str, command))} ended with status {done.returncode}:\n{output}")
    return done.stdout.decode()


def eventually(check, seconds=60, explain=str):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if result := check():
            return result
        assert time.monotonic() < deadline, f"not within {seconds} s: {explain()}"
        time.sleep(min(0.7, 0.2 + 5 * (time.monotonic() - began)))


@functools.cache
def _client(kubeconfig, context, _written):
    return kubernetes.config.new_client_from_config(kubeconfig, context, persist_config=False)


@dataclass(frozen=True)
class Cluster:
    kubeconfig: str
    context: str
    host: str
    """This machine's address, as pods reach it."""
    registry: str
    tag: str
    load_images: object = field(default=lambda: None, compare=False)
    namespace: str = "default"
    user: str | None = None

    def within(self, namespace):
        return replace(self, namespace=namespace)

    def acting_as(self, user):
        return replace(self, user=user)

    def image(self, part):
        return f"{self.registry}/fedwright-{part}:{self.tag}"

    def kubectl(self, *arguments, stdin=None):
        target = [f"--context={self.context}", f"--namespace={self.namespace}"]
        user = [f"--as={self.user}"] if self.user else []
        return run("kubectl", *target, *user, *arguments, stdin=stdin, env=self._environment())

    def helm(self, *arguments):
        target = [f"--kube-context={self.context}", f"--namespace={self.namespace}"]
        return run("helm", *target, *arguments, env=self._environment())

    def apply(self, *objects, flags=()):
        text = "\n".join(map(json.dumps, objects))
        return self.kubectl("apply", *flags, "-f", "-", stdin=text.encode())

    def request(self, method, path, body=None, **query):
        """The API server's answer as text. A refusal raises, with its reason and message."""
        client = _client(self.kubeconfig, self.context, Path(self.kubeconfig.split(os.pathsep)[0]).stat().st_mtime)
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": media} | ({"Impersonate-User": self.user} if self.user else {})
        request = client.param_serialize(
            method, path, query_params=[*query.items()], header_params=headers, body=body, auth_settings=["BearerToken"]
        )
        response = client.call_api(*request, _request_timeout=120)
        text = response.read().decode()
        if response.status >= 400:
            said = json.loads(text) if text.startswith("{") else {"message": text}
            raise CommandError(f"{said.get('reason', response.status)}: {said.get('message')}")
        return text

    def path(self, kind):
        root, plural = _POLLED[kind]
        return f"/{root}/namespaces/{self.namespace}/{plural}"

    def get(self, kind, name):
        """The object, or None."""
        if kind in _POLLED:
            return next(iter(self._items(kind, fieldSelector=f"metadata.name={name}")), None)
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json") or "null")

    def list(self, kinds, selector=""):
        if _POLLED.keys() >= set(kinds.split(",")):
            return [item for kind in kinds.split(",") for item in self._items(kind, labelSelector=selector)]
        return json.loads(self.kubectl("get", kinds, f"--selector={selector}", "-o", "json"))["items"]

    def patch(self, kind, name, changes, *flags):
        style = "json" if isinstance(changes, list) else "merge"
        return self.kubectl("patch", kind, name, f"--type={style}", "-p", json.dumps(changes), *flags)

    def workers(self):
        """The host name labels of the nodes that take ordinary pods."""
        nodes = [node for node in self.list("nodes") if not node["spec"].get("taints")]
        return [node["metadata"]["labels"]["kubernetes.io/hostname"] for node in nodes]

    def _items(self, kind, **query):
        listed = json.loads(self.request("GET", self.path(kind), **query))
        typed = {"apiVersion": listed["apiVersion"], "kind": listed["kind"].removesuffix("List")}
        for item in listed["items"]:
            item["metadata"].pop("managedFields", None)
        return [typed | item for item in listed["items"]]

    def _environment(self):
        return os.environ | {"KUBECONFIG": self.kubeconfig}
