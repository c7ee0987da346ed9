"""Root and an engine: only by the admin's word, and only once proven."""

import json
from pathlib import Path

import pytest

from sandboxrun.api.sandbox_class import SkippedProofs
from sandboxrun.core.sandbox.sandboxes import obstacle
from sandboxrun.core.verdicts import Failure, RefusedError, Waiting
from sandboxrun.doctor.trials import judge_machine
from tests.unit.samples import at, changed, heard, new_run, plan_for, proven_sandbox, sandbox_class, state

ALLOWED = {"allowedPrivileges": ["Root", "Engine"]}
ENGINE = plan_for(new_run(privileges="Engine"), **ALLOWED)
READY = heard(proven_sandbox(ENGINE), state=state(detached=True))


def judge(sandbox):
    return obstacle(sandbox, ENGINE.template, SkippedProofs(), at(60))


def test_any_change_to_the_pod_shows_in_review():
    pod = proven_sandbox(ENGINE).pod
    del pod["status"], pod["metadata"]["creationTimestamp"]
    assert pod == json.loads((Path(__file__).parent / "golden/engine-pod.json").read_text())


def test_each_needs_its_own_entry_in_the_class_and_the_kernel_proof():
    with pytest.raises(RefusedError) as refusal:
        plan_for(new_run(privileges="Engine"), allowedPrivileges=["Root"])
    assert "allowedPrivileges={Root,Engine}" in refusal.value.failure.message
    with pytest.raises(RefusedError) as refusal:
        sandbox_class(unsafeSkipProofs={"kernel": True}, **ALLOWED)
    assert "needs the kernel proof" in refusal.value.failure.message


def test_a_class_without_privileges_is_not_broken_by_the_default_disk():
    assert plan_for(new_run(), resources={"max": {"disk": "16Mi"}}).plan.shape.allowance.disk is None


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"detached": True}, type(None)),
        ({"detached": True, "boot_id": "host"}, Failure),
        ({"detached": False}, Failure),
        ({"detached": True, "setting_up": True}, Waiting),
        ({"detached": True, "setup_error": "no engine"}, Failure),
    ],
)
def test_code_starts_only_in_a_proven_sandbox_whose_engine_is_up(fields, verdict):
    assert isinstance(judge(heard(READY, state=state(**fields))), verdict)


@pytest.mark.parametrize(
    "change",
    [
        lambda container: container["securityContext"]["capabilities"]["add"].append("NET_ADMIN"),
        lambda container: container["securityContext"].update(privileged=True),
        lambda container: container["volumeMounts"][-1].pop("readOnly"),
        lambda container: container["resources"]["limits"].pop("ephemeral-storage"),
    ],
)
def test_tampering_is_noticed(change):
    assert "admission controller" in judge(changed(READY, lambda pod: change(pod["spec"]["containers"][0]))).message


SOUND = {"bootID": "guest", "runnerIsIntact": True, "calls": {"unshare": "EPERM"}, "dials": {"control": "ENETUNREACH"}}
SOUND |= {"interfaces": ["lo", "docker0"], "engineAnswers": True}


@pytest.mark.parametrize(
    "fault",
    [
        *({"bootID": "host"}, {"runnerIsIntact": False}, {"calls": {"unshare": "ok"}}, {"dials": {"control": "ok"}}),
        *({"interfaces": ["eth0"]}, {"engineAnswers": False}, {"limitsReached": []}, {}),
    ],
)
def test_the_doctor_fails_each_fault_of_a_machine(fault):
    status = {"stdout": json.dumps(SOUND | fault), "limitsReached": ["disk"]} | fault
    assert judge_machine("Engine", status, {"host"}).status == ("failed" if fault else "passed")
