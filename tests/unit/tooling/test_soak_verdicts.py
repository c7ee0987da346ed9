"""The soak's judge must be able to convict."""

import pytest

from soak.workload import Task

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
