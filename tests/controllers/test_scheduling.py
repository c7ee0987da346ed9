"""Who gets the next Pod: within a namespace, and between namespaces."""

import asyncio

import pytest

from sandboxrun import kube
from sandboxrun.controllers.scheduling.namespace_queue import NamespaceQueue
from sandboxrun.core.sandbox.ownership import workload_uid_of
from sandboxrun.kube.clock import now
from tests.controllers.fakes.cluster import TEAM, until

SMALL, GIANT = {"memory": "200Mi"}, {"memory": "1Gi"}


def limit_by_class(cluster):
    cluster.default_class.edit(namespaces=[{"name": "*", "maxPods": 1}])


def limit_by_quota(cluster):
    cluster.node.quotas[TEAM] = 600


LIMITS = pytest.mark.parametrize("limit", [limit_by_class, limit_by_quota])


async def await_reasons(runs, reason):
    await until(lambda: {run.status.get("reason") for run in runs} == {reason})


async def assert_ran_in_order(cluster, runs):
    assert [await run.output() for run in runs] == ["done\n"] * len(runs)
    assert cluster.started(runs) == runs


@LIMITS
async def test_runs_over_a_limit_wait_and_go_in_order(cluster, limit):
    limit(cluster)
    await cluster.run("wait go").reaches(phase="Running")
    await await_reasons(runs := [cluster.run() for _ in range(6)], "QuotaExceeded")
    assert len(cluster.pods()) == 1
    cluster.node.signal("go")
    await assert_ran_in_order(cluster, runs)


@LIMITS
async def test_sessions_and_runs_share_one_queue(cluster, limit):
    limit(cluster)
    first, session, last = cluster.run("wait go"), cluster.create(kube.SESSIONS), cluster.run()
    await await_reasons([session, last], "QuotaExceeded")
    cluster.node.signal("go")
    await session.reaches(phase="Ready")
    assert (first.status["reason"], last.status["reason"]) == ("Completed", "QuotaExceeded")
    session.delete()
    assert await last.output(3) == "done\n"


@pytest.mark.parametrize("leave", ["deleted", "cancelled", "timed out", "suspended"])
async def test_the_head_of_the_queue_can_leave_in_any_way(cluster, leave):
    limit_by_quota(cluster)
    await cluster.run("wait never", resources=SMALL, timeoutSeconds=600).reaches(phase="Running")
    head = (
        cluster.create(kube.SESSIONS, storage={"size": "1Gi"})
        if leave == "suspended"
        else cluster.run(startTimeoutSeconds=9)
    )
    await await_reasons([head, behind := cluster.run(resources=SMALL)], "QuotaExceeded")
    if leave == "deleted":
        head.delete()
    elif leave == "timed out":
        await head.ending()
    else:
        head.edit(**{"cancel" if leave == "cancelled" else "suspend": True})
    assert await behind.output(1.5) == "done\n"


async def test_a_full_class_holds_up_only_its_own_runs_until_its_limit_is_raised(cluster):
    limit_by_class(cluster)
    cluster.sandbox_class("other")
    _, waiting = cluster.run("wait never"), cluster.run()
    assert "allows this namespace 1 Pods" in (await waiting.reaches(reason="QuotaExceeded"))["message"]
    assert await cluster.run(className="other").output(1.5) == "done\n"
    cluster.default_class.edit(namespaces=[{"name": "*", "maxPods": 2}])
    assert await waiting.output(1.5) == "done\n"


@LIMITS
async def test_warm_pods_count_against_a_limit_and_make_way(cluster, limit):
    limit(cluster)
    pool = cluster.create(kube.POOLS, replicas=3)
    await asyncio.sleep(10)
    assert (pool.status["readyReplicas"], pool.status["conditions"][0]["reason"]) == (1, "QuotaExceeded")
    assert len(cluster.pods()) == 1
    assert await cluster.run(resources=SMALL).output(5) == "done\n"
    await pool.reaches(readyReplicas=1)


async def test_runs_go_past_one_that_can_never_fit(cluster):
    limit_by_quota(cluster)
    giant, *runs = cluster.run(resources=GIANT), *(cluster.run() for _ in range(4))
    await assert_ran_in_order(cluster, runs)
    assert "to be raised" in giant.status["message"]


