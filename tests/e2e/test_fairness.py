"""Tenants on one cluster: who may use a class, how much of it, and in what order."""

import json

import pytest

from tests.e2e.harness import API_VERSION, KubectlError, eventually, manifest, never_started, shell

HOLD = shell("until [ -e /tmp/go ]; do sleep 0.2; done", timeoutSeconds=600)


def await_reasons(space, names, reason):
    eventually(lambda: {space.status(name).get("reason") for name in names} == {reason})


def assert_ran_in_order(space, names):
    endings = space.endings(names)
    assert {status["reason"] for status in endings} == {"Completed"}
    starts = [status["startTime"] for status in endings]
    assert starts == sorted(starts)


def test_a_class_serves_only_its_namespaces(space, common, make_class):
    private = make_class(namespaces=[{"name": f"{space.name[:-1]}*"}])
    assert space.output(code="print(1)", className=private) == "1\n"
    never_started(common.run(code="1", className=private), "Rejected", "spec.namespaces", common.name)
    assert common.session_in(common.session(wait=False, className=private), "Ended")["reason"] == "Rejected"
    pool = common.pool(wait=False, className=private)
    assert "spec.namespaces" in json.dumps(common.wait(pool, "condition=Stalled", kind="sandboxpool"))


def test_runs_behind_a_quota_go_in_order_and_past_one_that_can_never_fit(space):
    space.create(manifest("v1", "ResourceQuota", "team", spec={"hard": {"limits.memory": "600Mi"}}))
    space.wait("team", "jsonpath={.status.hard}", kind="quota")
    pod = space.running(space.submit(**HOLD))["sandbox"]["podName"]
    giant, *names = space.submit_many([shell("true", resources={"memory": "1Gi"}), *[shell("true")] * 2])
    await_reasons(space, [giant, *names], "QuotaExceeded")
    space.kubectl("exec", pod, "--", "touch", "/tmp/go")
    assert_ran_in_order(space, names)
    assert "to be raised" in space.status(giant)["message"]


def test_chargeback_labels_reach_cold_warm_and_idle_pods(space, make_class):
    charged = make_class(pod={"inheritLabels": ["example.org/cost"]})

    def labelled(kind, name, cost, **spec):
        labels = {"example.org/cost": cost, "other": "no"}
        space.create(manifest(API_VERSION, kind, name, labels, spec=spec | {"className": charged}))
        return name

    def charge(pod):
        labels = space.get("pod", pod)["metadata"]["labels"]
        assert "other" not in labels
        return labels["example.org/cost"]

    assert charge(space.running(labelled("SandboxRun", "cold", "a", **HOLD))["sandbox"]["podName"]) == "a"
    (idle,) = space.full(labelled("SandboxPool", "pool", "idle"))
    assert charge(idle) == "idle"
    assert space.running(labelled("SandboxRun", "warm", "b", **HOLD))["sandbox"]["podName"] == idle
    eventually(lambda: charge(idle) == "b")


def test_a_drain_takes_idle_pods_and_waits_for_busy_ones(space):
    def is_safe_to_evict(pod):
        return space.get("pod", pod)["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"]

    pool = space.pool(replicas=1)
    name = space.submit(**HOLD)
    busy = space.running(name)["sandbox"]["podName"]
    (idle,) = space.full(pool)
    assert (is_safe_to_evict(idle), is_safe_to_evict(busy)) == ("true", "false")
    # EKS gives the same rules to all Pods whose names differ only after the last dash.
    assert len({name.rpartition("-")[0] for name in (idle, busy, f"{pool}-0")}) == 3
    eventually(space.budgets_in_force)
    with pytest.raises(KubectlError, match="disruption budget"):
        space.evict(busy)
    space.evict(idle)
    space.kubectl("exec", busy, "--", "touch", "/tmp/go")
    assert space.ending(name)["reason"] == "Completed"
    eventually(lambda: not space.list("pdb"))
    assert idle not in space.full(pool)
