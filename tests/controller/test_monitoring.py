"""The metrics, and what the chart builds on them."""

import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import yaml
from prometheus_client import REGISTRY, CollectorRegistry, generate_latest

from fedwright.api.messages.progress import Figure
from fedwright.controller.runtime import metrics
from fedwright.controller.runtime.objects import timestamp
from fedwright.controller.runtime.resource_metrics import ResourceMetrics
from fedwright.server.progress import ServerMetrics, Tracker
from tests.support.cluster import CHART, ROOT, run
from tests.support.prometheus import RULES, dashboard_queries, program

NOW = datetime.now(UTC).replace(microsecond=0)
SAID = {"message": "patient-4711"}
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
STATUSES = {
    "FederatedExperiment": {
        "new": {},
        "blocked": {"phase": "Waiting", "reason": "ClaimMissing", "sites": [{"state": "Blocked"} | SAID] * 2} | SAID,
        "failed": {"phase": "Failed", "reason": "Diverged", "completionTime": timestamp(NOW)} | SAID,
        "old": {"phase": "Failed", "reason": "Diverged", "completionTime": timestamp(NOW - timedelta(days=2))},
        "done": {"phase": "Succeeded", "completionTime": timestamp(NOW), "sites": [{"state": "Finished"}]},
    },
    "FederatedSchedule": {
        "new": {},
        "weekly": {"reason": "Idle", "lastSuccessfulTime": timestamp(NOW), "lastRun": {"outcome": "HeldBack"} | SAID},
    },
    "FederatedMember": {"new": {}, "east": {"phase": "Silent", "lastContact": timestamp(NOW)} | SAID},
    "FederatedRequest": {"a": {"phase": "AwaitingApproval"}},
}


def registry():
    def resources(kind):
        return [{"metadata": {"name": n, "namespace": "lab"}, "status": s} for n, s in STATUSES[kind].items()]

    tracker, made = Tracker(), CollectorRegistry()
    tracker.update(phase="Training", rounds=9, run=1, runs=1, warnings=[SAID["message"]])
    for number in (1, 2):
        tracker.update(round=number, latest=Figure(metric="auc", value=0.75, round=number))
        tracker.count_round()
    made.register(ResourceMetrics(SimpleNamespace(is_ready=True, resources=resources)))
    made.register(ServerMetrics(tracker, ["north", "south"], lambda: ["north"]))
    return made


def test_metrics_follow_the_statuses_and_quote_no_message():
    made = registry()

    def value(name, **labels):
        return made.get_sample_value(f"fedwright_{name}", labels)

    assert value("experiments", namespace="lab", phase="Failed") == 2
    assert value("experiment_sites", namespace="lab", experiment="blocked", state="Blocked") == 2
    assert value("experiment_problem", namespace="lab", experiment="blocked", reason="ClaimMissing") == 1
    assert value("schedule_last_success_timestamp_seconds", namespace="lab", schedule="weekly") == NOW.timestamp()
    assert [value("schedule_held_back", namespace="lab", schedule=name) for name in ("new", "weekly")] == [0, 1]
    assert value("member_last_contact_timestamp_seconds", member="east") == NOW.timestamp()
    assert [value("server_site_connected", site=name) for name in ("north", "south")] == [1, 0]
    assert (value("server_rounds_total"), value("server_validation_latest", metric="auc")) == (2, 0.75)
    text = generate_latest(made).decode()
    assert set(re.findall(r'experiment="(\w+)"', text)) == {"blocked", "failed"} and "4711" not in text


def test_the_metrics_are_well_named_and_documented_and_the_chart_uses_no_other():
    metrics.BUILD.info({"version": "0"})
    text = generate_latest(registry()) + generate_latest(REGISTRY)
    run(program("promtool"), "check", "metrics", stdin=text)
    exported = set(re.findall(r"# TYPE (fedwright_\w+)(?<!_created) ", text.decode()))
    used = re.findall(r"fedwright_\w+", " ".join([*dashboard_queries(), *(alert["expr"] for alert in ALERTS)]))
    assert {name.removesuffix("_bucket") for name in used} <= exported
    page = (ROOT / "docs/operations.md").read_text()
    assert [name for name in (*exported, *(alert["alert"] for alert in ALERTS)) if f"`{name}`" not in page] == []


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    cases = yaml.safe_load((ROOT / "tests/controller/alerts.yaml").read_text())
    assert cases.keys() == {alert["alert"] for alert in ALERTS}

    def scenario(alert, series, minute, fires):
        firing = {"expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})', "eval_time": f"{minute}m"}
        return {
            "name": f"{alert} {'fires' if fires else 'is quiet'}",
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [firing | {"exp_samples": [{"labels": "{}", "value": 1}] if fires else []}],
        }

    tests = [scenario(alert, case["fires"], case["minute"], True) for alert, case in cases.items()]
    tests += [scenario(alert, each, case["minute"], False) for alert, case in cases.items() for each in case["quiet"]]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    run(program("promtool"), "test", "rules", tmp_path / "tests.yaml")


def test_the_chart_wraps_the_rules_and_the_dashboard_unchanged():
    values = "monitoring.rules=true,monitoring.dashboard=true,monitoring.labels.release=prometheus"
    text = run(program("helm"), "template", CHART, f"--set={values}", "--show-only=templates/monitoring.yaml")
    dashboard, rules = sorted(yaml.safe_load_all(text), key=lambda each: each["kind"])
    assert rules["spec"] == yaml.safe_load(RULES.read_text())
    assert json.loads(dashboard["data"]["fedwright.json"])["uid"] == "fedwright"
    assert rules["metadata"]["labels"]["release"] == dashboard["metadata"]["labels"]["release"] == "prometheus"
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
