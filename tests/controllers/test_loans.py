"""A short run borrows its warm Pod, without the write that would adopt it."""

import asyncio

import pytest

from sandboxrun import kube
from sandboxrun.core.names import WARMUP_ANNOTATION
from sandboxrun.core.sandbox.ownership import run_uid_of
from tests.controllers.fakes.cluster import until


def writes_since(cluster, start):
    requests = cluster.server.requests[start:]
    return sorted(
        (each.verb, each.plural) for each in requests if each.plural != "leases" and each.verb not in ("GET", "EXEC")
    )


async def test_a_short_run_waits_for_two_writes_and_costs_six_with_its_refill(cluster):
    pool = await cluster.pool(2)
    before = len(cluster.server.requests)
    assert await cluster.run().output(0.02) == "done\n"
    assert writes_since(cluster, before) == [("PATCH", "sandboxruns")] * 2
    await cluster.full(pool)
    others = [("DELETE", "pods"), ("POST", "pods"), *[("PATCH", "sandboxpools")] * 2]
    assert writes_since(cluster, before) == sorted([("PATCH", "sandboxruns")] * 2 + others)
    assert len(cluster.pods()) == 2


async def test_a_run_that_lasts_adopts_its_pod_and_outlives_the_pool(cluster):
    pool = await cluster.pool()
    await (run := cluster.run("wait go; print done")).reaches(phase="Running")
    assert not run_uid_of(run.pod)
    await until(lambda: run_uid_of(run.pod) == run.uid, 0.15)
    pool.delete()
    await asyncio.sleep(5)
    cluster.node.signal("go")
    assert await run.output() == "done\n"


async def test_a_pool_that_is_deleted_under_a_loan_hands_the_pod_over_at_once(cluster):
    pool = await cluster.pool()
    await (run := cluster.run("wait go")).reaches(phase="Running")
    pool.delete()
    await until(lambda: run_uid_of(run.pod) == run.uid, 0.02)


@pytest.mark.parametrize("loses_label", [False, True])
async def test_the_next_leader_finds_the_loan_in_the_runs_status(cluster, loses_label):
    pool = await cluster.pool()
    run = cluster.run("print going; wait go")
    await until(lambda: cluster.started([run]))
    async with cluster.operator_killed():
        pod = run.pod
        assert not run_uid_of(pod)
        if loses_label:
            cluster.store.update(kube.PODS, pod, pod | {"metadata": pod["metadata"] | {"labels": {}}})
        cluster.node.signal("go")
        other = cluster.run()
    status = await run.ending()
    assert (status["reason"] in ("Completed", "SandboxLost")) if loses_label else status["stdout"] == "going\n"
    assert await other.output() == "done\n"
    assert cluster.started([run]) == [run]
    pool.delete()
    await until(lambda: not cluster.pods())


async def test_the_next_leader_removes_a_lent_pod_whose_run_is_gone(cluster):
    pool = await cluster.pool()
    run = cluster.run("wait go")
    await until(lambda: cluster.started([run]))
    async with cluster.operator_killed():
        lent = run.pod["metadata"]["uid"]
        run.delete()
        other = cluster.run()
    assert await other.output() == "done\n"
    assert other.status["sandbox"]["podUID"] != lent
    await cluster.full(pool)
    await until(lambda: lent not in [pod["metadata"]["uid"] for pod in cluster.pods()])


async def test_a_pod_whose_deletion_may_still_land_is_not_lent(cluster):
    pool = await cluster.pool()
    with cluster.fault("DELETE", kube.PODS, status=500) as failure:
        pool.edit(replicas=0)
        await until(lambda: failure.hits)
        pool.edit(replicas=1)
        await asyncio.sleep(1)
        await (run := cluster.run("wait go")).reaches(phase="Running")
        await until(lambda: cluster.started([run]))
    assert run_uid_of(run.pod) == run.uid


async def test_a_pod_with_sockets_is_adopted_before_the_code_is_sent(cluster):
    await cluster.pool(network={"mode": "Loopback"})
    run = cluster.run("wait go", network={"mode": "Loopback"})
    await until(lambda: cluster.started([run]))
    assert run_uid_of(run.pod) == run.uid
    assert WARMUP_ANNOTATION in run.pod["metadata"]["annotations"]


async def test_an_older_operator_would_not_take_a_lent_pod_for_a_failed_adoption(cluster):
    """It would start the run again. It does that only for a Pod that has this annotation."""
    (pod,) = cluster.warm_pods(await cluster.pool())
    assert WARMUP_ANNOTATION not in pod["metadata"]["annotations"]


async def test_a_refused_adoption_does_not_stop_a_run_that_has_begun(cluster):
    pool = await cluster.pool()
    with cluster.fault("PATCH", kube.PODS, status=403) as refusal:
        assert await (run := cluster.run("sleep 5; print done")).output() == "done\n"
    assert 0 < len(refusal.hits) < 3
    assert run.status["sandbox"]["podUID"] not in await cluster.full(pool)
