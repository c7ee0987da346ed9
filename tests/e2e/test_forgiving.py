"""Mistakes that cost only themselves: overruns of memory, lost Pods, and clients that go away."""

import json

import pytest

from sandboxrun import InvalidRequestError, NotStartedError, TransferError, WaitTimeoutError
from tests.e2e.harness import UNWATCHED_HOG, Namespace, shell

FORKS = "import os, time\nfor _ in range(40):\n    if not os.fork(): held = b'x' * 2**24; break\ntime.sleep(99)"
# Each overrun, and whether it costs the interpreter.
OVERRUNS = {
    "an array that can never fit": (lambda box: box.run("import numpy; numpy.ones(10**12)"), False),
    "one huge allocation": (lambda box: box.exec(["python", "-c", "b'x' * 2**31"]), False),
    "slow growth": (lambda box: box.run("held = []\nwhile True: held.append(b'x' * 10**5)"), True),
    "a run's many small children": (lambda box: box.run(FORKS), False),
    "files in scratch": (lambda box: box.exec("cat /dev/zero > /tmp/fill"), False),
    "files in scratch and /dev/shm": (
        lambda box: box.exec("head -c 100M /dev/zero > /dev/shm/fill; cat /dev/zero > /tmp/fill"),
        False,
    ),
    "a background process": (lambda box: box.spawn(["python", "-c", "b'x' * 2**31"]).wait(), False),
}


@pytest.fixture(scope="module")
def home():
    with Namespace.temporary() as space:
        yield space


@pytest.fixture(scope="module")
def box(home):
    with home.client() as client, client.session(memory="256Mi", scratch="256Mi") as session:
        yield session


@pytest.mark.parametrize(("overrun", "costs_state"), OVERRUNS.values(), ids=OVERRUNS)
def test_running_out_of_memory_costs_the_job_and_not_the_session(box, overrun, costs_state):
    assert box.run("kept = 1; open('kept', 'w').write('kept')").ok
    bystander = box.spawn(["cat"])
    result = overrun(box)
    assert (result.reason, result.limits_reached[0], result.state_lost) == ("OutOfMemory", "memory", costs_state)
    assert box.exec("rm -f /tmp/fill /dev/shm/fill; cat kept").stdout == "kept"
    assert box.run("print('kept' in globals())").stdout == f"{not costs_state}\n"
    bystander.send("alive", close=True)
    assert bystander.wait().stdout == "alive"


def test_a_cell_that_waits_is_not_blamed_for_the_files_of_a_background_process(box):
    writer = box.spawn("until [ -e /tmp/go ]; do sleep 0.1; done; exec cat /dev/zero > /tmp/fill")
    waiting = box.run(
        f"import os, time\nopen('/tmp/go', 'w').close()\nwhile os.path.exists('/proc/{writer.pid}'): time.sleep(0.1)"
    )
    assert (waiting.reason, writer.wait().reason) == ("Completed", "OutOfMemory")
    assert box.exec("rm /tmp/fill").ok


def test_an_upload_that_would_fill_the_memory_fails_and_costs_nothing_else(box):
    assert box.run("held = b'x' * (130 << 20)").ok
    with pytest.raises(TransferError, match="memory is full"):
        box.write("large", (bytes(2**20) for _ in range(120)))
    with pytest.raises(TransferError, match="memory is full"):
        [box.write(f"/tmp/small/{number}", bytes(2**20)) for number in range(120)]
    assert box.exec("rm -r /tmp/small").ok
    assert box.run("del held").ok
    assert "large" not in box.exec("ls -A").stdout


def test_a_single_run_that_overruns_still_returns_its_files(home):
    status = home.run(
        **shell("echo kept > out; python -c 'b\"x\" * 2**30'", resources={"memory": "256Mi"}, outputs=["out"])
    )
    assert (status["reason"], status["outputs"][0]["content"]) == ("OutOfMemory", "kept\n")
    assert (status["limitsReached"], "256Mi" in status["message"]) == (["memory"], True)


def test_a_session_with_storage_is_resumed_after_each_loss_of_its_pod(home):
    client = home.client()
    with client.session("kept", memory="256Mi", storage="100Mi") as session:
        session.write("~/file", "kept")
        assert session.run(UNWATCHED_HOG).reason == "OutOfMemory"
        with pytest.raises(NotStartedError, match="session resume kept"):
            session.read("~/file")
        session.resume()
        home.kubectl("delete", "pod", "--wait=false", session.status["sandbox"]["podName"])
        assert home.session_in("kept", "Suspended")["reason"] == "SandboxLost"
        home.cli_output("session", "resume", "kept")
        assert session.read("~/file") == b"kept"


def test_an_ended_session_is_replaced_unless_it_has_a_claim(home):
    client = home.client()
    for name, more in (("plain", {}), ("stored", {"storage": {"size": "100Mi"}})):
        home.session(name, wait=False, size="absent", **more)
        home.session_in(name, "Ended")
    with client.session("plain") as replacement:
        with pytest.raises(InvalidRequestError, match="already exists"):
            client.create_session("plain")
        assert replacement.exec("true").ok
    with pytest.raises(InvalidRequestError, match="would delete its claim"):
        client.create_session("stored")
    assert home.get("sandboxsession", "stored")


def test_background_processes_from_the_command_line(home, box):
    def spawn(script):
        return home.cli_output("exec", "-d", box.name, "--", "sh", "-c", script).decode().strip()

    reader, server = spawn('echo asking; read name; echo "$name" >&2; exit 3'), spawn("sleep 99 & wait")
    with pytest.raises(WaitTimeoutError):
        box.get_process(server).wait(timeout_seconds=0.1)
    assert home.cli("attach", "-i", box.name, reader, stdin=b"me\n") == (3, b"asking\n", b"me\n")
    home.cli_output("kill", box.name, server)
    listed = {each["id"]: each["exitCode"] for each in json.loads(home.cli_output("ps", box.name, "-ojson"))["items"]}
    assert (listed[reader], listed[server]) == (3, 137)
    assert b"sh -c 'sleep 99 & wait'" in home.cli_output("ps", box.name)
    code, _, stderr = home.cli("exec", "-d", box.name, "--", "no-such-program")
    assert (code, b"not found" in stderr) == (125, True)
