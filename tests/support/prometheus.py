"""A real Prometheus, which finds its targets as the chart's monitors say."""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

import pytest
import yaml

from tests.support.cluster import CHART, eventually
from tests.support.s3 import free_ports

RULES = CHART / "monitoring" / "rules.yaml"


def program(name):
    return shutil.which(name) or pytest.skip(f"monitoring: {name} is not on PATH")


def dashboard_queries():
    panels = json.loads((CHART / "dashboards" / "fedwright.json").read_text())["panels"]
    return [re.sub(r"\$\w+", ".*", each["expr"]) for panel in panels for each in panel.get("targets", [])]


def _selected(cluster, kind, labels):
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    return json.loads(cluster.request("GET", f"/api/v1/{kind}", labelSelector=selector))["items"]


def _pods(cluster, monitor, name):
    """Each pod that a monitor selects, and the number of its port of this name."""
    labels = monitor["spec"]["selector"]["matchLabels"]
    if monitor["kind"] == "ServiceMonitor":
        [service] = _selected(cluster, "services", labels)
        [port] = [port["targetPort"] for port in service["spec"]["ports"] if port["name"] == name]
        return [(pod, port) for pod in _selected(cluster, "pods", service["spec"]["selector"])]
    ports = (
        (pod, port) for pod in _selected(cluster, "pods", labels) for port in pod["spec"]["containers"][0]["ports"]
    )
    return [(pod, port["containerPort"]) for pod, port in ports if port["name"] == name]


def _job(cluster, monitor, proxy):
    """What the Prometheus Operator makes of a monitor, with today's pods as targets, behind `kubectl proxy`."""
    [endpoint] = monitor["spec"].get("endpoints") or monitor["spec"]["podMetricsEndpoints"]

    def target(pod, port):
        namespace, name, labels = (pod["metadata"][key] for key in ("namespace", "name", "labels"))
        meta = {"__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key): value for key, value in labels.items()}
        path = f"/api/v1/namespaces/{namespace}/pods/{name}:{port}/proxy/metrics"
        return {
            "targets": [proxy],
            "labels": meta | {"namespace": namespace, "instance": name, "__metrics_path__": path},
        }

    return {
        "job_name": monitor["metadata"]["name"],
        "honor_labels": endpoint.get("honorLabels", False),
        "static_configs": [target(*each) for each in _pods(cluster, monitor, endpoint["port"])],
        "relabel_configs": [
            {"source_labels": each["sourceLabels"], "target_label": each["targetLabel"]}
            for each in endpoint.get("relabelings", [])
        ],
    }


@contextmanager
def _running(command, log):
    with log.open("w") as output, subprocess.Popen([*map(str, command)], stdout=output, stderr=output) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def prometheus(cluster, monitors, folder):
    """Gives a function that runs a query, and returns each series' labels and value."""
    proxy, port = free_ports("127.0.0.1", 2)
    jobs = [_job(cluster, monitor, f"127.0.0.1:{proxy}") for monitor in monitors]
    often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = folder / "prometheus.yaml"
    config.write_text(yaml.safe_dump({"global": often, "rule_files": [str(RULES)], "scrape_configs": jobs}))

    def query(expression):
        url = f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20) as answer:
            return [(each["metric"], float(each["value"][1])) for each in json.load(answer)["data"]["result"]]

    def answers():
        with suppress(OSError):
            return query("vector(1)")

    kubectl = ["kubectl", f"--kubeconfig={cluster.kubeconfig}", f"--context={cluster.context}", "proxy", f"-p={proxy}"]
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'db'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    log = folder / "prometheus.log"
    with _running(kubectl, folder / "proxy.log"), _running([program("prometheus"), *flags], log):
        eventually(answers, explain=log.read_text)
        yield query
