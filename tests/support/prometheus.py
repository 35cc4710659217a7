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


def _move(sources, target, **options):
    return {"source_labels": [f"__meta_kubernetes_{name}" for name in sources], "target_label": target} | options


def _job(monitor, cluster):
    """What the Prometheus Operator makes of a monitor. Pods are reached through the API server, as from outside."""
    spec, is_service = monitor["spec"], monitor["kind"] == "ServiceMonitor"
    [endpoint] = spec["endpoints" if is_service else "podMetricsEndpoints"]
    selected, port = ("service", "endpoint_port_name") if is_service else ("pod", "pod_container_port_name")
    labels = {
        f"{selected}_label_{re.sub(r'[^a-z]', '_', key)}": v for key, v in spec["selector"]["matchLabels"].items()
    }
    steps = [
        {"source_labels": [f"__meta_kubernetes_{name}"], "regex": value, "action": "keep"}
        for name, value in (labels | {port: endpoint["port"]}).items()
    ]
    steps += [_move(["namespace"], "namespace"), _move(["pod_name"], "instance")]
    steps += [
        {"source_labels": each["sourceLabels"], "target_label": each["targetLabel"]}
        for each in endpoint.get("relabelings", [])
    ]
    through = {"regex": "(.+);(.+);(.+)", "replacement": "/api/v1/namespaces/$1/pods/$2:$3/proxy/metrics"}
    steps += [_move(["namespace", "pod_name", "pod_container_port_number"], "__metrics_path__", **through)]
    return {
        "job_name": monitor["metadata"]["name"],
        "honor_labels": endpoint.get("honorLabels", False),
        "kubernetes_sd_configs": [{"role": "endpoints" if is_service else "pod", "api_server": f"http://{cluster}"}],
        "relabel_configs": [*steps, {"target_label": "__address__", "replacement": cluster}],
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
    jobs = [_job(monitor, f"127.0.0.1:{proxy}") for monitor in monitors]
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
