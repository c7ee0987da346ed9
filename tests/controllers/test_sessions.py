"""Sessions, and the order of the runs in them."""

import asyncio
from datetime import timedelta

import pytest

from sandboxrun import kube
from sandboxrun.kube.clock import now
from tests.controllers.fakes.cluster import until


def writes_of_running(cluster, run, **fault):
    def is_running(request):
        return (request.name, request.phase) == (run.name, "Running")

    return cluster.fault("PATCH", kube.RUNS, where=is_running, **fault)


async def test_runs_go_one_at_a_time_and_in_order(cluster):
    name = (await cluster.session()).name
    runs = [cluster.run(f"sleep {number % 3}; print {number}", sessionName=name) for number in range(12)]
    assert [await run.output() for run in runs] == [f"{number}\n" for number in range(12)]
    assert cluster.started(runs) == runs


@pytest.mark.parametrize("on_answer", [False, True], ids=["the write is slow", "its answer is slow"])
async def test_a_run_that_was_stamped_first_and_stored_second_waits_for_the_one_that_began(cluster, on_answer):
    """The API server stamps a large run before the turn of a second, and stores it after a small one."""
    session = await cluster.session()
    small = cluster.run("sleep 0.1; print small", sessionName=session.name)
    with writes_of_running(cluster, small, on_answer=on_answer) as write:
        await until(lambda: write.hits)
        large = cluster.run("sleep 1; print large", sessionName=session.name, stamped_at=now() - timedelta(seconds=1))
        await asyncio.sleep(0.05)
    assert [await small.output(), await large.output()] == ["small\n", "large\n"]
    assert session.status["phase"] == "Ready"


async def test_a_dead_leaders_late_write_of_running_takes_nothing_from_the_run_that_began(cluster):
    session = await cluster.session()
    first = cluster.run("print first", sessionName=session.name, timeoutSeconds=1)
    with writes_of_running(cluster, first) as write:
        await until(lambda: write.hits)
        cluster.leader.freeze()
        cluster.store.edit(kube.LEASES, cluster.store.list(kube.LEASES)[0], spec={"holderIdentity": ""})
        other = cluster.run("sleep 40; print other", sessionName=session.name, stamped_at=now() - timedelta(seconds=1))
        cluster.start_operator()
        await until(lambda: cluster.started([other]), 0.9)
    execs = cluster.server.count("EXEC", kube.PODS)
    await first.reaches(0.1, phase="Running")
    await asyncio.sleep(30)
    assert cluster.server.count("EXEC", kube.PODS) == execs, "the waiting run took the channel"
    assert [await first.output(), await other.output()] == ["first\n", "other\n"]
    assert session.status["phase"] == "Ready"


async def test_deleting_a_run_ends_its_code_and_the_next_one_goes(cluster):
    session = await cluster.session()
    await (run := cluster.run("wait never", sessionName=session.name)).reaches(phase="Running")
    runner = cluster.node.runners[session.pod["metadata"]["uid"]]
    await until(lambda: runner.state.busy)
    run.delete()
    await until(lambda: not runner.state.busy, 1)
    assert await cluster.run(sessionName=session.name).output() == "done\n"


async def test_a_run_that_is_deleted_before_the_answer_to_a_write_stays_deleted(cluster):
    session = await cluster.session()
    run = cluster.run("sleep 30", sessionName=session.name)
    with writes_of_running(cluster, run, on_answer=True) as write:
        await until(lambda: write.hits)
        run.delete()
        await asyncio.sleep(0.05)
    assert await cluster.run(sessionName=session.name).output(1) == "done\n"
    assert not cluster.started([run])


async def test_a_session_that_is_deleted_during_a_list_stays_deleted(cluster):
    session = await cluster.session()
    async with cluster.operator_killed():
        pass
    await asyncio.sleep(5)
    # The new leader lists everything again, while its watches go on.
    with cluster.fault("GET", kube.SESSIONS, on_answer=True) as listing:
        await until(lambda: listing.hits)
        with cluster.fault("WATCH", kube.PODS):
            session.delete()
            await asyncio.sleep(0.05)
    status = await cluster.run(sessionName=session.name).ending()
    assert (status["reason"], "there is no SandboxSession" in status["message"]) == ("Rejected", True)


