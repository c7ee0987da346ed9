import asyncio
import io
import random
from functools import partial

import pytest

from sandboxrun import AsyncClient, Client, SandboxLostError, Terminal
from tests.unit.client.scripted import KIB, MIB
from tests.unit.client.waiting import run, until, wait_until

DATA = random.Random(1).randbytes(6 * MIB + 1)


def session_of(cluster):
    return Client(kubeconfig=cluster.kubeconfig).get_session("box")


def test_data_larger_than_any_window_goes_both_ways_exactly(any_cluster, tmp_path):
    box, echoed = session_of(any_cluster), []
    for source in (DATA, io.BytesIO(DATA), iter([DATA[:7], b"", DATA[7:]])):
        assert box.exec(["cat"], stdin=source).stdout_bytes == DATA
    box.connect(7, send=DATA, on_data=echoed.append)
    (tmp_path / "in").write_bytes(DATA)
    assert box.upload(tmp_path / "in", "file").size == box.download("file", tmp_path / "out").size == len(DATA)
    assert b"".join(echoed) == (tmp_path / "out").read_bytes() == box.read("file") == DATA


def test_a_listener_that_does_not_return_stops_the_sandboxs_output(cluster):
    box = session_of(cluster)

    def listen(_):
        wait_until(lambda: cluster.runner.streams[0].credit <= 0)
        # A whole call shows that any credit that was on its way has arrived.
        box.exec(["a"])
        wait_until(lambda: cluster.runner.streams[0].credit <= 0)
        raise EOFError

    with pytest.raises(EOFError):
        box.exec(["flood"], on_stdout=listen)
    assert cluster.runner.streams[0].sent <= MIB


def test_a_runner_that_ignores_its_credit_is_cut_off(cluster):
    with pytest.raises(SandboxLostError, match="credit") as failure:
        session_of(cluster).exec(["overrun"], on_stdout=lambda _: wait_until(lambda: cluster.runner.aborted))
    assert failure.value.reason == "ProtocolError"


@pytest.mark.parametrize("through_the_operator", [False, True])
def test_output_that_the_runner_dropped_is_never_passed_off_as_whole(cluster, monkeypatch, through_the_operator):
    monkeypatch.setattr("sandboxrun.client.attach.remote.VERDICT_PATIENCE_SECONDS", 0.01)
    cluster.runner.drops_output = True
    client = Client(kubeconfig=cluster.kubeconfig)
    run_code = partial(client.run, session_name="box") if through_the_operator else client.get_session("box").run
    with pytest.raises(SandboxLostError) as failure:
        run_code("begun", on_stderr=print)
    assert (failure.value.reason, failure.value.result.stdout) == ("ConnectionLost", "begun")


def test_input_is_not_read_faster_than_the_sandbox_takes_it(cluster):
    taken = []

    async def endless():
        while True:
            taken.append(64 * KIB)
            yield bytes(64 * KIB)

    async def main():
        box = await AsyncClient(kubeconfig=cluster.kubeconfig).get_session("box")
        held = asyncio.create_task(box.exec(["hold"], stdin=endless()))
        await until(lambda: len(taken) >= 2)
        await box.exec(["a"])
        cluster.release()
        assert (await held).ok

    run(main())
    assert sum(taken) == 128 * KIB


@pytest.mark.parametrize("error", [OSError, SystemExit])
def test_input_that_fails_aborts_its_command_and_no_other(any_cluster, error):
    def failing():
        yield b"a"
        wait_until(lambda: any_cluster.runner.now["exec"])
        raise error

    box = session_of(any_cluster)
    with pytest.raises(error):
        box.exec(["cat"], stdin=failing())
    assert (any_cluster.runner.aborted, box.exec(["b"]).stdout) == (["cat"], "b")


def test_a_terminal_is_opened_before_its_input_is_read_and_can_be_resized(any_cluster):
    events = []
    terminal = Terminal(30, 100, on_open=lambda: events.append("open"))

    def keys():
        events.append("read")
        terminal.resize(40, 120)
        yield b"a"

    assert session_of(any_cluster).exec(["cat"], terminal=terminal, stdin=keys()).stdout == "a"
    assert events == ["open", "read"]
    assert any_cluster.runner.streams[0].sizes == [{"rows": 30, "columns": 100}, {"rows": 40, "columns": 120}]
