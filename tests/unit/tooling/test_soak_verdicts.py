"""The soak's judge must be able to convict."""

import pytest

from soak.trial import Outcome
from soak.workload import UNPROVOKED, Task

TASK = Task("run-1", "cold", "fail", "kept", 3)
RIGHT = {
    "reason": "NonZeroExit",
    "message": "",
    "exitCode": 3,
    "stdout": "run-1\n",
    "stderrBytes": 0,
    "startTime": "",
    "completionTime": "",
}
UNSTARTED = {"reason": "StartFailed", "message": "", "stdout": "", "completionTime": ""}
CRASHED = "Container sandbox did not start (Error, exit code 2)."
INTERRUPTED = "Container sandbox did not start (StartError, exit code 128). failed to get task pid: context canceled"


@pytest.mark.parametrize(
    ("status", "starts", "verdict"),
    [
        (RIGHT, 1, "right result"),
        (RIGHT, 2, "double start"),
        (None, 2, "double start"),
        (RIGHT, 0, "wrong result"),
        (RIGHT | {"stdout": "run-2\n"}, 1, "wrong result"),
        (RIGHT | {"exitCode": 1}, 1, "wrong result"),
        (RIGHT | {"reason": "Cancelled"}, 1, "wrong result"),
        (UNSTARTED, 1, "wrong result"),
        (UNSTARTED, 0, "failed without a fault of its own"),
        (UNSTARTED | {"message": CRASHED}, 0, "failed without a fault of its own"),
        (UNSTARTED | {"message": INTERRUPTED}, 0, "never started, as its kubelet was killed"),
        ({"phase": "Running"}, 1, "no ending"),
    ],
)
def test_verdicts(status, starts, verdict):
    assert TASK.judge(status, starts, False) == verdict


CASES = Task("run-1", "cases", "fail", "kept", 1)
CASE_ENDINGS = [{"reason": "Completed", "stdout": "run-1/0"}, {"reason": "WrongOutput", "stdout": "run-1/1"}]


@pytest.mark.parametrize(
    ("cases", "verdict"),
    [
        (CASE_ENDINGS, "right result"),
        (CASE_ENDINGS[:1], "wrong result"),
        ([CASE_ENDINGS[0] | {"stdout": "run-2/0"}, CASE_ENDINGS[1]], "wrong result"),
        ([CASE_ENDINGS[0], CASE_ENDINGS[1] | {"reason": "Completed"}], "wrong result"),
    ],
)
def test_verdicts_on_cases(cases, verdict):
    assert CASES.judge(RIGHT | {"reason": "WrongOutput", "stdout": "", "cases": cases}, 0, False) == verdict


@pytest.mark.parametrize(
    ("marks", "was_struck", "verdict"),
    [
        ("run-1\n" * 4, False, "right result"),
        ("run-1\n" * 3 + "\n", True, "wrong result"),
        ("run-1\n\n" * 2, False, "wrong result"),
        ("run-1\n\n" * 2, True, "lost with a Pod that was deleted"),
        ("\n" * 4, True, "wrong result"),
    ],
)
def test_verdicts_on_snapshots(marks, was_struck, verdict):
    task = Task("run-1", "snapshot", "succeed", "kept", 1)
    assert task.judge(RIGHT | {"stdout": marks, "failures": []}, 0, was_struck) == verdict


@pytest.mark.parametrize(
    ("status", "verdict"),
    [
        (UNSTARTED | {"message": INTERRUPTED}, "never started, as its kubelet was killed"),
        (UNSTARTED | {"message": CRASHED}, UNPROVOKED),
        (UNSTARTED | {"startTime": ""}, "wrong result"),
    ],
)
def test_verdicts_on_a_snapshots_session_that_has_ended(status, verdict):
    assert Task("run-1", "snapshot", "succeed", "kept", 1).judge(status, 0, False) == verdict


def test_a_snapshot_that_needed_a_second_try_counts_as_a_failure():
    status = RIGHT | {"stdout": "run-1\n" * 4, "failures": ["No snapshot was saved."]}
    assert Task("run-1", "snapshot", "succeed", "kept", 1).judge(status, 0, False) == UNPROVOKED


@pytest.mark.parametrize(
    ("sizes", "problems"),
    [([90, 96], 0), ([90, 101], 1), ([90] + [97] * 99, 0), ([90 + step / 20 for step in range(100)], 1)],
)
def test_memory_must_be_bounded_and_level_off(sizes, problems):
    assert len(Outcome(mebibytes={"leader": sizes}).problems()) == problems
