"""The doctor's verdicts on sandboxes that the suite's cluster cannot be made to give."""

import json

import pytest

from sandboxrun.doctor.trials import PROCESSES, UNLISTED, judge_confinement, judge_machine, judge_network, judge_proxy

SOUND = {"rootIsWritable": False, "capabilities": [], "uid": 65532, "calls": {"ptrace": "EPERM"}, "forks": 5}


@pytest.mark.parametrize(
    ("facts", "reason", "failed"),
    [
        ({}, "OutOfMemory", []),
        ({"rootIsWritable": True}, "OutOfMemory", ["read-only root"]),
        ({"capabilities": ["CapBnd"]}, "OutOfMemory", ["capabilities"]),
        ({"uid": 0}, "OutOfMemory", ["capabilities"]),
        ({"calls": {"ptrace": "EPERM", "socket": "ok"}}, "OutOfMemory", ["seccomp"]),
        ({"forks": PROCESSES}, "OutOfMemory", ["process limit"]),
        ({"scratchFileSystem": "tmpfs"}, "OutOfMemory", []),
        ({"scratchFileSystem": "virtiofs"}, "OutOfMemory", ["scratch"]),
        ({}, "Completed", ["memory kill"]),
        ({}, "SandboxLost", ["memory kill"]),
    ],
)
def test_each_lapse_fails_its_own_check_with_a_remedy(facts, reason, failed):
    findings = judge_confinement(SOUND | facts, {"reason": reason, "startTime": ""})
    assert [each.check for each in findings if each.status == "failed" and each.remedy] == failed


def test_a_run_that_outlasts_the_doctor_is_blamed_on_the_timeout():
    running = {"phase": "Running", "reason": "Started"}
    (memory,) = (each for each in judge_confinement(SOUND, running) if each.status == "failed")
    for finding in (memory, judge_network(running), judge_proxy(running), judge_machine("Root", running, set())):
        assert (finding.status, "--timeout" in finding.remedy) == ("failed", True)


@pytest.mark.parametrize(("answers", "status"), [(True, "passed"), (False, "failed")])
def test_the_proxys_check_needs_the_resolver(answers, status):
    facts = {"fetches": {f"https://{UNLISTED}/": "403"}, "dials": {}, "resolverAnswers": answers}
    ending = {"reason": "Completed", "stdout": json.dumps(facts), "deniedHosts": [{"host": f"{UNLISTED}:443"}]}
    assert judge_proxy(ending).status == status


@pytest.mark.parametrize("status", [{"phase": "Pending"}, {"phase": "Failed", "reason": "IsolationUnverified"}])
def test_a_run_that_never_started_is_not_blamed_on_cgroups(status):
    (memory,) = (each for each in judge_confinement(SOUND, status | {"message": "Why."}) if each.status == "failed")
    assert memory.remedy.endswith("Why.")
