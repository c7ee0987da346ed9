"""Suspending with a snapshot, and for idleness."""

import asyncio

import pytest

from sandboxrun.protocol.frames import Kind
from tests.controllers.fakes.cluster import until

STORAGE = {"size": "1Gi"}
SLEEPY = {"idleAction": "Suspend", "idleTimeoutSeconds": 60}


async def machine(cluster, **spec):
    cluster.default_class.edit(allowedPrivileges=["Root"])
    return await cluster.session(privileges="Root", storage=STORAGE, **spec)


async def test_the_pod_stays_until_the_snapshot_is_saved_even_under_a_run_and_through_a_crash(cluster):
    session = await machine(cluster)
    await (run := cluster.run("wait never", sessionName=session.name, timeoutSeconds=999)).reaches(phase="Running")
    session.edit(suspend=True)
    await session.reaches(reason="Saving")
    async with cluster.operator_killed():
        await asyncio.sleep(1)
    assert "snapshotError" not in await session.reaches(120, phase="Suspended")
    assert (cluster.node.saves, (await run.ending())["reason"], cluster.pods()) == ([""], "SandboxLost", [])


async def test_a_failed_snapshot_keeps_the_pod_and_a_second_try_saves_again(cluster):
    session = await machine(cluster)
    before, cluster.node.save_error = session.status, "the claim is full"
    session.edit(suspend=True)
    assert "the claim is full" in (await session.reaches(reason="SnapshotFailed"))["message"]
    session.edit(suspend=False)
    after = await session.reaches(phase="Ready")
    assert (after["sandbox"], after["expiryTime"]) == (before["sandbox"], before["expiryTime"])
    cluster.node.save_error = ""
    session.edit(suspend=True)
    assert "snapshotError" not in await session.reaches(phase="Suspended")
    assert cluster.node.saves == ["the claim is full", ""]


@pytest.mark.parametrize(("lifetime", "seconds"), [(3600, 610), (100, 110)])
@pytest.mark.parametrize("is_silent", [False, True])
async def test_no_runner_keeps_its_pod_by_not_saving(cluster, lifetime, seconds, is_silent):
    session = await machine(cluster, lifetimeSeconds=lifetime)
    cluster.node.save_error, cluster.node.lost_frames = "refused", {Kind.SAVE} if is_silent else set()
    session.edit(suspend=True)
    await asyncio.sleep(seconds - 30)
    assert cluster.pods()
    status = await session.reaches(30, phase="Suspended")
    assert status["snapshotError"] == ("it was not saved in time" if is_silent else "refused")


async def test_a_snapshot_is_restored_on_no_other_image(cluster):
    session = await machine(cluster)
    session.edit(suspend=True)
    await session.reaches(phase="Suspended")
    cluster.node.image_id = "another"
    session.edit(suspend=False)
    assert "belongs to the image id" in (await session.reaches(phase="Pending", reason="StartFailed"))["message"]


@pytest.mark.parametrize("has_root", [False, True])
@pytest.mark.parametrize("delay", [61, 80, 200], ids=["as it falls asleep", "while it saves", "later"])
async def test_a_run_wakes_an_idle_session(cluster, has_root, delay):
    session = await (machine(cluster, **SLEEPY) if has_root else cluster.session(storage=STORAGE, **SLEEPY))
    await asyncio.sleep(delay)
    assert session.status["phase"] != "Ready"
    assert await cluster.run("print awake", sessionName=session.name).output() == "awake\n"
    await session.reaches(200, phase="Suspended", reason="IdleTimeout")
    await asyncio.sleep(600)
    assert (session.status["phase"], cluster.pods()) == ("Suspended", [])


async def test_an_edit_wakes_it_and_no_run_wakes_what_the_user_has_suspended(cluster):
    session = await cluster.session(storage=STORAGE, **SLEEPY)
    await session.reaches(100, phase="Suspended")
    session.edit(suspend=False)
    await session.reaches(phase="Ready")
    await session.reaches(100, phase="Suspended")
    session.edit(suspend=True)
    await until(lambda: session.status["reason"] == "Suspended")
    run = cluster.run(sessionName=session.name)
    await asyncio.sleep(60)
    assert (session.status["phase"], run.status["reason"]) == ("Suspended", "Queued")


async def test_a_client_takes_an_idle_suspend_back_and_its_runner_is_released(cluster):
    session = await machine(cluster, **SLEEPY)
    await session.reaches(100, reason="Saving")
    runner = cluster.node.runners[pod := session.pod["metadata"]["uid"]]
    await until(lambda: runner.state.saving)
    runner.update(attached=True)
    assert (await session.reaches(phase="Ready"))["sandbox"]["podUID"] == pod
    await until(lambda: not runner.state.save_id)
