"""Several replicas, and one Lease for each shard."""

import asyncio

from sandboxrun import kube
from sandboxrun.kube.leader_election import DURATION_SECONDS, HOLD_SECONDS
from tests.controllers.fakes.cluster import LEASE, SYSTEM, TEAM, until


async def with_standby(cluster):
    standby = cluster.start_operator()
    await asyncio.sleep(2)
    return cluster.leader, standby


async def test_a_stopped_leader_hands_over_without_waiting_for_the_lease(cluster):
    leader, standby = await with_standby(cluster)
    await (run := cluster.run("print going; wait go; print done")).reaches(phase="Running")
    leader.terminate()
    await until(lambda: cluster.leader is standby, 1.5)
    cluster.node.signal("go")
    assert await run.output() == "going\ndone\n"
    assert cluster.started([run]) == [run]


async def test_a_leader_that_lost_its_lease_starts_nothing(cluster):
    """It wakes to a run that it has not seen, and no other replica is awake to take that run first."""
    old, new = await with_standby(cluster)
    old.freeze()
    await until(lambda: cluster.leader is new, DURATION_SECONDS + 2)
    assert await cluster.run().output() == "done\n"
    new.freeze()
    run = cluster.run()
    old.thaw()
    await until(old.exit.done, 10)
    assert "phase" not in run.status
    assert not [pod for pod in cluster.pods() if run.uid in pod["metadata"]["name"]]
    new.thaw()
    assert await run.output() == "done\n"
    assert cluster.started([run]) == [run]


async def test_the_leader_keeps_its_place_through_an_outage_of_the_api_server(cluster):
    leader, _ = await with_standby(cluster)
    with cluster.fault(status=503):
        await asyncio.sleep(60)
    assert await cluster.run().output() == "done\n"
    assert cluster.leader is leader


async def test_a_deleted_lease_comes_back_only_once_its_holder_has_stopped(cluster):
    await with_standby(cluster)
    cluster.store.remove(kube.LEASES, cluster.store.get(kube.LEASES, SYSTEM, LEASE))
    await asyncio.sleep(HOLD_SECONDS + 1)
    assert not cluster.store.list(kube.LEASES)
    assert await cluster.run().output() == "done\n"


async def test_two_operators_never_serve_one_namespace_at_once(cluster):
    """As while an upgrade gives the namespace to a new shard."""
    shard = cluster.start_operator(lease="shard", watch_namespace=[TEAM])
    await asyncio.sleep(30)
    assert not cluster.lease_holder("shard")
    cluster.leader.terminate()
    assert await cluster.run().output() == "done\n"
    assert cluster.lease_holder("shard") == shard.name
    cluster.start_operator()
    await asyncio.sleep(30)
    assert not cluster.lease_holder()
    shard.terminate()
    assert await cluster.run(namespace="other").output() == "done\n"


async def test_a_pause_of_the_lease_does_not_time_out_unsent_code(cluster):
    session = await cluster.session()
    with cluster.fault(where=lambda request: request.plural == "leases", status=500):
        await asyncio.sleep(5)
        with cluster.fault("PATCH", kube.RUNS, on_answer=True) as write:
            run = cluster.run("sleep 1; print done", sessionName=session.name, timeoutSeconds=2)
            await until(lambda: write.hits)
            await asyncio.sleep(4)
        await asyncio.sleep(30)
        assert not cluster.started([run])
    await run.ending()
    await asyncio.sleep(5)
    assert (run.status["reason"], session.status["phase"]) == ("Completed", "Ready")
