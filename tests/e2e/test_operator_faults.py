"""The operator is killed at each step of a run. The code runs once at most, and the result is true."""

import time
from contextlib import ExitStack

import pytest

from dev import replicas
from tests.e2e import faults
from tests.e2e.faults import await_refused_write, operator_killed, phase_refused, send_signal, system
from tests.e2e.harness import eventually, manifest, shell

pytestmark = pytest.mark.disruptive

RELAY = """
import asyncio, os, signal
generation = 0
def stall():
    global generation
    generation += 1
async def pump(reader, writer, born):
    while (data := await reader.read(65536)) and born == generation:
        writer.write(data)
    if born != generation:
        await asyncio.sleep(3600)
    writer.close()
async def relay(reader, writer):
    upstream = await asyncio.open_connection(*(os.environ[f"KUBERNETES_SERVICE_{part}"] for part in ("HOST", "PORT")))
    await asyncio.gather(pump(reader, upstream[1], generation), pump(upstream[0], writer, generation))
async def main():
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, stall)
    await (await asyncio.start_server(relay, "127.0.0.1", 6443)).serve_forever()
asyncio.run(main())
"""


def assert_ran_once(space, witness, name, stdout="result\n"):
    status = space.ending(name)
    assert (status["reason"], status["exitCode"], status["stdout"]) == ("NonZeroExit", 3, stdout), status
    assert witness.starts() == ["start"]
    space.assert_no_pod_is_left()
    return status


def test_killed_before_the_pod(space, witness):
    space.create(manifest("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    space.wait("none", "jsonpath={.status.hard.pods}=0", kind="quota")
    name = space.submit(**witness.spec("echo result; exit 3"))
    space.wait(name, "jsonpath={.status.reason}=QuotaExceeded")
    with operator_killed():
        space.kubectl("delete", "quota", "none")
    assert_ran_once(space, witness, name)


def test_killed_before_running(space, witness, make_class):
    """The second run's class changes meanwhile, so its Pod is not the one to use any more."""
    edited = make_class()
    with ExitStack() as hold:
        hold.enter_context(phase_refused(space, "Running"))
        name = space.submit(**witness.spec("echo result; exit 3"))
        other = space.submit(command=["id", "-u"], className=edited)
        await_refused_write(name)
        await_refused_write(other)
        pod = space.status(name)["sandbox"]
        assert space.kubectl("logs", pod["podName"]) == ""
        with operator_killed():
            hold.close()
            space.patch("sandboxclass", edited, {"spec": {"user": {"uid": 2000}}})
    assert space.ending(other)["stdout"] == "2000\n"
    assert assert_ran_once(space, witness, name)["sandbox"]["podUID"] == pod["podUID"]


def test_killed_before_the_code_is_sent(space, witness):
    """A frozen bridge swallows the request, so the runner is as if it had never been sent."""
    with phase_refused(space, "Running"):
        name = space.submit(**witness.spec("echo result; exit 3"))
        await_refused_write(name)
        pod = space.status(name)["sandbox"]["podName"]
        send_signal(space, pod, "bridge", "SIGSTOP")
    space.running(name)
    with operator_killed():
        send_signal(space, pod, "bridge", "SIGKILL")
        assert space.kubectl("logs", pod) == ""
    assert_ran_once(space, witness, name)


def test_killed_in_mid_run(space, witness):
    name = space.submit(**witness.spec("echo going; until [ -e /tmp/go ]; do sleep 0.1; done; echo result; exit 3"))
    short = space.submit(**shell("echo going; sleep 600", timeoutSeconds=4))
    lost = space.submit(**shell("echo going; sleep 600", timeoutSeconds=600))
    doomed = space.submit(**shell("echo going; sleep 600", timeoutSeconds=600))
    pod = space.printed(name, "going")
    doomed_pod = space.printed(doomed, "going")
    lost_pod = space.printed(lost, "going")
    with operator_killed():
        space.kubectl("delete", "pod", lost_pod)
        space.kubectl("delete", "sbr", doomed)
        eventually(lambda: not space.get("pod", doomed_pod))
    space.kubectl("exec", pod, "--", "touch", "/tmp/go")
    status = space.ending(lost)
    assert (status["reason"], status["stdoutTruncated"], "stdoutBytes" in status) == ("SandboxLost", True, False)
    status = space.ending(short)
    assert (status["reason"], status["stdout"]) == ("TimedOut", "going\n")
    assert_ran_once(space, witness, name, "going\nresult\n")


def test_killed_before_the_ending_is_written(space, witness):
    """It stays away until after the run's deadline, and the result still outranks that."""
    with ExitStack() as hold:
        hold.enter_context(phase_refused(space, "Failed"))
        name = space.submit(**witness.spec("echo result; exit 3"), timeoutSeconds=1)
        await_refused_write(name)
        with operator_killed():
            hold.close()
            time.sleep(4)
    assert_ran_once(space, witness, name)


def test_a_stalled_watch_delays_a_run_by_less_than_a_minute(space):
    (operator,) = system.get("deployment", "sandboxrun-operator")["spec"]["template"]["spec"]["containers"]
    relay = {key: operator[key] for key in ("image", "securityContext")}
    # The API server's certificate has the name `kubernetes`.
    detour = [
        {"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes"},
        {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
    ]
    patch = {
        "hostAliases": [{"ip": "127.0.0.1", "hostnames": ["kubernetes"]}],
        "containers": [
            {"name": "operator", "env": detour},
            relay | {"name": "relay", "command": ["python", "-c", RELAY, "relay"]},
        ],
    }
    with faults.operator_patched(patch):
        assert space.output(code="print(1)") == "1\n"
        live = space.submit(**shell("echo going; sleep 4; echo done", timeoutSeconds=6))
        space.printed(live, "going")
        send_signal(system, replicas.leader(), "relay", "SIGUSR1")
        name = space.submit(code="print(2)")
        time.sleep(2)
        assert "phase" not in space.status(name), "the relay did not stall the watch"
        assert space.ending(name, seconds=60)["stdout"] == "2\n"
        # Its channel stalled too.
        assert space.ending(live)["stdout"] == "going\ndone\n"
