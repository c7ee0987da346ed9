"""The alerts and the dashboard, by Prometheus's own tool."""

import json

import pytest
import yaml

from cluster.packages import promtool
from cluster.shell import run
from dev import install
from dev.paths import CHART, ROOT

ALERTS = CHART / "monitoring/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
HEALTHY = {
    'sandboxrun_leader{lease="a", pod="1"}': "1x30",
    'sandboxrun_leader{lease="a", pod="2"}': "0x30",
    "sandboxrun_failed_proofs_total": "3x30",
    'sandboxrun_runs_total{reason="Completed"}': "0+100x30",
    'sandboxrun_runs_total{reason="NonZeroExit"}': "0+100x30",
    'sandboxrun_runs_total{reason="SandboxLost"}': "0+1x30",
    "sandboxrun_oldest_queued_run_seconds": "30x30",
    'sandboxrun_pool_wanted_pods{namespace="team"}': "5x30",
    'sandboxrun_pool_ready_pods{namespace="team"}': "1x30",
    "sandboxrun_unready_classes": "0x30",
    'sandboxrun_api_requests_total{code="200"}': "0+100x30",
    'sandboxrun_api_requests_total{code="409"}': "0+50x30",
    "sandboxrun_stored_runs": "5000x30",
    'sandboxrun_proxy_connections_total{outcome="unlisted"}': "0+100x30",
    'sandboxrun_gateway_requests_total{code="502"}': "0+100x30",
    "sandboxrun_gateway_keys_age_seconds": "2x30",
}
TROUBLES = {
    "SandboxRunGatewayFailing": {'sandboxrun_gateway_requests_total{code="503"}': "0+5x30"},
    "SandboxRunGatewayFull": {"sandboxrun_gateway_refused_connections_total": "0+5x30"},
    "SandboxRunNoLeader": {'sandboxrun_leader{lease="b", pod="3"}': "1x15 stale"},
    "SandboxRunIsolationUnverified": {"sandboxrun_failed_proofs_total": "0x25 1x5"},
    "SandboxRunSandboxesFailing": {'sandboxrun_runs_total{reason="SandboxLost"}': "0+20x30"},
    "SandboxRunQueueStuck": {"sandboxrun_oldest_queued_run_seconds": "0+60x30"},
    "SandboxRunPoolEmpty": {'sandboxrun_pool_ready_pods{namespace="team"}': "0x30"},
    "SandboxRunClassNotReady": {"sandboxrun_unready_classes": "1x30"},
    "SandboxRunApiErrors": {'sandboxrun_api_requests_total{code="429"}': "0+20x30"},
    "SandboxRunManyStoredRuns": {"sandboxrun_stored_runs": "20000x30"},
    "SandboxRunProxyFailing": {'sandboxrun_proxy_connections_total{outcome="error"}': "0+5x30"},
}


def assert_firing(tmp_path, series, alerts):
    expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
    query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "30m", "exp_samples": expected}
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [query]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    assert "SUCCESS" in run(promtool(), "test", "rules", tmp_path / "test.yaml")


def test_no_alert_fires_on_a_healthy_cluster_and_one_does_without_metrics(tmp_path):
    assert_firing(tmp_path, HEALTHY, [])
    assert_firing(tmp_path, {"up": "0x30"}, ["SandboxRunNoLeader"])


@pytest.mark.parametrize("alert", RULES)
def test_each_alert_fires_alone_on_its_trouble_and_is_in_the_runbook(tmp_path, alert):
    assert_firing(tmp_path, HEALTHY | TROUBLES[alert], [alert])
    assert f"### {alert}\n" in (ROOT / "docs/runbook.md").read_text()


def test_the_chart_ships_valid_rules_and_a_dashboard_whose_queries_parse(tmp_path):
    rendered = install.render({"monitoring": {"prometheusOperator": True, "dashboard": True}})
    objects = {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.load_all(rendered, yaml.CSafeLoader) if each
    }
    groups = objects["PrometheusRule", "sandboxrun"]["spec"]["groups"]
    panels = json.loads(objects["ConfigMap", "sandboxrun-dashboard"]["data"]["sandboxrun.json"])["panels"]
    queries = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]
    records = [{"record": f"panel:{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [*groups, {"name": "panels", "rules": records}]}))
    assert f"{len(RULES) + len(queries)} rules found" in run(promtool(), "check", "rules", tmp_path / "rules.yaml")
