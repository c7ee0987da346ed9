"""The operator is killed at each step of a run. The code starts once at most, and the result is true."""

import asyncio

import pytest

from sandboxrun import kube
from sandboxrun.common.constants import API_VERSION
from sandboxrun.controllers.run.custom_runs import CUSTOM_RUNS
from sandboxrun.protocol.frames import Kind
from tests.controllers.fakes.cluster import TEAM, until

CODE = "print result; exit 3"


async def assert_ran_once(cluster, run, stdout="result\n"):
    status = await run.ending()
    assert (status["reason"], status["exitCode"], status["stdout"]) == ("NonZeroExit", 3, stdout)
    assert cluster.started([run]) == [run]
    await until(lambda: not cluster.pods())
    return status


def writes_of(cluster, phase, **fault):
    return cluster.fault("PATCH", kube.RUNS, where=lambda request: request.phase == phase, **fault)


async def test_killed_before_the_pod(cluster):
    cluster.node.quotas[TEAM] = 0
    await (run := cluster.run(CODE)).reaches(reason="QuotaExceeded")
    async with cluster.operator_killed():
        cluster.node.quotas.clear()
    await assert_ran_once(cluster, run)


async def test_killed_before_running(cluster):
    """The second run's class changes meanwhile, so its Pod is not the one to use any more."""
    edited = cluster.sandbox_class("edited")
    with writes_of(cluster, "Running", status=403) as refusal:
        run, other = cluster.run(CODE), cluster.run(className="edited")
        await until(lambda: len({request.name for request in refusal.hits}) == 2)
        pod = run.status["sandbox"]["podUID"]
        async with cluster.operator_killed():
            edited.edit(user={"uid": 2000})
    assert not cluster.node.starts
    await other.ending()
    assert other.pod["spec"]["securityContext"]["runAsUser"] == 2000
    assert (await assert_ran_once(cluster, run))["sandbox"]["podUID"] == pod


async def test_killed_before_the_code_is_sent(cluster):
    cluster.node.lost_frames.add(Kind.START)
    await (run := cluster.run(CODE)).reaches(phase="Running")
    async with cluster.operator_killed():
        cluster.node.lost_frames.clear()
    assert not cluster.node.starts
    await assert_ran_once(cluster, run)


@pytest.mark.parametrize("in_session", [False, True], ids=["alone", "in a session"])
async def test_killed_before_the_code_is_sent_and_the_inputs_can_no_longer_be_read(cluster, in_session):
    spec = {"sessionName": (await cluster.session()).name} if in_session else {}
    cluster.node.lost_frames.add(Kind.START)
    await (run := cluster.run(startTimeoutSeconds=40, env=cluster.env_from_config_map(), **spec)).reaches(
        phase="Running"
    )
    with cluster.fault("GET", where=lambda request: request.plural == "configmaps", status=500):
        async with cluster.operator_killed():
            cluster.node.lost_frames.clear()
        assert (await run.ending(90))["reason"] == "SandboxLost"


async def test_killed_in_mid_run(cluster):
    run = cluster.run(f"print going; wait go; {CODE}")
    short = cluster.run("print going; wait never", timeoutSeconds=4)
    lost, doomed = cluster.run("wait never"), cluster.run("wait never")
    await until(lambda: len(cluster.node.starts) == 4)
    async with cluster.operator_killed():
        cluster.store.delete(kube.PODS, lost.pod)
        doomed.delete()
    status = await lost.ending()
    assert (status["reason"], status["stdoutTruncated"], "stdoutBytes" in status) == ("SandboxLost", True, False)
    status = await short.ending()
    assert (status["reason"], status["stdout"]) == ("TimedOut", "going\n")
    cluster.node.signal("go")
    await assert_ran_once(cluster, run, "going\nresult\n")


async def test_killed_before_the_ending_is_written(cluster):
    """The operator stays away until long after the run's deadline, and the result still outranks that."""
    with writes_of(cluster, "Failed", status=500) as refusal:
        run = cluster.run(CODE, timeoutSeconds=1)
        await until(lambda: refusal.hits)
        async with cluster.operator_killed():
            await asyncio.sleep(120)
    await assert_ran_once(cluster, run)


@pytest.mark.parametrize("milliseconds", range(0, 14, 2))
async def test_killed_during_a_burst_it_loses_no_run_and_keeps_its_pools(cluster, milliseconds):
    untouched, busy = await cluster.pool(resources={"memory": "256Mi"}), await cluster.pool(4)
    before = await cluster.full(untouched)
    runs = [cluster.run(f"print {number}") for number in range(6)]
    await asyncio.sleep(milliseconds / 1000)
    async with cluster.operator_killed():
        assert not all("completionTime" in run.status for run in runs)
    assert [await run.output() for run in runs] == [f"{number}\n" for number in range(6)]
    assert len({run.status["sandbox"]["podUID"] for run in runs}) == len(cluster.node.starts) == 6
    assert await cluster.full(untouched) == before
    await cluster.full(busy)


async def test_a_session_and_the_order_of_its_runs_survive(cluster):
    name = (await cluster.session()).name
    runs = [cluster.run(code, sessionName=name) for code in ("print begun; sleep 6", *["print next"] * 5)]
    await runs[-1].reaches(reason="Queued")
    async with cluster.operator_killed():
        runs.append(cluster.run(sessionName=name))
    await runs[-1].ending()
    assert cluster.started(runs) == runs
    assert await runs[0].output() == "begun\n"


async def test_the_order_of_a_namespaces_queue_survives(cluster):
    cluster.default_class.edit(namespaces=[{"name": "*", "maxPods": 1}])
    runs = [cluster.run("wait go") for _ in range(6)]
    await runs[-1].reaches(reason="QuotaExceeded")
    async with cluster.operator_killed():
        # An edit gives the run a later version than those behind it.
        runs[1].edit(ttlSecondsAfterFinished=100)
        cluster.node.signal("go")
    await runs[-1].ending()
    assert cluster.started(runs) == runs


@pytest.mark.parametrize("milliseconds", [1, 3, 5, 2000])
async def test_a_custom_run_gets_one_run_through_a_restart(cluster, milliseconds):
    cluster.leader.terminate()
    cluster.start_operator(tekton=True)
    await asyncio.sleep(2)
    target = {"apiVersion": API_VERSION, "kind": "SandboxRun"}
    custom = cluster.create(CUSTOM_RUNS, customRef=target, params=[{"name": "code", "value": "sleep 3; print done"}])
    await asyncio.sleep(milliseconds / 1000)
    cluster.leader.freeze()
    cluster.start_operator(tekton=True)
    assert {"name": "stdout", "value": "done\n"} in (await custom.ending())["results"]
    assert len(cluster.node.starts) == len(cluster.store.list(kube.RUNS)) == 1
