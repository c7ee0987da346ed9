"""Many calls at once, against a runner that multiplexes and against the released one, which does not."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandboxrun
from sandboxrun import AsyncClient, Client, NotStartedError, SandboxLostError
from tests.unit.client.scripted import MIB
from tests.unit.client.waiting import SECONDS, run, until, wait_until


def test_a_crowd_of_calls_shares_a_few_attachments(any_cluster):
    async def main():
        client = AsyncClient(kubeconfig=any_cluster.kubeconfig)
        boxes = [await client.get_session("box") for _ in range(5)]
        calls = [boxes[n % 5].run(str(n)) for n in range(250)] + [boxes[n % 5].exec([str(n)]) for n in range(300)]
        heard = []
        followed = [client.run(str(n), session_name="box", on_stdout=heard.append) for n in range(40)]
        results = await asyncio.gather(*calls, *followed)
        assert [result.stdout for result in results[:550]] == [*map(str, range(250)), *map(str, range(300))]
        assert sorted(map(int, heard)) == list(range(40))

    run(main())
    assert any_cluster.runner.peak["run"] == 1
    assert any_cluster.runner.attempts <= (1 if any_cluster.runner.multiplexes else 20)
    assert any_cluster.runner.peak["attachments"] <= 9


def test_threads_share_the_attachments_too(any_cluster):
    box = Client(kubeconfig=any_cluster.kubeconfig).get_session("box")
    with ThreadPoolExecutor(40) as threads:
        held = [threads.submit(box.exec, ["hold"]) for _ in range(40)]
        wait_until(lambda: any_cluster.runner.now["exec"] >= (40 if any_cluster.runner.multiplexes else 6))
        any_cluster.release()
        assert all(call.result().ok for call in held)
    assert any_cluster.runner.peak["attachments"] == (1 if any_cluster.runner.multiplexes else 6)


def test_terminals_ports_and_an_unread_command_starve_no_call(any_cluster):
    async def never_return(_):
        await asyncio.Event().wait()

    async def main():
        box = await AsyncClient(kubeconfig=any_cluster.kubeconfig).get_session("box")
        stuck = [box.exec(["flood"], terminal=sandboxrun.Terminal(), on_stdout=never_return) for _ in range(5)]
        stuck += [box.connect(80, send=b"", on_data=never_return) for _ in range(300)]
        tasks = list(map(asyncio.create_task, [*stuck, box.exec(["flood"], on_stdout=never_return)]))
        await until(lambda: any_cluster.runner.now["connect"] >= 8 and any_cluster.runner.now["exec"] >= 5)
        await box.write("file", "text")
        assert [(await box.run("a")).stdout, (await box.exec(["b"])).stdout, await box.read("file")] == [
            "a",
            "b",
            b"text",
        ]
        assert not any(task.done() for task in tasks)

    run(main())
    assert any_cluster.runner.peak["attachments"] <= (2 if any_cluster.runner.multiplexes else 16)


def test_a_waiting_call_holds_no_thread(cluster, tmp_path):
    (tmp_path / "large").write_bytes(bytes(2 * MIB))

    async def main():
        client = AsyncClient(kubeconfig=cluster.kubeconfig)
        box = await client.get_session("box")
        before = threading.active_count()
        kinds = [
            lambda: client.run("1"),
            client.create_session,
            lambda: box.exec(["hold"], stdin=bytes(MIB)),
            lambda: box.run("hold"),
            lambda: client.run("1", name="throttled"),
        ]
        calls = [call() for call in kinds for _ in range(60)]
        calls += [box.upload(tmp_path / "large", "hold") for _ in range(30)]
        calls += [box.download("hold", tmp_path / "back") for _ in range(30)]
        tasks = list(map(asyncio.create_task, calls))
        await until(lambda: cluster.watches == 120 and cluster.requests.count(("POST", "sandboxruns", None)) == 120)
        await until(lambda: [cluster.runner.now[name] for name in ("exec", "upload", "download")] == [60, 30, 30])
        assert not any(task.done() for task in tasks)
        # The SDK has its event loop's thread, and four for local files. Earlier tests may have started them.
        assert threading.active_count() <= before + 4
        assert sum(thread.name.startswith("sandboxrun") for thread in threading.enumerate()) <= 5
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    run(main())
    assert list(cluster.objects["sandboxsessions"]) == ["box"]
    assert [stored["spec"]["cancel"] for stored in cluster.objects["sandboxruns"].values()] == [True] * 60


def test_large_requests_wait_for_each_other_and_hold_up_no_small_one(cluster):
    async def main():
        box = await AsyncClient(kubeconfig=cluster.kubeconfig).get_session("box")
        large = asyncio.gather(*(box.exec(["hold"], env={"A": "a" * MIB}) for _ in range(12)))
        await until(lambda: cluster.runner.now["exec"] == 7)
        assert (await box.exec(["small"])).stdout == "small"
        cluster.release()
        assert all(result.ok for result in await large)

    run(main())
    assert cluster.runner.peak["request bytes"] < 8 * MIB


def test_calls_that_are_cancelled_at_any_moment_leave_no_turn_taken(any_cluster):
    async def main():
        box, dice = await AsyncClient(kubeconfig=any_cluster.kubeconfig).get_session("box"), random.Random(1)
        tasks = [asyncio.create_task(call(word)) for word in ("hold", "a") * 30 for call in (box.run, box.exec)]
        for task in dice.sample(tasks, len(tasks)):
            await asyncio.sleep(dice.choice([0, 0, 0.002]))
            task.cancel()
        await asyncio.wait(tasks)
        results = await asyncio.gather(*(call("b") for call in (box.run, box.exec) * 10))
        assert [result.stdout for result in results] == ["b"] * 20
        await until(lambda: not any_cluster.runner.now["run"] + any_cluster.runner.now["exec"])

    run(main())


@pytest.fixture
def _little_patience(monkeypatch):
    """A call that has a timeout gives up after a quarter of a second."""
    monkeypatch.setattr(
        "sandboxrun.client.attach.remote._patience", lambda request, _: 0.25 if is_timed(request) else None
    )
    monkeypatch.setattr("sandboxrun.client.attach.remote.VERDICT_PATIENCE_SECONDS", 0.01)


def is_timed(request):
    return request.get("job", {}).get("limits", {}).get("timeoutSeconds")


@pytest.mark.usefixtures("_little_patience")
def test_a_queued_command_waits_for_as_long_as_the_runner_answers(cluster, monkeypatch):
    async def main():
        box = await AsyncClient(kubeconfig=cluster.kubeconfig).get_session("box")
        queued = asyncio.create_task(box.exec(["queue"], timeout_seconds=1))
        # The command's own stream, and two probes.
        await until(lambda: len(cluster.runner.streams) >= 3 and cluster.runner.streams[2].task.done())
        assert not queued.done()
        monkeypatch.setattr("sandboxrun.client.attach.operation.PROBE_PATIENCE_SECONDS", 0.01)
        cluster.runner.is_stopped = True
        with pytest.raises(SandboxLostError, match="no answer in time"):
            await queued

    run(main())


@pytest.mark.usefixtures("_little_patience")
def test_runs_behind_a_stopped_runner_fail_together_and_unstarted(any_cluster, monkeypatch):
    async def main():
        box = await AsyncClient(kubeconfig=any_cluster.kubeconfig).get_session("box")
        await box.run("a")
        monkeypatch.setattr("sandboxrun.client.attach.attachment.HELLO_PATIENCE_SECONDS", 0.05)
        calls = [box.run(code, timeout_seconds=1) for code in ("stop", *"b" * 50)]
        return [type(error) for error in await asyncio.gather(*calls, return_exceptions=True)]

    assert run(main()) == [SandboxLostError] + [NotStartedError] * 50
    assert any_cluster.runner.attempts <= 3


@pytest.mark.usefixtures("_little_patience")
def test_a_run_whose_listener_is_stuck_holds_up_the_next_run_only_for_its_patience(any_cluster):
    box = Client(kubeconfig=any_cluster.kubeconfig).get_session("box")

    def run_another(_):
        raise EOFError(threads.submit(box.run, "next").result(SECONDS).stdout)

    with ThreadPoolExecutor() as threads, pytest.raises(EOFError, match="next"):
        box.run("flood", timeout_seconds=1, on_stdout=run_another)


@pytest.mark.usefixtures("_little_patience")
def test_a_cut_connection_loses_its_calls_and_the_next_call_gets_a_new_one(any_cluster):
    async def main():
        box = await AsyncClient(kubeconfig=any_cluster.kubeconfig).get_session("box")
        held = asyncio.gather(*(box.exec(["hold"]) for _ in range(3)), return_exceptions=True)
        await until(lambda: any_cluster.runner.now["exec"] == 3)
        any_cluster.cut_attachments()
        assert [(type(error), error.reason) for error in await held] == [(SandboxLostError, "ConnectionLost")] * 3
        assert (await box.run("again")).stdout == "again"

    run(main())
