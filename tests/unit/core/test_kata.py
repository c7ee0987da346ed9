"""What a plain kernel in a guest needs, and gVisor does not: volumes without subPath, and kills of one process."""

import pytest
import yaml

from dev.paths import ROOT
from sandboxrun.client.attach.messages import result_from_runner
from sandboxrun.core.run import statuses
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.pod_builder import build_template
from sandboxrun.core.sandbox.sandboxes import find_loss
from sandboxrun.core.session.plans import plan_session
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.spec.classes import usable_class
from sandboxrun.core.spec.references import Referenced
from sandboxrun.core.spec.shapes import resolve_shape
from sandboxrun.protocol.runner import Captured, RunnerResult
from tests.unit.samples import (
    INSTALLATION,
    at,
    changed,
    edited,
    in_state,
    new_run,
    plan_for,
    proven_sandbox,
    result,
    sandbox_class,
    started,
)

MEMORY = {"emptyDir": {"medium": "Memory", "sizeLimit": str(128 * 2**20)}}
SANDBOX = proven_sandbox(plan_for(new_run()))


def folders(pod_spec):
    """Each writable folder's volume and subPath, and the folders whose free space the runner watches."""
    (container,) = pod_spec["containers"]
    volumes = {volume["name"]: {key: volume[key] for key in volume.keys() - {"name"}} for volume in pod_spec["volumes"]}
    assert volumes.keys() == {mount["name"] for mount in container["volumeMounts"]}
    mounts = [mount for mount in container["volumeMounts"] if not mount.get("readOnly")]
    assert len({(mount["name"], mount.get("subPath")) for mount in mounts}) == len(mounts)
    watched = {word.removeprefix("--scratch=") for word in container["command"] if word.startswith("--scratch=")}
    return {mount["mountPath"]: (volumes[mount["name"]], mount.get("subPath")) for mount in mounts}, watched


@pytest.mark.parametrize("path", sorted(ROOT.glob("runtimeclasses/classes/*kata*")), ids=lambda path: path.name)
def test_a_shipped_kata_class_gives_each_folder_a_whole_memory_volume(path):
    shape = resolve_shape(new_run().spec, None, usable_class(yaml.safe_load(path.read_text())))
    mounts, watched = folders(build_template(shape, INSTALLATION).spec)
    assert mounts == dict.fromkeys(("/workspace", "/tmp", "/home/sandbox"), (MEMORY, None))
    assert watched == mounts.keys()


def test_separate_scratch_keeps_the_layout_of_a_sessions_claim():
    session = Session({"metadata": new_run().metadata, "spec": {"storage": {"size": "1Gi"}}})
    plan = plan_session(session, sandbox_class(separateScratch=True), Referenced("team", "system", {}), INSTALLATION)
    claim = {"persistentVolumeClaim": {"claimName": session.claim_name}}
    wanted = {"/workspace": (claim, "workspace"), "/home/sandbox": (claim, "home"), "/tmp": (MEMORY, None)}
    assert folders(plan.demand.template.spec) == (wanted, {"/tmp"})


KILLS = {
    "the code itself": ({"outcome": "signaled", "exitCode": 137, "signal": 9}, "OutOfMemory", "OutOfMemory"),
    "a shell's last command": ({"outcome": "exited", "exitCode": 137}, "OutOfMemory", "OutOfMemory"),
    "a child, or in a session a bystander": ({"outcome": "exited", "exitCode": 2}, "OutOfMemory", "NonZeroExit"),
    "one that the code could spare": ({"outcome": "exited", "exitCode": 0}, "Completed", "Completed"),
    "one that the code waited for": ({"outcome": "timedOut", "exitCode": 137, "signal": 9}, "TimedOut", "TimedOut"),
    "one before a cancel": ({"outcome": "cancelled", "exitCode": 137, "signal": 9}, "Cancelled", "Cancelled"),
}


@pytest.mark.parametrize(("ending", "alone", "in_session"), KILLS.values(), ids=KILLS)
def test_a_process_that_was_killed_for_memory(ending, alone, in_session):
    def endings(sent):
        cause, run = RunnerResult.model_validate(sent | {"runUID": "run-uid"}), started(new_run())
        runs = (run, edited(run, sessionName="a"))
        return [
            *(statuses.ended(each, cause, Captured(), Captured(), at(1)) for each in runs),
            result_from_runner(sent),
        ]

    told = endings(ending | {"memoryKill": True})
    assert [each.reason for each in told] == [alone, in_session, in_session]
    assert all("resources.memory" in each.message and each.exit_code == ending["exitCode"] for each in told)
    assert all("512Mi" in each.message for each in told[:2])
    assert not any(each.reason == "OutOfMemory" or "memory" in each.message for each in endings(ending))


@pytest.mark.parametrize(
    ("reason", "exit_code", "likely"),
    [
        ("Error", 128, True),
        ("Error", 137, True),
        ("Error", 2, False),
        ("StartError", 128, False),
        ("ContainerStatusUnknown", 137, False),
    ],
)
def test_a_kill_that_the_runtime_did_not_explain_names_memory_as_likely(reason, exit_code, likely):
    stopped = in_state(SANDBOX, terminated={"reason": reason, "exitCode": exit_code})
    failures = [find_loss(stopped, None), pod_status.start_failure(stopped.pod, "")]
    assert [each.reason for each in failures] == ["SandboxLost", "StartFailed"]
    assert ["spec.resources.memory" in each.message for each in failures] == [likely, likely]


def test_an_eviction_is_not_blamed_on_a_kill_that_the_sandbox_outlived():
    stopped = in_state(SANDBOX, terminated={"reason": "OOMKilled", "exitCode": 143})
    loss = find_loss(changed(stopped, lambda pod: pod["status"].update(reason="Evicted")), None)
    assert (loss.reason, "Evicted" in loss.message) == ("SandboxLost", True)


def test_too_large_a_file_names_scratch_which_is_all_that_it_bounds_in_a_guest():
    cause = result("signaled", exit_code=153, signal=25)
    assert "128Mi" in statuses.ended(started(new_run()), cause, Captured(), Captured(), at(1)).message


@pytest.mark.parametrize("fields", [{}, {"casesShareProc": True}])
def test_cases_share_proc_only_by_the_admins_word(fields):
    shape = resolve_shape(new_run().spec, None, sandbox_class(**fields))
    (container,) = build_template(shape, INSTALLATION).spec["containers"]
    assert ("--cases-share-proc" in container["command"]) == bool(fields)
