"""Explains how a run ended: its reason, the limits that it reached, and a message that says what to change."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from sandboxrun.api.run_status import NEVER_STARTED, Reason, RunStatus
from sandboxrun.common.display import display_hints
from sandboxrun.common.grading import CaseEnding, Verdict, judge_ending
from sandboxrun.common.limits import Limit, limits_reached
from sandboxrun.common.wording import (
    DENIAL_ADVICE,
    GENERAL_DENIAL_ADVICE,
    RAN_OUT_OF_MEMORY,
    STATE_LOST,
    ended_for_memory,
    signal_name,
)
from sandboxrun.core.run.runs import Run
from sandboxrun.core.verdicts import Failure, listed, plain, quoted
from sandboxrun.protocol.runner import Captured, RunnerResult

# What common programs print at each limit, in lower case. The runner only samples, so it can miss a brief peak.
LIMIT_ERRORS = {
    Limit.PROCESSES: (
        *(b"cannot fork", b"can't fork", b"fork: retry", b"fork: resource temporarily unavailable"),
        *(b"can't start new thread", b"os.fork()\nblockingioerror"),
    ),
    Limit.SCRATCH: (b"no space left on device",),
    Limit.FILE_SIZE: (b"file too large", b"file size limit exceeded"),
}


@dataclass(frozen=True)
class Explanation:
    reason: Reason
    headline: str
    limits_reached: list[Limit] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)


def explain(run: Run, cause: Failure | RunnerResult, stderr: Captured) -> Explanation:
    if isinstance(cause, Failure):
        return Explanation(cause.reason, cause.message, [Limit.MEMORY] if cause.reason == Reason.OUT_OF_MEMORY else [])
    if cause.setup_failed:
        verdict = judge_case(cause)
        return Explanation(Reason.SETUP_FAILED, plain(verdict.headline), verdict.limits_reached, verdict.hints)
    reason, headline = _headline(run, cause)
    if cause.out_of_memory:
        reason, headline = Reason.OUT_OF_MEMORY, RAN_OUT_OF_MEMORY
    elif cause.memory_kill and ended_for_memory(cause.outcome, cause.exit_code, in_session=bool(run.session_name)):
        reason = Reason.OUT_OF_MEMORY
    failed = reason != Reason.COMPLETED
    reached = limits_reached(
        failed=failed,
        signal=cause.signal,
        memory_kill=cause.memory_kill or cause.out_of_memory,
        processes_full=cause.processes_full,
        scratch_full=cause.scratch_full,
        disk_full=cause.disk_full,
    )
    suspected = [limit for limit in _suspected_limits(run, stderr) if limit not in reached] if failed else []
    hints = list(_limit_hints(run, cause, reached, suspected))
    if reason in (Reason.NON_ZERO_EXIT, Reason.COMMAND_NOT_FOUND):
        hints += list(_line_end_hints(run))[:1]
    if cause.state_lost:
        hints.append(STATE_LOST)
    return Explanation(reason, headline, reached, hints)


def judge_case(result: RunnerResult) -> Verdict:
    return judge_ending(CaseEnding(**{each.name: getattr(result, each.name) for each in fields(CaseEnding)}))


def without_claim_of_no_start(run: Run, cause: Failure | RunnerResult) -> Failure | RunnerResult:
    """After an operator restart, only the untrusted sandbox says that the code never ran. No retry may rest on that."""
    ending = explain(run, cause, Captured())
    if ending.reason not in NEVER_STARTED:
        return cause
    return Failure(Reason.SANDBOX_LOST, " ".join([ending.headline, *ending.hints]))


def _headline(run: Run, result: RunnerResult) -> tuple[Reason, str]:
    command = run.stored["spec"].get("command")
    program = f"The command {quoted(command[0])}" if command else "The language's command"
    timeout = run.status.limits.timeout_seconds if run.status.limits else None
    error = plain(result.error)
    match result.outcome:
        case "exited" if result.exit_code == 0:
            return Reason.COMPLETED, "The code exited with 0."
        case "exited":
            return Reason.NON_ZERO_EXIT, f"The code exited with {result.exit_code}."
        case "signaled":
            return Reason.SIGNALED, f"The code was ended by {signal_name(result.signal)}."
        case "timedOut":
            return (
                Reason.TIMED_OUT,
                f"The code was killed after {timeout} s. Raise spec.timeoutSeconds if it needs more.",
            )
        case "cancelled":
            return Reason.CANCELLED, "Cancelled while the code ran."
        case "notFound":
            return Reason.COMMAND_NOT_FOUND, f"{program} was not found: {error}. Check spec.command and spec.image."
        case "notExecutable":
            advice = "A script in spec.files needs executable: true, and a first line such as #!/bin/sh."
            return Reason.COMMAND_NOT_FOUND, f"{program} could not be run: {error}. {advice}"
        case "notStarted" if run.cancelled:
            return Reason.CANCELLED, "Cancelled before the code started."
        case "notStarted" if run.session_name:
            return Reason.START_FAILED, f"The session could not start the code: {error}."
        case "notStarted" if run.stored["spec"].get("privileges", "None") != "None":
            return Reason.START_FAILED, f"The sandbox could not be set up: {error}."
        case "notStarted":
            advice = "Check that spec.workingDir is writable, and that spec.resources.scratch holds the files."
            return Reason.START_FAILED, f"The sandbox could not be set up: {error}. {advice}"


def _suspected_limits(run: Run, stderr: Captured) -> list[Limit]:
    """The limits that the code's error output points to. The code can print anything, so these are only guesses."""
    printed = (stderr.head + stderr.tail).lower()
    suspected = [limit for limit, errors in LIMIT_ERRORS.items() if any(error in printed for error in errors)]
    # With a mount, the full disk may be the claim's.
    return [limit for limit in suspected if limit != Limit.SCRATCH or "mounts" not in run.stored["spec"]]