async def test_a_session_ends_when_idle_or_too_old_and_attached_work_is_not_idleness(cluster):
    old, idle = await cluster.session(lifetimeSeconds=5), await cluster.session(idleTimeoutSeconds=10)
    runner = cluster.node.runners[idle.pod["metadata"]["uid"]]
    runner.update(attached=True)
    await asyncio.sleep(30)
    assert old.status["reason"] == "LifetimeExceeded"
    runner.update(attached=False)
    await asyncio.sleep(9)
    assert idle.status["phase"] == "Ready"
    await idle.reaches(2, reason="IdleTimeout")
    await until(lambda: not cluster.pods(), 2)


async def test_a_run_waits_for_a_suspended_session(cluster):
    session = await cluster.session(storage={"size": "1Gi"})
    session.edit(suspend=True)
    await session.reaches(phase="Suspended")
    assert not cluster.pods()
    run = cluster.run(sessionName=session.name)
    assert "resumed" in (await run.reaches(reason="Queued"))["message"]
    session.edit(suspend=False)
    assert await run.output() == "done\n"
    assert len(cluster.store.list(kube.CLAIMS)) == 1


@pytest.mark.parametrize("absence", ["restart", "outage"])
@pytest.mark.parametrize("end", ["lifetime", "suspend"])
async def test_a_result_in_a_session_outlasts_its_end_during_an_absence(cluster, absence, end):
    spec = {"lifetimeSeconds": 20} if end == "lifetime" else {"storage": {"size": "1Gi"}}
    session = await cluster.session(**spec)
    run = cluster.run("sleep 1; print kept", sessionName=session.name, timeoutSeconds=5)
    await until(lambda: cluster.started([run]))

    # On a real cluster, an exec takes longer to open than a status takes to write.
    cluster.node.exec_seconds = 0.2

    async def meanwhile():
        await asyncio.sleep(30)
        if end == "suspend":
            session.edit(suspend=True)

    if absence == "restart":
        async with cluster.operator_killed():
            await meanwhile()
    else:
        with cluster.fault(status=503):
            await meanwhile()
    assert await run.output() == "kept\n"


async def test_the_next_run_is_not_sent_to_a_pod_that_is_being_removed(cluster):
    session = await cluster.session()
    cluster.run("freeze", sessionName=session.name, timeoutSeconds=1)
    status = await cluster.run(sessionName=session.name).ending()
    assert "startTime" not in status, status["message"]


LOSSES = {
    "memory": (lambda cluster, pod: cluster.node.stop_container(pod, 137, "OOMKilled"), "OutOfMemory"),
    "a crash": (lambda cluster, pod: cluster.node.stop_container(pod, 2), "SandboxLost"),
}


@pytest.mark.parametrize(("lose", "reason"), LOSSES.values(), ids=LOSSES)
async def test_a_session_that_loses_its_pod_stays_suspended_until_its_spec_changes(cluster, lose, reason):
    session = await cluster.session(storage={"size": "1Gi"}, onPodLoss="Suspend")
    run = cluster.run("wait never", sessionName=session.name)
    await until(lambda: cluster.started([run]))
    waiting = cluster.run(sessionName=session.name)
    lose(cluster, session.pod)
    assert "session resume" in (await session.reaches(phase="Suspended", reason=reason))["message"]
    assert (await run.ending())["reason"] == reason
    async with cluster.operator_killed():
        await asyncio.sleep(60)
    await asyncio.sleep(60)
    assert (session.status["phase"], waiting.status["reason"], cluster.pods()) == ("Suspended", "Queued", [])
    session.edit(suspend=False)
    assert await waiting.output() == "done\n"
    assert len(cluster.store.list(kube.CLAIMS)) == 1


async def test_a_pod_that_the_operator_gives_up_suspends_its_session_only_on_request(cluster):
    for more, phase in (({"onPodLoss": "Suspend"}, "Suspended"), ({}, "Ended")):
        session = await cluster.session(storage={"size": "1Gi"}, **more)
        cluster.run("freeze", sessionName=session.name, timeoutSeconds=1)
        await session.reaches(120, phase=phase, reason="SandboxLost")
