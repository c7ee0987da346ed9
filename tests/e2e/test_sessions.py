"""Sessions through their objects alone, as kubectl users have them."""

import pytest

from sandboxrun import NotStartedError
from tests.e2e.harness import (
    PROCESSES,
    UNWATCHED_HOG,
    KubectlError,
    Namespace,
    eventually,
    manifest,
    never_started,
    offered,
    shell,
)


class InSession(Namespace):
    def submit(self, name=None, **spec):
        return super().submit(name, **{"sessionName": "shared"} | spec)


@pytest.fixture(scope="module")
def box():
    with InSession.temporary() as space:
        space.session("shared", language="dev")
        yield space


def test_runs_go_in_order_and_share_files_and_variables(box):
    codes = ["import time; seen = []; time.sleep(1.5)", *(f"seen.append({number})" for number in range(12))]
    codes.append("open('seen', 'w').write(str(seen))")
    statuses = box.endings(box.submit_many([{"sessionName": "shared", "code": code} for code in codes]))
    assert {status["reason"] for status in statuses} == {"Completed"}
    assert box.output(**shell("cat seen")) == str(list(range(12)))
    assert len({status["sandbox"]["podUID"] for status in statuses}) == 1


def test_a_run_returns_only_the_outputs_that_it_changed(box):
    spec = {"workingDir": "/workspace/outputs", "outputs": ["*"]}
    first = box.run(**shell("echo 1 > a; echo 1 > b", files=[{"path": "main.sh", "content": "mine"}], **spec))
    second = box.run(code="open('b', 'w').write('2\\n'); print(open('main.sh').read())", **spec)
    assert [file["path"] for file in first["outputs"]] == ["a", "b"]
    assert (second["outputs"], second["stdout"]) == ([{"path": "b", "bytes": 2, "content": "2\n"}], "mine\n")


def test_a_timeout_ends_the_runs_processes_and_no_others(box):
    assert box.output(**shell("tail -f /dev/null & echo up")) == "up\n"
    assert box.run(**shell("setsid sleep 99 & sleep 99", timeoutSeconds=1))["reason"] == "TimedOut"
    left = box.output(**shell(PROCESSES))
    assert "(sleep)" not in left
    assert "(tail) S" in left


def test_no_zombies(box):
    box.output(**shell("for i in $(seq 200); do (true &); done"))
    assert " Z" not in box.output(**shell(PROCESSES))


def test_a_timeout_or_cancel_keeps_the_variables_where_it_can(box):
    code = "import os; kept = 1; print('begun'); os.system('setsid sleep 99 & sleep 99'); kept = 2"
    status = box.run(code=code, timeoutSeconds=1)
    assert (status["reason"], status["stateLost"], status["stdout"]) == ("TimedOut", False, "begun\n")
    name = box.submit(code="while True: pass")
    box.running(name)
    box.patch("sandboxrun", name, {"spec": {"cancel": True}})
    assert box.ending(name)["reason"] == "Cancelled"
    assert box.output(code="print(kept)") == "1\n"
    assert "(sleep)" not in box.output(**shell(PROCESSES))
    stubborn = "while True:\n  try:\n    __import__('time').sleep(99)\n  except BaseException: pass"
    status = box.run(code=stubborn, timeoutSeconds=1)
    assert (status["reason"], status["stateLost"]) == ("TimedOut", True)


def test_the_caller_is_told_that_the_state_was_lost(box):
    box.output(code="x = 1")
    exit_run, next_run, third = (box.run(code=code) for code in ("import os; os._exit(1)", "print(x)", "1"))
    assert [status["stateLost"] for status in (exit_run, next_run, third)] == [True, True, False]
    assert (exit_run["exitCode"], next_run["exitCode"]) == (1, 1)
    assert "NameError" in next_run["stderr"]
    assert "variables of earlier runs are gone" in next_run["message"]


def test_git_does_not_complain(box):
    status = box.run(**shell("git init -q -b main . && git status"))
    assert (status["exitCode"], status["stderr"]) == (0, "")


def test_deleting_a_run_ends_its_code(box):
    name = box.submit(command=["sleep", "99"])
    box.running(name)
    box.kubectl("delete", "sandboxrun", name)
    session = box.client().get_session("shared")
    eventually(lambda: "(sleep)" not in session.exec(PROCESSES).stdout, seconds=10)


