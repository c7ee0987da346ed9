"""The soak's judge must be able to convict."""

from collections import Counter

import pytest

from soak.faults import KUBELET_RESTART
from soak.trial import Outcome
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
        ({"phase": "Running"}, 1, "no ending"),
    ],
)
def test_verdicts(status, starts, verdict):
    assert TASK.judge(status, starts, False) == verdict


@pytest.mark.parametrize(("restarts", "problems"), [(9, []), (2, ["10 times, its container did not start"])])
def test_only_so_many_failed_starts_are_put_down_to_a_killed_kubelet(restarts, problems):
    verdict = TASK.judge(UNSTARTED | {"message": "Container x did not start (Error, exit code 2)."}, 0, False)
    outcome = Outcome(Counter({verdict: 10}), Counter({KUBELET_RESTART: restarts}), mebibytes=[90])
    assert outcome.problems() == problems
