"""One experiment as a platform team meets it: queued, scraped, logged, watched, and deleted when its time is up."""

import json

import pytest
import yaml

from tests.support.cluster import CHART, eventually
from tests.support.cluster_lab import NOWHERE, light, parked
from tests.support.prometheus import dashboard_queries, prometheus
from tests.support.rule_tables.placement import OVERRIDES

pytestmark = [pytest.mark.e2e, pytest.mark.usefixtures("quickstart_started")]

QUEUE = "kueue.x-k8s.io/queue-name"
LABELS = {"team": "retina", QUEUE: "gpus", "app.kubernetes.io/instance": "argo"}


@pytest.fixture(scope="module")
def query(release, queued, tmp_path_factory):
    queued.until(lambda: queued.children("pods", "server"))
    flags = ["--set=monitoring.serviceMonitor=true", "--show-only=templates/monitoring.yaml"]
    service, *monitors = yaml.safe_load_all(release.cluster.helm("template", "fedwright", CHART, *flags))
    release.cluster.apply(service)
    with prometheus(release.cluster, monitors, tmp_path_factory.mktemp("prometheus")) as query:
        yield query
    release.cluster.kubectl("delete", "service", service["metadata"]["name"])


@pytest.fixture(scope="module")
def queued(lab):
    """Its site fits no node until the test, as the queue, admits it."""
    spec = light({"name": "north"} | NOWHERE, rounds=3, ttlSecondsAfterFinished=5)
    return lab.start("queued", spec, labels=LABELS, annotations={"description": "Weekly"})


@pytest.fixture(scope="module")
def watching(lab, queued):
    with lab.fedwright("watch", "queued") as process:
        yield process


def test_overrides_reach_the_pods_and_can_be_taken_back(lab, queued, watching, query, start):
    name = lab.cluster.namespace
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 7}
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": "runc"}
    lab.cluster.apply(priority, runtime, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "models"}})
    overrides = OVERRIDES | {"priorityClassName": name, "runtimeClassName": name}
    spec = parked("north", server=overrides | {"serviceAccountName": "models"})
    spec["sites"][0] |= overrides
    try:
        experiment = start("overridden", spec)
        for pod in experiment.until(lambda: len(pods := experiment.children("pods")) == 2 and pods):
            given = pod["spec"] | {key: pod["metadata"][key] for key in ("labels", "annotations")}
            assert given["labels"].pop("team") == "retina" and pod["spec"]["priority"] == 7
            assert all(given[field] == value for field, value in overrides.items() if field != "labels")

        def server():
            [deployment] = experiment.children("deployments")
            pod = deployment["spec"]["template"]["spec"]
            return pod["serviceAccountName"], [volume["name"] for volume in pod["volumes"]]

        assert server() == ("models", ["launch", "scratch"])  # not the chart's default Secret, and no token
        experiment.change(server={"serviceAccountName": None})
        experiment.until(lambda: server()[0] == "default")
    finally:
        lab.cluster.kubectl("delete", "priorityclass,runtimeclass", name)


def test_labels_are_passed_down_and_a_queue_is_not_fought(lab, queued):
    [pod] = queued.until(lambda: queued.children("pods", "north"))
    [job], [deployment] = queued.children("jobs"), queued.children("deployments")
    for child, queue in ((job, "gpus"), (pod, "gpus"), (deployment, None)):
        labels, annotations = child["metadata"]["labels"], child["metadata"]["annotations"]
        assert [labels.get(key) for key in LABELS] == ["retina", queue, None]
        assert annotations["description"] == "Weekly" and not any("last-applied" in key for key in annotations)
    held = {"metadata": {"labels": {QUEUE: "other"}}, "spec": {"suspend": True}}
    lab.cluster.patch("job", job["metadata"]["name"], held)
    queued.until(lambda: queued.site("north") == {"name": "north", "state": "Queued"})
    [after] = queued.children("jobs")
    assert (after["metadata"]["uid"], after["metadata"]["labels"][QUEUE]) == (job["metadata"]["uid"], "other")
    assert after["spec"]["suspend"]


def test_prometheus_scrapes_the_operator_and_the_server(lab, release, queued, query):
    mine = f'namespace="{lab.cluster.namespace}", experiment="queued"'

    def value(expression):
        [(_, number)] = eventually(lambda: query(expression), 120, lambda: query("up"))
        return number

    assert value(f'fedwright_server_phase{{{mine}, phase="Waiting"}}') == 1
    assert value(f'fedwright_server_site_connected{{{mine}, site="north"}}') == 0
    assert value(f'fedwright_experiment_sites{{{mine}, state="Queued"}}') == 1
    assert value(f'fedwright_experiments{{namespace="{lab.cluster.namespace}", phase="Waiting"}}') == 1
    assert value('fedwright_reconciles_total{kind="FederatedExperiment", outcome="done"}') > 0
    assert value("fedwright_watch_stalled") == 0 and release.fetch("/healthz") == "ok\n"
    # A rate takes two scrapes, and the other panels need rounds, schedules or members.
    eventually(lambda: sum(bool(query(expression)) for expression in dashboard_queries()) >= 10)


def test_it_logs_json_is_watched_to_its_end_and_then_expires(lab, release, nodes, queued, watching):
    def lines(site):
        text = lab.cluster.kubectl("logs", queued.pod(site)["metadata"]["name"])
        return [json.loads(line) for line in text.splitlines()]

    name = queued.children("jobs")[0]["metadata"]["name"]
    lab.cluster.patch("job", name, {"status": {"startTime": None}}, "--subresource=status")
    admitted = {"spec": {"nodeSelector": {"kubernetes.io/hostname": nodes[0]}}}
    lab.cluster.patch("job", name, {"spec": {"suspend": False, "template": admitted}})
    queued.until(lambda: queued.site("north")["state"] in ("Starting", "Connected"))
    first = queued.until(lambda: lines("north"), 120)[0]
    assert (first["experiment"], first["uid"], first["site"], first["level"]) == ("queued", queued.uid, "north", "info")
    assert {line["uid"] for line in lines("server")} <= {queued.uid}

    out, err = watching.communicate(timeout=240)
    assert watching.returncode == 0 and f"Results: s3://models/default/queued-{queued.uid}\n" in out, err
    assert "  north: Queued\n" in err and f"  north: Finished on {nodes[0]}" in err and "\x1b" not in err
    assert "queued: Succeeded, round 3 of 3, best validation" in err

    eventually(lambda: not queued.get() and not queued.children())
    assert lab.fetch(f"s3://models/default/queued-{queued.uid}/model.safetensors")
    told = [line for line in map(json.loads, release.log().splitlines()) if line.get("uid") == queued.uid]
    assert (told[-2]["reason"], told[-2]["namespace"]) == ("Succeeded", lab.cluster.namespace)
    assert told[-1]["reason"].startswith("Model")  # two test patients cannot show that it works
