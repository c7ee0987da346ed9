"""A run from its creation to its expiry."""

import asyncio

import pytest

from sandboxrun import kube
from sandboxrun.kube.clock import monotonic
from tests.controllers.fakes.cluster import until


async def test_a_run_ends_and_leaves_nothing_after_its_ttl(cluster):
    run = cluster.run("print a; exit 3", ttlSecondsAfterFinished=30)
    status = await run.ending()
    assert (status["reason"], status["exitCode"], status["stdout"]) == ("NonZeroExit", 3, "a\n")
    await until(lambda: not cluster.pods(), 2)
    await asyncio.sleep(27)
    assert run.stored
    await until(lambda: not run.stored, 4)


async def test_a_run_that_is_created_again_under_its_name_never_shows_the_old_result(cluster):
    first = cluster.run("print old; wait go", name="job")
    await first.reaches(phase="Running")
    with cluster.fault("WATCH", kube.RUNS):
        first.delete()
        second = cluster.run("print new", name="job")
        cluster.node.signal("go")
        await asyncio.sleep(2)
    assert await second.output() == "new\n"


async def test_a_stopped_runner_ends_its_run_by_the_operators_clock(cluster):
    run = cluster.run("print a; freeze", timeoutSeconds=10)
    await run.reaches(phase="Running")
    status = await run.ending(10 + 5.5)
    assert (status["reason"], status["stdout"], "exitCode" in status) == ("TimedOut", "a\n", False)
    await until(lambda: not cluster.pods(), 2)


@pytest.mark.parametrize("status", [500, 404, None], ids=["refuses", "lost the container", "never answers"])
async def test_a_run_on_a_dead_node_ends_soon_after_its_deadline(cluster, status):
    run = cluster.run("wait never", timeoutSeconds=60)
    await run.reaches(phase="Running")
    await asyncio.sleep(1)
    with cluster.fault("EXEC", status=status):
        cluster.node.runners[run.pod["metadata"]["uid"]].hang_up()
        assert (await run.ending(60 + 48))["reason"] == "SandboxLost"


@pytest.mark.parametrize("status", [500, None], ids=["refuses", "never answers"])
@pytest.mark.parametrize("away_seconds", [12, 25, 40])
async def test_a_kubelet_that_is_away_at_the_deadline_costs_no_result_and_no_session(cluster, status, away_seconds):
    session = await cluster.session()
    run = cluster.run("sleep 1; print done", timeoutSeconds=2, sessionName=session.name)
    behind = cluster.run(sessionName=session.name)
    await until(lambda: cluster.started([run]))
    await asyncio.sleep(0.5)
    with cluster.fault("EXEC", status=status):
        cluster.node.runners[session.pod["metadata"]["uid"]].hang_up()
        await asyncio.sleep(away_seconds)
    assert [await run.output(), await behind.output(), session.status["phase"]] == ["done\n", "done\n", "Ready"]


async def test_a_stopped_runner_times_out_although_the_kubelet_is_slow_to_open_an_exec(cluster):
    run = cluster.run("sleep 0.2; freeze", timeoutSeconds=1)
    await until(lambda: cluster.started([run]))
    await asyncio.sleep(0.5)
    with cluster.fault("EXEC"):
        await asyncio.sleep(10)
    assert (await run.ending(4))["reason"] == "TimedOut"


OUTAGES = {"stalls": None, "resets": 0, "502": 502, "503": 503, "504": 504, "429": 429}


@pytest.mark.parametrize("in_session", [False, True], ids=["alone", "in a session"])
@pytest.mark.parametrize("seconds", [7.5, 14, 45])
@pytest.mark.parametrize("status", OUTAGES.values(), ids=OUTAGES)
async def test_a_result_outlasts_an_outage_of_the_api_server(cluster, status, seconds, in_session):
    spec = {"sessionName": (await cluster.session()).name} if in_session else {}
    await asyncio.sleep(30)
    run = cluster.run("sleep 1; print kept", timeoutSeconds=2, **spec)
    await until(lambda: cluster.started([run]))
    await asyncio.sleep(0.1)
    with cluster.fault(status=status):
        await asyncio.sleep(seconds)
    assert await run.output() == "kept\n"


@pytest.mark.parametrize("status", [502, 503, 504])
async def test_a_result_outlasts_an_outage_of_exec_alone(cluster, status):
    run = cluster.run("sleep 1; print kept", timeoutSeconds=2)
    await until(lambda: cluster.started([run]))
    with cluster.fault("EXEC", status=status):
        await asyncio.sleep(40)
    assert await run.output() == "kept\n"


