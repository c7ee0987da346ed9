"""What the commands say beside the code's output."""

import threading
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner

from sandboxrun.cli import common, forwarding
from sandboxrun.cli.commands import inside, sessions
from sandboxrun.client.results import RunResult


@pytest.mark.parametrize(
    ("result", "said"),
    [
        (RunResult("NonZeroExit", "Worded anew.", 3), ""),
        (RunResult("Completed", "Worded anew. A hint.", 0, hints=["A hint."]), "sandboxrun: A hint.\n"),
        (RunResult("TimedOut", "Too slow.", 137), "sandboxrun: Too slow.\n"),
    ],
)
def test_what_is_said_of_an_ending_does_not_depend_on_its_wording(result, said, capsys):
    common.exit_code_of(result)
    assert capsys.readouterr().err == said


@pytest.mark.parametrize(
    ("network", "has_sockets"),
    [
        ({}, False),
        ({"mode": "None"}, False),
        ({"mode": "Loopback"}, True),
        ({"allow": ["example.test"]}, True),
        ({"allow": []}, True),
        ({"presets": ["balanced"]}, True),
        ({"credentials": [{"secretName": "a", "key": "b", "env": "C"}]}, True),
    ],
)
def test_port_forward_refuses_only_a_session_without_sockets(network, has_sockets, monkeypatch):
    session = SimpleNamespace(resource={"spec": {"network": network}}, close=lambda: None)
    monkeypatch.setattr(common, "open_client", lambda: SimpleNamespace(get_session=lambda _: session))
    monkeypatch.setattr(forwarding, "forward", lambda *_: click.echo("Forwarding"))
    assert ("Forwarding" if has_sockets else "no sockets") in CliRunner().invoke(inside.port_forward, "a 80").output


@pytest.mark.parametrize(
    ("reason", "long_wait_seconds", "said"),
    [
        ("Unschedulable", 60, [f"sandboxrun: Waiting. {sessions.STORAGE_ADVICE}"]),
        ("QuotaExceeded", 60, ["sandboxrun: Waiting."]),
        ("Starting", 60, []),
        ("Starting", 0, ["sandboxrun: Waiting."]),
    ],
)
def test_without_a_terminal_a_blocked_or_long_wait_is_reported_once(reason, long_wait_seconds, said, monkeypatch):
    checks = threading.Semaphore(0)

    def get(*_):
        checks.release()
        return {"spec": {"storage": {"size": "1Gi"}}, "status": {"reason": reason, "message": "Waiting."}}

    def create_session(name, **_):
        common.status_line("Waiting.")
        assert all(checks.acquire(timeout=10) for _ in range(3))
        common.status_line("")
        return SimpleNamespace(name=name, close=lambda: None)

    client = SimpleNamespace(create_session=create_session, get_session=lambda _: SimpleNamespace(resource=get()))
    monkeypatch.setattr(common, "open_client", lambda *_: client)
    monkeypatch.setattr(common, "status_line", common.StatusLine())
    monkeypatch.setattr(common, "OBSTACLE_CHECK_SECONDS", 0.001, raising=False)
    monkeypatch.setattr(common, "LONG_WAIT_SECONDS", long_wait_seconds, raising=False)
    done = CliRunner().invoke(sessions.create, "box --storage 1Gi")
    assert (done.stdout, done.stderr.splitlines()) == ("box\n", said)
