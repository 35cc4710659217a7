"""A schedule in a cluster, as its owner sees it."""

import yaml

from fedwright.api.base import API_VERSION
from fedwright.api.resources.schedule import KIND
from tests.support.cluster import eventually
from tests.support.cluster_lab import Experiment

RARELY = "0 0 29 2 *"


def manifest(name, template, metadata=None, **spec):
    spec = {"schedule": RARELY, "template": {"metadata": metadata or {}, "spec": template}} | spec
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec}


class Schedule:
    def __init__(self, lab, name, template, author=None, **spec):
        self.lab, self.cluster, self.name = lab, lab.cluster, name
        (author or lab.cluster).apply(manifest(name, template, **spec))
        self.uid = self.get()["metadata"]["uid"]
        self.until(self.status)

    def get(self):
        return self.cluster.get("fsch", self.name)

    def status(self):
        return self.get().get("status", {})

    def until(self, check, seconds=60):
        return eventually(check, seconds, lambda: yaml.safe_dump(self.status()))

    def runs(self):
        runs = self.cluster.list("fexp", f"fedwright.io/schedule={self.name}")
        return {each["metadata"]["name"]: each for each in runs}

    def active(self, *, besides=None):
        """The one run under way, once there is one."""
        [name] = self.until(lambda: {*self.status().get("active", [])} - {besides})
        return Experiment(self.cluster, name)

    def ending(self, experiment):
        """What the schedule says of a run, once it has succeeded."""
        experiment.succeeds()
        self.until(lambda: self.status().get("lastRun", {}).get("name") == experiment.name)
        return self.status()["lastRun"]

    def events(self, reason):
        """The messages, once there is one."""

        def found():
            events = (each for each in self.cluster.list("events") if each["involvedObject"].get("uid") == self.uid)
            return [each["message"] for each in events if each["reason"] == reason]

        return self.until(found)

    def change(self, **spec):
        self.cluster.patch("fsch", self.name, {"spec": spec})

    def annotate(self, request):
        self.cluster.kubectl("annotate", "--overwrite", "fsch", self.name, f"fedwright.io/trigger={request}")

    def command(self, verb, *arguments):
        """The exit status, standard output and standard error of a fedwright command about this schedule."""
        with self.lab.fedwright(verb, self.name, *arguments) as process:
            out, said = process.communicate(timeout=120)
            return process.returncode, out, said
