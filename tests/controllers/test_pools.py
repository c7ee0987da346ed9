"""Pools, and the runs and sessions that adopt their Pods."""

import asyncio

import pytest

from sandboxrun import kube
from tests.controllers.fakes.cluster import until


async def assert_each_ran_once(cluster, runs):
    assert [await run.output() for run in runs] == ["done\n"] * len(runs)
    assert len({run.status["sandbox"]["podUID"] for run in runs}) == len(cluster.started(runs)) == len(runs)
    assert any(run.status["sandbox"]["warm"] for run in runs)


async def test_a_pool_of_one_and_ten_runs_at_once(cluster):
    pool = await cluster.pool()
    await assert_each_ran_once(cluster, [cluster.run() for _ in range(10)])
    pool.delete()
    await until(lambda: not cluster.pods())


@pytest.mark.parametrize("milliseconds", range(6))
@pytest.mark.parametrize(
    "shrink", [lambda pool: pool.edit(replicas=0), lambda pool: pool.delete()], ids=["scaled", "deleted"]
)
async def test_a_pool_that_shrinks_during_a_burst_loses_no_run(cluster, shrink, milliseconds):
    pool = await cluster.pool(3)
    runs = [cluster.run() for _ in range(5)]
    await asyncio.sleep(milliseconds / 1000)
    shrink(pool)
    assert [await run.output() for run in runs] == ["done\n"] * 5
    assert len(cluster.started(runs)) == 5
    await until(lambda: not cluster.pods())


@pytest.mark.parametrize("resource", [kube.RUNS, kube.SESSIONS], ids=["run", "session"])
async def test_a_workload_whose_adoption_is_refused_starts_cold(cluster, resource):
    """A run without sockets needs no adoption."""
    await cluster.pool(**(shape := {"network": {"mode": "Loopback"}}))
    with cluster.fault("PATCH", kube.PODS, status=403):
        if resource == kube.RUNS:
            assert await (workload := cluster.run(**shape)).output(3) == "done\n"
        else:
            workload = await cluster.session(**shape)
    assert not workload.status["sandbox"]["warm"]


async def test_a_run_just_after_a_class_edit_never_gets_the_old_shape(cluster):
    pool = await cluster.pool()
    with cluster.fault("WATCH", kube.CLASSES):
        cluster.default_class.edit(user={"uid": 2000})
        await (run := cluster.run("wait go")).reaches(phase="Running")
        await until(lambda: cluster.started([run]))
        assert run.pod["spec"]["securityContext"]["runAsUser"] == 2000
    await cluster.full(pool)
    assert [pod["spec"]["securityContext"]["runAsUser"] for pod in cluster.warm_pods(pool)] == [2000]


@pytest.mark.parametrize("resource", [kube.RUNS, kube.SESSIONS], ids=["run", "session"])
async def test_a_workload_waits_for_a_pod_that_a_pool_is_starting(cluster, resource):
    cluster.create(kube.POOLS, replicas=1)
    await asyncio.sleep(0.5)
    workload = cluster.workload(resource, "wait go")
    await until(lambda: "startTime" in workload.status, 1)
    assert workload.status["sandbox"]["warm"]


async def test_a_session_that_would_outlive_a_warm_pod_gets_a_new_one_at_once(cluster):
    await cluster.pool()
    session = cluster.create(
        kube.SESSIONS, lifetimeSeconds=cluster.default_class.stored["spec"]["sessions"]["maxLifetimeSeconds"]
    )
    assert not (await session.reaches(1.5, phase="Ready"))["sandbox"]["warm"]


@pytest.mark.parametrize("loss", ["adopted", "deleted", "killed"])
async def test_ready_replicas_follow_the_pods_under_steady_traffic(cluster, loss):
    pool, name = await cluster.pool(3), (await cluster.session(resources={"memory": "256Mi"})).name
    # Quick runs in a session keep the operator busy, which defers the pool's upkeep.
    traffic = [cluster.run("sleep 0.1", sessionName=name) for _ in range(30)]
    await asyncio.sleep(0.2)
    for pod in cluster.warm_pods(pool)[:2]:
        if loss == "adopted":
            cluster.run("wait go")
        elif loss == "deleted":
            cluster.store.delete(kube.PODS, pod)
        else:
            cluster.node.stop_container(pod, 137)
    status = await pool.reaches(0.2, readyReplicas=1)
    assert status["conditions"][0]["status"] == "False"
    assert "completionTime" not in traffic[-1].status
    await cluster.full(pool)


async def test_a_failed_preload_is_reported_and_retried_slowly(cluster):
    pool = cluster.create(kube.POOLS, replicas=5, preload=["missing"])
    await asyncio.sleep(120)
    assert pool.status["conditions"][0]["reason"] == "PreloadFailed"
    assert cluster.server.count("POST", kube.PODS) <= 8
    assert await cluster.run().output(2) == "done\n"
    pool.edit(preload=None, replicas=1)
    await pool.reaches(3, readyReplicas=1)


async def test_old_pods_are_replaced_before_they_go(cluster):
    pool, seen = await cluster.pool(maxAgeSeconds=10), set()
    for _ in range(400):
        await asyncio.sleep(0.1)
        assert pool.status["readyReplicas"] >= 1
        seen |= {pod["metadata"]["uid"] for pod in cluster.warm_pods(pool)}
    assert 4 <= len(seen) <= 6


async def test_an_idle_pool_polls_nothing(cluster):
    await cluster.pool(2)
    before = len(cluster.server.requests)
    await asyncio.sleep(300)
    assert {request.plural for request in cluster.server.requests[before:]} == {"leases"}


@pytest.mark.parametrize("status", [500, None], ids=["500", "hangs"])
async def test_ready_replicas_while_the_refill_fails(cluster, status):
    pool = await cluster.pool(3)
    with cluster.fault("POST", kube.PODS, status=status):
        for _ in range(3):
            cluster.store.delete(kube.PODS, cluster.warm_pods(pool)[0])
        await asyncio.sleep(20)
        assert not cluster.warm_pods(pool)
        assert pool.status["readyReplicas"] == 0, pool


async def test_a_new_pool_whose_pods_fail_gets_a_status(cluster):
    with cluster.fault("POST", kube.PODS, status=500):
        pool = cluster.create(kube.POOLS, replicas=1)
        await asyncio.sleep(20)
        assert "POST /api/v1/namespaces/team/pods: 500" in pool.status["conditions"][0]["message"]
    await pool.reaches(10, readyReplicas=1)


async def test_the_pools_status_is_not_written_while_a_quick_run_is_served(cluster):
    pool = await cluster.pool(10)
    for left in reversed(range(10)):
        await (run := cluster.run("sleep 0.06")).reaches(phase="Running")
        assert await run.output() == ""
        assert pool.status["readyReplicas"] == left + 1
        await asyncio.sleep(0.1)
        assert pool.status["readyReplicas"] == left
