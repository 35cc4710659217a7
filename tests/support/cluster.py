"""kubectl and helm, aimed at one named cluster and never at the ambient one."""

import json
import os
import subprocess
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "fedwright"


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
    while not (result := check()):
        assert time.monotonic() < deadline, f"not within {seconds} s: {explain()}"
        time.sleep(0.7)
    return result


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

    def get(self, kind, name):
        """The object, or None."""
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json") or "null")

    def list(self, kinds, selector=""):
        return json.loads(self.kubectl("get", kinds, f"--selector={selector}", "-o", "json"))["items"]

    def patch(self, kind, name, changes, *flags):
        style = "json" if isinstance(changes, list) else "merge"
        return self.kubectl("patch", kind, name, f"--type={style}", "-p", json.dumps(changes), *flags)

    def workers(self):
        """The host name labels of the nodes that take ordinary pods."""
        nodes = [node for node in self.list("nodes") if not node["spec"].get("taints")]
        return [node["metadata"]["labels"]["kubernetes.io/hostname"] for node in nodes]

    def _environment(self):
        return os.environ | {"KUBECONFIG": self.kubeconfig}
