"""What an ending says of limits and refused hosts, in a run's status and in the result of a session's own call."""

import pytest

from sandboxrun.api.network import DeniedHost
from sandboxrun.api.run_status import Reason
from sandboxrun.client.attach.messages import result_from_runner
from sandboxrun.client.calls.run_status import result_of
from sandboxrun.client.results import RunResult
from sandboxrun.core.run import statuses
from sandboxrun.core.verdicts import Failure
from sandboxrun.mcp.outcomes import find_limit, summary
from sandboxrun.protocol.runner import Captured, RunnerResult
from tests.unit.samples import at, new_run, result, started

FAILED, SUCCEEDED = {"outcome": "exited", "exitCode": 1}, {"outcome": "exited", "exitCode": 0}
LIMIT_ERRORS = [b"sh: Cannot fork", b"bash: fork: retry", b"can't start new thread", b"No space left on device"]
LIMIT_ERRORS += [b"OSError: File too large"]


def ended(cause, stderr=b"", denied=None):
    return statuses.ended(
        started(new_run()), cause, Captured(), Captured(stderr, b"", len(stderr)), at(1), None, denied
    )


def as_result(status):
    return result_of({"status": status.to_object()})


MEASURED = {
    "nothing": (FAILED, []),
    "processes": (FAILED | {"processesFull": True}, ["processes"]),
    "many processes that did no harm": (SUCCEEDED | {"processesFull": True}, []),
    "scratch, which the code survived": (SUCCEEDED | {"scratchFull": True}, ["scratch"]),
    "a child's memory": (SUCCEEDED | {"memoryKill": True}, ["memory"]),
    "a file's size": ({"outcome": "signaled", "exitCode": 153, "signal": 25}, ["fileSize"]),
    "an exit code that imitates that signal": (FAILED | {"exitCode": 153}, []),
    "two at once": (FAILED | {"processesFull": True, "scratchFull": True}, ["processes", "scratch"]),
}


@pytest.mark.parametrize(("sent", "reached"), MEASURED.values(), ids=MEASURED)
def test_a_run_and_a_sessions_call_report_the_same_measured_limits(sent, reached):
    of_run = as_result(ended(RunnerResult.model_validate(sent | {"runUID": "run-uid"})))
    for each in (of_run, result_from_runner(sent)):
        assert (each.limits_reached, len(each.hints)) == (reached, len(reached))
        assert ("resources." in each.message) == bool(reached)
        assert each.message == summary(each)


def test_the_kill_of_a_whole_sandbox_reached_the_memory_limit():
    assert ended(Failure(Reason.OUT_OF_MEMORY, "Killed.")).limits_reached == ["memory"]
    assert RunResult("OutOfMemory", "The session has ended.").limits_reached == ["memory"]


@pytest.mark.parametrize("printed", [*LIMIT_ERRORS, b"fork: a utensil"])
def test_what_successful_code_prints_reports_no_limit(printed):
    status = ended(result(), printed)
    assert (status.message, status.limits_reached, status.hints) == ("The code exited with 0.", None, None)


@pytest.mark.parametrize("printed", LIMIT_ERRORS)
def test_what_failed_code_prints_gives_only_a_guess(printed):
    status = ended(result(exit_code=1), printed)
    assert ("it may have" in status.message, status.limits_reached) == (True, None)
    assert find_limit(as_result(status), 45, {}) is None


def test_a_measured_limit_is_not_also_guessed():
    (hint,) = ended(result(exit_code=1, scratch_full=True), b"No space left on device").hints
    assert hint.startswith("It filled its 128Mi")


def test_a_model_is_told_the_limit_from_the_field_and_nothing_of_kubectl():
    cut = Captured(b"a", b"z", 100_000)
    cause = result(exit_code=1, processes_full=True)
    told = as_result(statuses.ended(started(new_run()), cause, cut, Captured(), at(1)))
    assert ("kubectl" in told.message, "kubectl" in summary(told)) == (True, False)
    assert find_limit(told, 45, {"processes": 64}).model_dump() == {"name": "processes", "value": "64"}
    assert find_limit(RunResult("CommandNotFound", "No command (resources.scratch)."), 45, {}) is None


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [
        ("NotListed", "spec.network.allow."),
        ("NotAllowedByClass", "spec.network.allowedHosts"),
        ("PrivateAddress", "spec.network.allowedCIDRs"),
        ("HostMismatch", "Host header"),
        ("InvalidHost", "plain name"),
        (None, "class's spec.network."),
    ],
)
def test_each_refused_host_gets_the_remedy_for_its_reason(reason, remedy):
    denied = [DeniedHost(host="a.test:443", count=1, reason=reason)]
    message = ended(result(), denied=denied).message
    assert "The proxy refused a.test:443." in message
    assert (remedy in message, "spec.network.allow." in message) == (True, reason == "NotListed")
