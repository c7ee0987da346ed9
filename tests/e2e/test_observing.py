"""Metrics and the audit log."""

import hashlib
import json
import re

import httpx2

from dev import replicas
from dev.paths import CHART
from dev.replicas import Scrape
from tests.e2e.faults import operator_log
from tests.e2e.harness import eventually, manifest, shell


def test_metrics_follow_runs_pools_and_queues(space, gateways):
    before = Scrape(leader := replicas.leader())
    space.pool(replicas=1)
    assert space.run(code="sum(range(3_000_000)); raise SystemExit(3)")["sandbox"]["warm"]
    allow_all = {"podSelector": {"matchLabels": {"sandboxrun.dev/network": "loopback"}}, "ingress": [{}]}
    space.create(manifest("networking.k8s.io/v1", "NetworkPolicy", "open", spec=allow_all))
    assert space.run(code="1", network={"mode": "Loopback"})["reason"] == "IsolationUnverified"
    space.create(manifest("v1", "ResourceQuota", "small", spec={"hard": {"limits.memory": "2Gi"}}))
    space.wait("small", "jsonpath={.status.hard}", kind="quota")
    space.wait(space.submit(code="1", size="small"), "jsonpath={.status.reason}=QuotaExceeded")
    eventually(lambda: Scrape(leader).total("sandboxrun_pool_ready_pods", namespace=space.name) == 1)
    after = Scrape(leader)
    for name, labels in (
        ("runs_total", {"reason": "NonZeroExit"}),
        ("run_startup_seconds_count", {"sandbox": "warm"}),
        ("run_duration_seconds_sum", {}),
        ("failed_proofs_total", {}),
        ("cpu_seconds_total", {"namespace": space.name}),
        ("api_requests_total", {"method": "PATCH", "code": "200"}),
    ):
        assert after.total(f"sandboxrun_{name}", **labels) > before.total(f"sandboxrun_{name}", **labels), name
    for gauge in ("queued_runs", "pool_wanted_pods"):
        assert after.total(f"sandboxrun_{gauge}", namespace=space.name) == 1
    assert sorted(Scrape(pod).total("sandboxrun_leader") for pod in replicas.pods()) == [0, 1]
    used = {name for path in CHART.glob("monitoring/*") for name in re.findall(r"sandboxrun_\w+", path.read_text())}
    proxy = Scrape(replicas.pods("sandboxrun-proxy")[0])
    # A counter with labels has no sample before its first request.
    httpx2.get(f"{gateways[0]}/v1/runs", trust_env=False)
    served = [sample for pod in replicas.pods("sandboxrun-gateway") for sample in Scrape(pod).samples]
    assert used <= {sample.name for sample in after.samples + proxy.samples + served}


def test_each_run_has_one_audit_line_however_it_ends(space):
    code = "print('audited')"
    ended, refused = space.submit(code=code), space.submit(code=code, className="none")
    deleted = space.submit(**shell("sleep 600", timeoutSeconds=600))
    space.endings([ended, refused])
    space.running(deleted)
    space.kubectl("delete", "sbr", "--all")
    space.assert_no_pod_is_left()
    lines = [json.loads(line) for line in operator_log().splitlines() if space.name in line]
    audits = [line for line in lines if line["logger"] == "sandboxrun.audit"]
    assert sorted((line["run"], line["reason"], line["started"]) for line in audits) == sorted(
        [(ended, "Completed", True), (refused, "Rejected", False), (deleted, "Deleted", True)]
    )
    assert {line["codeSha256"] for line in audits if line["run"] != deleted} == {
        hashlib.sha256(code.encode()).hexdigest()
    }
