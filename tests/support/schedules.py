"""A schedule and its runs as plain objects, on which the operator's plans are carried out at any time one likes."""

from datetime import UTC, datetime, timedelta

from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.objects import timestamp
from fedwright.controller.schedules.plan import plan, stored
from tests.support.cluster_lab import synthetic
from tests.support.cluster_schedule import manifest

MONDAY = datetime(2027, 1, 4, 0, 30, tzinfo=UTC)


def config(url="s3://models/default", secret="s3"):
    storage = {"url": url, "secretName": secret}
    return Config(namespace="fw", authority_secret="ca", runtime={"image": "runtime"}, storage=storage)


class World:
    def __init__(self, now=MONDAY, name="amd", namespace="lab", uid="one", template=None, **spec):
        self.schedule = manifest(name, synthetic("north") | (template or {}), **{"schedule": "@hourly"} | spec)
        own = {"namespace": namespace, "uid": uid, "generation": 1, "creationTimestamp": timestamp(now)}
        self.schedule["metadata"] |= own
        self.now, self.config = now, config()
        self.runs, self.made, self.events = [], [], []

    @property
    def status(self):
        return stored(self.schedule)

    @property
    def template(self):
        return self.schedule["spec"]["template"]["spec"]

    def said(self, reason):
        return [event.message for event in self.events if event.reason == reason]

    def change(self, **spec):
        self.schedule["spec"] |= spec
        self.schedule["metadata"]["generation"] += 1
        return self.step()

    def trigger(self, request):
        self.schedule["metadata"]["annotations"] = {"fedwright.io/trigger": request}

    def finish(self, outcome="Promoted", **verdict):
        """End every run that is under way."""
        status = {"phase": "Succeeded", "promotion": {"outcome": outcome, "message": "Why."} | verdict}
        status = {"phase": "Failed", "message": "A site failed."} if outcome == "Failed" else status
        for run in self.runs:
            run.setdefault("status", status | {"observedGeneration": 1, "completionTime": timestamp(self.now)})

    def step(self, *, killed=False, refusal=None, **later):
        """Reconcile until nothing changes. A `killed` operator dies once it has made a run, before it writes status."""
        self.now += timedelta(**later)
        for _ in range(4):
            step = plan(self.schedule, self.runs, self.config, self.now)
            if not (step.start or step.prune) and step.status == self.status:
                assert not step.events and all(moment > self.now for moment in step.wake)
                return step
            if step.start and not refusal:
                self.runs = [run for run in self.runs if run not in step.stop]
                step.start["metadata"] |= {"generation": 1, "creationTimestamp": timestamp(self.now)}
                self.runs.append(step.start)
                self.made.append(step.start)
                if killed:
                    return None
            step = plan(self.schedule, self.runs, self.config, self.now, refusal)
            self.schedule["status"] = step.status.model_dump(mode="json", exclude_none=True)
            self.events += step.events
            self.runs = [run for run in self.runs if run not in step.prune]
            if refusal:
                return step
        raise AssertionError("it never comes to rest")
