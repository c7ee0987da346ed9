"""The reason for an ending, and a message that says what to change."""

import signal
from collections.abc import Iterator

from sandboxrun.api.run_status import NEVER_STARTED, Reason, RunStatus
from sandboxrun.common.wording import STATE_LOST, ended_for_memory, signal_name
from sandboxrun.core.run.runs import Run
from sandboxrun.core.verdicts import Failure, listed, plain, quoted
from sandboxrun.protocol.runner import Captured, RunnerResult

# The runner samples, and can miss a limit that was met only for a moment. The code's own words fill in.
OUT_OF_PROCESSES = (b"cannot fork", b"can't fork", b"fork: ", b"can't start new thread", b"os.fork()\nblockingioerror")
OUT_OF_SPACE = b"no space left on device"
# EFBIG, and a shell's words for SIGXFSZ.
FILE_TOO_LARGE = (b"file too large", b"file size limit exceeded")


def explain(run: Run, cause: Failure | RunnerResult, stderr: Captured) -> tuple[Reason, str]:
    if isinstance(cause, Failure):
        return cause.reason, cause.message
    reason, message = _headline(run, cause)
    if cause.memory_kill and ended_for_memory(cause.outcome, cause.exit_code, in_session=bool(run.session_name)):
        reason = Reason.OUT_OF_MEMORY
    hints = list(_limit_hints(run, cause, stderr, failed=reason != Reason.COMPLETED))
    if reason in (Reason.NON_ZERO_EXIT, Reason.COMMAND_NOT_FOUND):
        hints += list(_line_end_hints(run))[:1]
    if cause.state_lost:
        hints.append(STATE_LOST)
    return reason, " ".join([message, *hints])


def without_claim_of_no_start(run: Run, cause: Failure | RunnerResult) -> Failure | RunnerResult:
    """After a restart, only the sandbox's word says that the code never ran, and a retry must not rest on that."""
    reason, message = explain(run, cause, Captured())
    return Failure(Reason.SANDBOX_LOST, message) if reason in NEVER_STARTED else cause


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
        case "notStarted":
            advice = "Check that spec.workingDir is writable, and that spec.resources.scratch holds the files."
            return Reason.START_FAILED, f"The sandbox could not be set up: {error}. {advice}"


def _limit_hints(run: Run, result: RunnerResult, stderr: Captured, *, failed: bool) -> Iterator[str]:
    if not run.status.sandbox:
        return
    limits, words = run.status.sandbox.resources, (stderr.head + stderr.tail).lower()
    if result.memory_kill:
        yield (
            f"A process was killed at the sandbox's memory limit of {limits.memory} (spec.resources.memory)."
            " Files in scratch count too."
        )
    if (failed and result.processes_full) or any(text in words for text in OUT_OF_PROCESSES):
        yield f"It reached its limit of {limits.processes} processes and threads (spec.resources.processes)."
    # With a mount, the full disk may be the claim's.
    if result.scratch_full or (OUT_OF_SPACE in words and "mounts" not in run.stored["spec"]):
        yield f"It filled its {limits.scratch} of scratch space (spec.resources.scratch)."
    if result.signal == signal.SIGXFSZ or (failed and any(text in words for text in FILE_TOO_LARGE)):
        bound = f"its {limits.scratch} of scratch space (spec.resources.scratch)"
        if run.session_name or "mounts" in run.stored["spec"]:
            bound += " or, with storage or a writable mount, the class's spec.resources.mountedFileSize"
        yield f"It wrote a file larger than {bound}."


def _line_end_hints(run: Run) -> Iterator[str]:
    """A shell takes a carriage return or byte-order mark for part of a word, and its errors hide that."""
    spec = run.stored["spec"]
    scripts = {"spec.code": spec.get("code", "")} if spec.get("language") in ("shell", "sh", "bash") else {}
    for index, file in enumerate(spec.get("files", [])):
        if file.get("executable") or file["path"].endswith(".sh"):
            scripts[f"spec.files[{index}]"] = file.get("content", "")
    for field, text in scripts.items():
        faults = [
            name
            for name, found in (
                ("Windows (CRLF) line ends", "\r\n" in text),
                ("a byte-order mark", text.startswith("\ufeff")),
            )
            if found
        ]
        if faults:
            yield f"{field} has {' and '.join(faults)}, which a shell misreads. Save it as UTF-8 with LF line ends."


def note_denials(run: Run, status: RunStatus) -> list[str]:
    if not status.denied_hosts:
        return []
    hosts, owner = listed(each.host for each in status.denied_hosts), "the session's " if run.session_name else ""
    return [f"The proxy refused {hosts}. See {owner}spec.network.allow, and the class's spec.network."]


def note_cuts(run: Run, status: RunStatus) -> list[str]:
    notes = []
    cut = [
        name for name, was_cut in (("stdout", status.stdout_truncated), ("stderr", status.stderr_truncated)) if was_cut
    ]
    if cut and status.sandbox:
        logs = f"kubectl -n {run.namespace} logs {status.sandbox.pod_name}"
        part = "The middle" if status.stdout_bytes is not None else "All"
        notes.append(f"{part} of {' and '.join(cut)} was cut. The Pod's log may have more: {logs}")
    if omitted := sum(bool(file.omitted) for file in status.outputs or []):
        notes.insert(0, f"{omitted} of the outputs did not fit or are not regular files, and were omitted.")
    if status.outputs_truncated:
        notes.insert(0, "More files may match spec.outputs than are listed.")
    return notes
