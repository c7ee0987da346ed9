"""The leader forgets a workload once it is over, however it ended."""

import asyncio
import gc

import pytest

from sandboxrun import kube
from sandboxrun.controllers.sandbox.runner_connection import RunnerConnection
from sandboxrun.controllers.scheduling.namespace_queue import NamespaceQueue
from sandboxrun.core.scheduling.queue import Entry
from tests.controllers.fakes.cluster import TEAM, until


def remembered():
    gc.collect()
    return [each for each in gc.get_objects() if type(each) in (Entry, NamespaceQueue, RunnerConnection)]


async def test_nothing_is_kept_of_workloads_that_are_over(cluster):
    of_earlier_tests = remembered()
    cluster.node.quotas[TEAM] = 3000
    pool, session, idle = await cluster.pool(), await cluster.session(), await cluster.session(idleTimeoutSeconds=10)
    inside = {"sessionName": session.name}
    kept = [
        cluster.run(),
        cluster.run(),
        cluster.run(**inside),
        cluster.run(className="none"),
        cluster.run("freeze", timeoutSeconds=1),
    ]
    deleted = [cluster.run("wait never"), cluster.run("wait never", **inside), cluster.run(resources={"memory": "4Gi"})]
    await asyncio.sleep(5)
    assert len(remembered()) > len(of_earlier_tests)
    for each in (*deleted, session, pool):
        each.delete()
    for each in (*kept, idle):
        await each.ending()
    idle.delete()
    await asyncio.sleep(30)
    assert all(run.stored for run in kept)
    assert [each for each in remembered() if not any(each is old for old in of_earlier_tests)] == []


@pytest.mark.parametrize("resource", [kube.RUNS, kube.SESSIONS], ids=["run", "session"])
async def test_no_connection_leaks_when_deleted_during_adoption(cluster, resource):
    pool = await cluster.pool()
    name = cluster.warm_pods(pool)[0]["metadata"]["name"]
    with cluster.fault("PATCH", kube.PODS, on_answer=True) as adoption:
        workload = cluster.workload(resource, "wait never")
        await until(lambda: adoption.hits)
        workload.delete()
        await asyncio.sleep(2)
    await asyncio.sleep(30)
    before = len(cluster.server.requests)
    await asyncio.sleep(60)
    assert sum((each.verb, each.name) == ("EXEC", name) for each in cluster.server.requests[before:]) == 0
