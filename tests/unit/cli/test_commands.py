"""The real command, against a scripted cluster on loopback."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from sandboxrun.cli import main
from tests.e2e.harness import SCRIPTS
from tests.unit.client.scripted import serving
from tests.unit.client.waiting import SECONDS, wait_until


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    with serving(tmp_path, multiplexes=True) as served:
        monkeypatch.setenv("KUBECONFIG", str(served.kubeconfig))
        yield served


@contextmanager
def started(*arguments):
    """Its stdin is a pipe that stays open and silent."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([SCRIPTS / "sandboxrun", *arguments], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--no-such-flag"], "--help"),
        (["absent.py"], "absent.py"),
        (["--upload", "absent", "-c", "1"], "absent"),
        (["--context", "absent", "-c", "1"], "no context"),
        (["-c", "<" * 300_000], "too large to store"),
    ],
    ids=["flag", "file", "upload", "context", "size"],
)
def test_what_the_command_refuses_itself_gets_125_and_one_line(cluster, capsys, monkeypatch, arguments, words):
    monkeypatch.setattr(sys, "stdin", None)
    code, said = main._invoke(["run", *arguments]), capsys.readouterr().err
    assert (code, said.count("\n"), words in said, cluster.requests) == (125, 1, True, [])


def test_every_command_loads_under_its_own_name():
    assert [main.cli.get_command(None, name).name for name in main.COMMANDS] == list(main.COMMANDS)


def test_a_pipe_that_stays_open_does_not_hold_up_a_run(cluster):
    with started("run", "--session=box", "--standalone", "-c", "printed") as process:
        assert (process.wait(SECONDS), process.stdout.read()) == (0, b"printed")


def test_a_cell_gets_no_stdin_from_a_pipe_that_stays_silent(cluster):
    with started("run", "--session=box", "-c", "1") as process:
        assert (process.wait(SECONDS), b"open and silent" in process.stderr.read()) == (0, True)


def test_ctrl_c_ends_an_exec_and_its_command(cluster):
    with started("exec", "box", "--", "hold") as process:
        wait_until(lambda: cluster.runner.now["exec"])
        process.send_signal(signal.SIGINT)
        assert (process.wait(SECONDS), process.stderr.read()) == (130, b"")
    wait_until(lambda: cluster.runner.aborted == ["hold"])


def test_many_forwarded_connections_share_one_attachment(cluster):
    cluster.objects["sandboxsessions"]["box"]["spec"]["network"] = {"mode": "Loopback"}
    with started("port-forward", "box", ":7") as process:
        port = int(process.stdout.readline().split()[2].rpartition(b":")[2])
        connections = [socket.create_connection(("127.0.0.1", port), SECONDS) for _ in range(30)]
        wait_until(lambda: cluster.runner.now["connect"] == 30)
        for number, connection in enumerate(connections):
            with connection:
                connection.sendall(bytes([number]))
                assert connection.recv(1) == bytes([number])
    assert cluster.runner.attempts == 1


def test_sessions_are_listed_edited_and_removed(cluster, capsys):
    for arguments in (["allow", "box", "a.test", "b.test"], ["allow", "box", "--remove", "a.test"], ["ls", "-ojson"]):
        assert main._invoke(["session", *arguments]) == 0
    assert json.loads(capsys.readouterr().out)["items"][0]["spec"]["network"] == {"allow": ["b.test"]}
    assert [main._invoke(["session", "rm", "box"]) for _ in range(2)] == [0, 1]


@pytest.mark.parametrize("command", [["run", "-c", "1", "--no-stdin"], ["session", "create"]], ids=["run", "session"])
@pytest.mark.parametrize(("flags", "namespace"), [(["-n", "other"], "other"), ([], None)])
def test_a_dry_run_names_only_a_namespace_that_was_given(command, flags, namespace):
    with started(*flags, *command, "--dry-run", "-o", "json") as process:
        assert json.load(process.stdout)["metadata"].get("namespace") == namespace