@pytest.mark.parametrize("status", [503, 0, None], ids=["503", "resets", "stalls"])
async def test_a_session_that_starts_during_an_outage_is_not_failed(cluster, status):
    session = cluster.create(kube.SESSIONS)
    await until(cluster.pods)
    # The Lease, the watches and the writes go on, so the operator could record a failure.
    with cluster.fault("EXEC", status=status), cluster.fault("GET", kube.PODS, status=status):
        await asyncio.sleep(90)
    await session.reaches(phase="Ready")


async def test_an_exec_that_an_outage_left_hanging_is_opened_again(cluster):
    run = cluster.run("sleep 1; print kept", timeoutSeconds=2)
    await until(lambda: cluster.started([run]))
    end = monotonic() + 8

    def began_in_the_outage(request):
        return monotonic() < end or any(request is each for each in execs.hits)

    with cluster.fault("EXEC", where=began_in_the_outage) as execs:
        with cluster.fault("GET", kube.PODS):
            await asyncio.sleep(8)
        assert await run.output() == "kept\n"


async def test_connections_that_stall_in_silence_delay_a_run_by_less_than_a_minute(cluster):
    live = cluster.run("print going; sleep 4; print done", timeoutSeconds=6)
    await until(lambda: cluster.started([live]))
    open_execs, began = list(cluster.server.requests), monotonic()

    def is_stalled(request):
        """A watch that is opened later gets a new connection."""
        return monotonic() < began + 1 if request.verb == "WATCH" else any(request is each for each in open_execs)

    with cluster.fault(where=is_stalled):
        run = cluster.run()
        await asyncio.sleep(20)
        assert "phase" not in run.status
        assert await run.output(10) == "done\n"
        assert await live.output(0) == "going\ndone\n"


@pytest.mark.parametrize("verb", ["POST", "PATCH", "DELETE"])
async def test_writes_whose_answers_are_lost_start_the_code_once(cluster, verb):
    def is_lost(request):
        return request.plural != "leases" and len(fault.hits) < 6

    with cluster.fault(verb, where=is_lost, status=0, on_answer=True) as fault:
        assert await (run := cluster.run()).output() == "done\n"
        await until(lambda: not cluster.pods())
    assert fault.hits
    assert cluster.started([run]) == [run]


async def test_a_run_is_cancelled_when_the_pod_that_it_names_ends(cluster):
    step = cluster.create(kube.PODS, "step", containers=[])
    cluster.store.edit(kube.PODS, step.stored, status={"phase": "Running"})
    run = cluster.run("wait never", cancelWithPod="step")
    await asyncio.sleep(10)
    assert run.status["phase"] == "Running"
    step.delete()
    assert (await run.ending(4))["reason"] == "Cancelled"


async def test_a_run_that_is_deleted_while_running_is_written_never_starts(cluster):
    with cluster.fault("PATCH", kube.RUNS, where=lambda request: request.phase == "Running", on_answer=True) as write:
        run = cluster.run()
        await until(lambda: write.hits)
        run.delete()
        await asyncio.sleep(0.05)
    await asyncio.sleep(5)
    assert (cluster.started([run]), cluster.pods()) == ([], [])


async def test_a_cancel_works_while_only_exec_answers_503(cluster):
    run = cluster.run("wait never", timeoutSeconds=5)
    await until(lambda: cluster.started([run]))
    with cluster.fault("EXEC", status=503):
        cluster.node.runners[run.pod["metadata"]["uid"]].hang_up()
        run.edit(cancel=True)
        assert (await run.ending(20))["reason"] == "Cancelled"


async def test_an_outage_of_exec_alone_postpones_a_deadline_by_five_minutes_at_most(cluster):
    run = cluster.run("wait never", timeoutSeconds=5)
    await until(lambda: cluster.started([run]))
    with cluster.fault("EXEC", status=503):
        assert (await run.ending(340))["reason"] == "SandboxLost"


async def test_runs_expire_as_fast_as_they_come(cluster):
    """A request takes 40 ms here, so one deletion at a time would manage half of the 50 runs a second."""
    names = [(await cluster.session()).name for _ in range(10)]
    cluster.server.latency, runs = lambda: 0.02, []
    for name in names * 100:
        runs.append(cluster.run(sessionName=name, ttlSecondsAfterFinished=10))
        await asyncio.sleep(0.02)
    assert sum(bool(run.stored) for run in runs) < 50 * 11