async def test_many_runs_that_can_never_fit_ask_little_and_go_once_the_quota_is_raised(cluster):
    cluster.node.quotas[TEAM] = 0
    await await_reasons(runs := [cluster.run() for _ in range(40)], "QuotaExceeded")
    await asyncio.sleep(30)
    assert cluster.server.count("POST", kube.PODS) < 40 + 30 * 5
    cluster.node.quotas.clear()
    assert [await run.output(25) for run in runs] == ["done\n"] * 40
    # The first to retry finds the quota raised, and all the others then take their places again.
    created = [workload_uid_of(new) for _, old, new in cluster.store.history["pods"] if not old][1:]
    assert created[1:] == [run.uid for run in runs if run.uid != created[0]]


async def test_a_long_queue_costs_nothing_while_it_waits(cluster):
    limit_by_class(cluster)
    await await_reasons([cluster.run("wait go", timeoutSeconds=600) for _ in range(50)][1:], "QuotaExceeded")
    await asyncio.sleep(15)
    before = len(cluster.server.requests)
    await asyncio.sleep(60)
    assert sum(request.plural != "leases" for request in cluster.server.requests[before:]) <= 25


async def test_a_burst_starts_three_pods_for_each_core_at_a_time(cluster):
    runs = [cluster.run() for _ in range(20)]
    await asyncio.sleep(0.9)
    assert len(cluster.pods()) == 6
    await assert_ran_in_order(cluster, runs[6::6])


async def test_one_namespaces_flood_does_not_hold_up_another(cluster):
    flood = [cluster.run(namespace="greedy") for _ in range(300)]
    await asyncio.sleep(3)
    assert await cluster.run().output(1.2) == "done\n"
    # A flood gets one start for each core at a time.
    assert len(cluster.started(flood)) <= 14


async def test_namespaces_take_turns_when_every_start_is_taken(cluster):
    runs = {f"team-{number}": [cluster.run(namespace=f"team-{number}") for _ in range(3)] for number in range(20)}
    await until(lambda: len(cluster.node.starts) >= 30)
    assert all(cluster.started(each) for each in runs.values())


async def test_only_the_head_asks_a_full_quota_again(cluster):
    limit_by_quota(cluster)
    await await_reasons([cluster.run("wait go") for _ in range(20)][1:], "QuotaExceeded")
    before = cluster.server.count("POST", kube.PODS)
    await asyncio.sleep(10)
    assert 9 <= cluster.server.count("POST", kube.PODS) - before <= 11


async def test_a_limit_raised_while_a_run_is_planned_lets_it_go(cluster):
    cluster.default_class.edit(namespaces=[{"name": "*", "maxPods": 1}])
    await cluster.session()
    env = cluster.env_from_config_map()
    with cluster.fault("GET", where=lambda request: request.plural == "configmaps") as read:
        run = cluster.run(env=env)
        await until(lambda: read.hits)
        await asyncio.sleep(0.02)
        cluster.default_class.edit(namespaces=[{"name": "*", "maxPods": 10}])
        await asyncio.sleep(0.02)
    behind = cluster.run()
    assert [await behind.output(60), await run.output(1)] == ["done\n"] * 2


async def test_a_retry_time_that_passes_inside_request_does_not_stop_the_queue(cluster, monkeypatch):
    """The virtual clock stands still within a step. Here it moves 1 ms between `decide` and `explain_wait`."""
    loop, real, seen = asyncio.get_running_loop(), NamespaceQueue.explain_wait, []

    def slow(self, entry):
        loop.advance(0.001)
        seen.append((self, entry))
        return real(self, entry)

    monkeypatch.setattr(NamespaceQueue, "explain_wait", slow)
    cluster.node.quotas[TEAM] = 600
    await cluster.session()
    await (run := cluster.run()).reaches(reason="QuotaExceeded")
    await asyncio.sleep(3)
    run.edit(ttlSecondsAfterFinished=99)
    await asyncio.sleep(0.1)
    queue, entry = seen[-1]
    # Any wake-up, such as a new annotation on the run, just before its retry time.
    await asyncio.sleep((entry.refusal.until - now()).total_seconds() - 0.0005)
    queue.wakers[entry]()
    await asyncio.sleep(5)
    cluster.node.quotas.clear()
    assert await run.output(60) == "done\n"
