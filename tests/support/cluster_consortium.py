"""Administrators who follow the guides, and the networks of their hospitals."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.cluster import ROOT, eventually, run
from tests.support.cluster_local import HOST, script


class Administrator:
    """Types a guide's commands, as they stand, into a shell that has the guide's variables and one cluster."""

    def __init__(self, cluster, guide, folder, **variables):
        self.cluster, self.folder, self._guide = cluster, folder, (ROOT / "docs" / guide).read_text()
        folder.mkdir()
        (folder / "charts").symlink_to(ROOT / "charts")
        self._variables = {"REGISTRY": cluster.registry, "TAG": cluster.tag, "KUBECONFIG": cluster.kubeconfig}
        self._variables |= variables | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    @property
    def address(self):
        [node] = self.cluster.list("nodes")
        return next(each["address"] for each in node["status"]["addresses"] if each["type"] == "InternalIP")

    def follow(self, heading, typed="", **variables):
        section = self._guide.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        return self.type("\n".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)), typed, **variables)

    def type(self, commands, typed="", **variables):
        assert commands
        environment = os.environ | self._variables | variables
        shell = ("bash", "-e", "-o", "pipefail", "-c", commands)
        return run(*shell, stdin=typed.encode(), cwd=self.folder, env=environment, timeout=600)

    def request(self, experiment):
        """A hospital's FederatedRequest, once its operator has described it."""

        def find():
            listed = self.cluster.list("freq")
            return next((r for r in listed if r.get("status", {}).get("ask", {}).get("uid") == experiment.uid), None)

        return eventually(find)

    def request_in(self, experiment, phase, reason=None, seconds=120):
        """Its status, once that shows this phase and reason."""

        def status():
            return self.request(experiment)["status"]

        return eventually(
            lambda: (s := status())["phase"] == phase and s.get("reason") == reason and s, seconds, status
        )


def put_behind_firewall(cluster, *, unreachable=None):
    """Nothing connects in, but for this machine's kubectl. Its pods cannot connect to `unreachable` either."""
    opening = ["--in-interface", "eth0", "--match", "conntrack", "--ctstate", "NEW"]
    rules = [
        [*opening, "--source", HOST, "--protocol", "tcp", "--dport", "6443", "--jump", "ACCEPT"],
        [*opening, "--jump", "DROP"],
        *([["--destination", unreachable, "--jump", "DROP"]] if unreachable else []),
    ]
    for rule in rules:
        script("exec", cluster.context, "iptables", "--wait", "--table", "mangle", "--append", "PREROUTING", *rule)


@contextmanager
def connect_proxy(folder, host, port):
    """tinyproxy on `host`, which wants a password and tunnels only to `port`. Yields its URL and its log."""
    with socket.create_server((host, 0)) as probe:
        own = probe.getsockname()[1]
    settings, log = folder / "tinyproxy.conf", folder / "tinyproxy.log"
    settings.write_text(f"Listen {host}\nPort {own}\nConnectPort {port}\nBasicAuth ward seven\nLogLevel Connect\n")
    with log.open("w") as output, subprocess.Popen(["tinyproxy", "-d", "-c", settings], stdout=output) as process:

        def is_listening():
            with socket.socket() as client:
                return client.connect_ex((host, own)) == 0

        try:
            eventually(is_listening)
            yield f"http://ward:seven@{host}:{own}", log
        finally:
            process.kill()