def test_a_runs_variables_last_as_long_as_it_does(box):
    box.create(manifest("v1", "ConfigMap", "settings", offered(), data={"a": "$$ b"}))
    env = [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}]
    code = "import os, sys; print(os.environ.get('A'), sys.argv[1:], repr(sys.stdin.read()))"
    assert box.output(code=code, env=env, args=["x"], stdin="in") == "$$ b ['x'] 'in'\n"
    assert box.output(code=code) == "None [] ''\n"


@pytest.mark.parametrize(
    ("kind", "spec", "words"),
    [
        ("SandboxRun", {"code": "1", "sessionName": "a", "image": "b"}, "spec.image: Invalid value"),
        ("SandboxRun", {"code": "1", "standalone": True}, "needs sessionName"),
        ("SandboxSession", {"suspend": True}, "needs spec.storage"),
    ],
)
def test_what_cannot_work_is_refused_at_once(common, kind, spec, words):
    with pytest.raises(KubectlError, match=words):
        common.create(manifest("sandboxrun.dev/v1alpha1", kind, "bad", spec=spec))


def test_a_missing_or_refused_session(common):
    never_started(common.run(code="1", sessionName="absent"), "Rejected", 'no SandboxSession "absent"')
    name = common.session(wait=False, lifetimeSeconds=999_999)
    assert common.session_in(name, "Ended")["reason"] == "Rejected"
    never_started(common.run(code="1", sessionName=name), "Rejected", "spec.lifetimeSeconds")


def test_a_session_takes_a_warm_pod_with_its_preloads(space):
    (spare,) = space.full(space.pool(preload=["numpy"]))
    name = space.session()
    assert space.session_in(name, "Ready")["sandbox"]["podName"] == spare
    space.kubectl("delete", "sandboxpools", "--all")
    assert space.output(sessionName=name, code="import sys; print('numpy' in sys.modules)") == "True\n"
    space.kubectl("delete", "sandboxsession", name)
    space.assert_no_pod_is_left()


def test_attached_work_is_not_idleness(space):
    idle = space.session(idleTimeoutSeconds=10)
    assert space.client().get_session(idle).exec("sleep 12").ok
    assert space.get("sandboxsession", idle)["status"]["phase"] == "Ready"
    assert space.session_in(idle, "Ended")["reason"] == "IdleTimeout"


@pytest.mark.parametrize(
    ("code", "reason", "words"),
    [(UNWATCHED_HOG, "OutOfMemory", "256Mi"), ("import os; os.kill(1, 9); time.sleep(9)", "SandboxLost", "stopped")],
)
def test_when_the_pod_dies_the_session_and_its_runs_say_why(space, code, reason, words):
    name = space.session(resources={"memory": "256Mi"})
    codes = (f"import time; print('begun'); time.sleep(2); {code}", "print(1)")
    dying, waiting = map(space.ending, space.submit_many([{"sessionName": name, "code": each} for each in codes]))
    session = space.session_in(name, "Ended")
    assert (dying["reason"], dying["stdout"], session["reason"]) == (reason, "begun\n", reason)
    never_started(waiting, "SandboxLost", words)


def test_a_session_with_storage_suspends_and_resumes_with_its_files(space):
    name = space.session(storage={"size": "100Mi"})
    space.output(sessionName=name, code="import os; x = 1; os.system('echo work > a; echo home > ~/b; echo > /tmp/c')")
    assert space.cli_output("session", "suspend", name) == b""
    assert not space.sandboxes()
    waiting = space.submit(sessionName=name, code="import os; os.system('cat a ~/b; ls /tmp/c'); x")
    assert "resumed" in space.wait(waiting, "jsonpath={.status.reason}=Queued")["message"]
    assert b"session resume" in space.cli("exec", name, "--", "true")[2]
    space.cli_output("session", "resume", name)
    status = space.ending(waiting)
    assert (status["stdout"], status["stateLost"], status["exitCode"]) == ("work\nhome\n", True, 1)
    space.kubectl("delete", "sandboxsession", name)
    eventually(lambda: not space.list("pvc"))


def test_a_resume_that_has_failed_is_tried_anew_by_the_next(space, witness, claim):
    with space.client().session(storage="100Mi", mounts=witness.mounts) as box:
        box.write("a", "kept")
        box.suspend()
        space.kubectl("label", "pvc", claim, "sandboxrun.dev/use-")
        for _ in range(2):
            with pytest.raises(NotStartedError, match=f"{claim} sandboxrun.dev/use=write$"):
                box.resume()
        space.kubectl("label", "pvc", claim, "sandboxrun.dev/use=write")
        box.resume()
        assert box.read("a") == b"kept"