def _limit_hints(run: Run, result: RunnerResult, reached: list[Limit], suspected: list[Limit]) -> Iterator[str]:
    if not run.status.sandbox:
        return
    resources = run.status.sandbox.resources
    scratch = largest_file = f"its {resources.scratch} of scratch space (spec.resources.scratch)"
    disk = f"its {resources.disk} of disk (spec.resources.disk)"
    if resources.disk:
        scratch, largest_file = "a volume", disk
    elif run.session_name or "mounts" in run.stored["spec"]:
        largest_file += " or, with storage or a writable mount, the class's spec.resources.mountedFileSize"
    events = {
        Limit.PROCESSES: f"reached its limit of {resources.processes} processes and threads (spec.resources.processes)",
        Limit.SCRATCH: f"filled {scratch}",
        Limit.DISK: f"wrote more than {disk}",
        Limit.FILE_SIZE: f"tried to write a file larger than {largest_file}",
    }
    if Limit.MEMORY in reached:
        event = "A process was killed at" if result.memory_kill else "It asked for more than"
        yield (
            f"{event} the sandbox's memory limit of {resources.memory} (spec.resources.memory)."
            " Files in scratch count too."
        )
    yield from (f"It {events[limit]}." for limit in reached if limit in events)
    yield from (f"Going by its error output, it may have {events[limit]}." for limit in suspected)


def _line_end_hints(run: Run) -> Iterator[str]:
    """Points out Windows line ends and byte-order marks in scripts, since a shell's errors do not show them."""
    spec = run.stored["spec"]
    scripts = {"spec.code": spec.get("code", "")} if spec.get("language") in ("shell", "sh", "bash") else {}
    for index, file in enumerate(spec.get("files", [])):
        if file.get("executable") or file["path"].endswith(".sh"):
            scripts[f"spec.files[{index}]"] = file.get("content", "")
    for place, text in scripts.items():
        faults = [
            name
            for name, found in (
                ("Windows (CRLF) line ends", "\r\n" in text),
                ("a byte-order mark", text.startswith("\ufeff")),
            )
            if found
        ]
        if faults:
            yield f"{place} has {' and '.join(faults)}, which a shell misreads. Save it as UTF-8 with LF line ends."


def denial_hints(run: Run, status: RunStatus) -> Iterator[str]:
    """One hint for each reason, since each has another remedy."""
    hosts_by_advice: dict[str, list[str]] = {}
    for denied in status.denied_hosts or []:
        hosts_by_advice.setdefault(DENIAL_ADVICE.get(denied.reason, GENERAL_DENIAL_ADVICE), []).append(denied.host)
    owner = "the session's " if run.session_name else ""
    for advice, hosts in hosts_by_advice.items():
        yield f"The proxy refused {listed(hosts)}. {advice.format(owner=owner)}"


def output_file_hints(status: RunStatus) -> Iterator[str]:
    if status.outputs_truncated:
        yield "More files may match spec.outputs than are listed."
    if omitted := sum(bool(file.omitted) for file in status.outputs or []):
        yield f"{omitted} of the outputs did not fit or are not regular files, and were omitted."
    yield from display_hints(status.results_omitted or 0, sum(bool(file.omitted) for file in status.figures or []))


def describe_cuts(run: Run, status: RunStatus) -> str:
    """This is not among the hints, because each client has its own remedy for cut output."""
    cut = [
        name for name, was_cut in (("stdout", status.stdout_truncated), ("stderr", status.stderr_truncated)) if was_cut
    ]
    if not (cut and status.sandbox):
        return ""
    logs = f"kubectl -n {run.namespace} logs {status.sandbox.pod_name}"
    part = "The middle" if status.stdout_bytes is not None else "All"
    return f"{part} of {' and '.join(cut)} was cut. The Pod's log may have more: {logs}"
