"""The JSON payloads to and from a runner. The code in the sandbox can forge all that the runner sends."""

import base64
import binascii
import json
import re
from dataclasses import replace
from typing import TypeVar

from sandboxrun.client.display import content_of
from sandboxrun.client.errors import NotFoundError, NotStartedError, TransferError, protocol_error
from sandboxrun.client.kube.bodies import require_text
from sandboxrun.client.results import RunResult
from sandboxrun.common.constants import Object
from sandboxrun.common.display import PNG, display_hints
from sandboxrun.common.grading import CaseEnding, judge_ending
from sandboxrun.common.limits import Limit, limits_reached
from sandboxrun.common.wording import RAN_OUT_OF_MEMORY, STATE_LOST, ended_for_memory, printable, signal_name
from sandboxrun.protocol.frames import Frame, Kind

Value = TypeVar("Value")
OUTCOMES = {
    "exited": ("NonZeroExit", "The code exited with {exit_code}."),
    "signaled": ("Signaled", "The code was ended by {signal}."),
    "timedOut": ("TimedOut", "The code was ended at its timeout. Raise timeout_seconds if it needs more."),
    "cancelled": ("Cancelled", "Cancelled while the code ran."),
    "notFound": ("CommandNotFound", "The command was not found: {error}."),
    "notExecutable": ("CommandNotFound", "The command could not be run: {error}."),
}
LIMIT_HINTS = {
    Limit.MEMORY: "A process was killed at the limit of memory (resources.memory).",
    Limit.PROCESSES: "It reached the limit of processes and threads (resources.processes).",
    Limit.SCRATCH: "It filled the scratch space (resources.scratch).",
    Limit.DISK: "It wrote more than the disk holds (resources.disk).",
    Limit.FILE_SIZE: "It tried to write too large a file (resources.scratch or disk, or the class's mountedFileSize).",
}
# Linux's numbers, which the client's own system may not share.
ENOENT, ESRCH, EFBIG, ENOSPC, ETIMEDOUT = 2, 3, 27, 28, 110
ROOM_ADVICE = " Ask for more scratch, and memory to hold it, or for more storage."
REFUSED_ALLOCATION = "It asked for more than the limit of memory (resources.memory)."


def json_frame(kind: Kind, message: Object) -> Frame:
    try:
        return Frame(kind, json.dumps(message, ensure_ascii=False).encode())
    except UnicodeEncodeError:
        # This finds the string at fault, and names it.
        require_text(message)
        raise


def parse_message(payload: bytes) -> Object:
    try:
        return checked({"message": json.loads(payload)}, "message", {})
    except (ValueError, RecursionError):
        raise protocol_error("a malformed frame") from None


def checked(message: object, name: str, default: Value) -> Value:
    """Return a field of a message, or raise if it does not have the default's type."""
    value = message.get(name, default) if isinstance(message, dict) else None
    if not isinstance(value, type(default)):
        raise protocol_error(f"a malformed {name}")
    return value


def decoded(message: object, name: str) -> bytes:
    try:
        return base64.b64decode(checked(message, name, "").encode(errors="replace"), validate=True)
    except binascii.Error:
        raise protocol_error(f"a malformed {name}") from None


def raise_for_answer(answer: Object | None) -> Object:
    """Raise the error in an operation's last message, or else return the result in it."""
    if text := checked(answer, "error", ""):
        number = checked(answer, "errno", 0)
        advice = ROOM_ADVICE if number in (EFBIG, ENOSPC) else ""
        kind, reason = (NotFoundError, "NotFound") if number in (ENOENT, ESRCH) else (TransferError, "TransferFailed")
        error = kind(reason, f"In the sandbox: {text}.{advice}")
        error.errno = number or None
        raise error
    return checked(answer, "result", {})


def result_from_runner(ending: Object) -> RunResult:
    """The result has no stdout or stderr yet, since those come in frames of their own."""
    outcome, error = checked(ending, "outcome", ""), checked(ending, "error", "")
    if outcome == "notStarted":
        raise NotStartedError("StartFailed", f"The session could not start the code: {error}.")
    exit_code, number = checked(ending, "exitCode", -1), checked(ending, "signal", 0)
    if outcome not in OUTCOMES or not 0 <= exit_code <= 255:
        raise protocol_error("a result without an outcome")
    (reason, template), name = OUTCOMES[outcome], signal_name(number) if number else None
    memory_kill, out_of_memory = checked(ending, "memoryKill", False), checked(ending, "outOfMemory", False)
    if out_of_memory:
        reason, template = "OutOfMemory", RAN_OUT_OF_MEMORY
    elif memory_kill and ended_for_memory(outcome, exit_code, in_session=True):
        reason = "OutOfMemory"
    succeeded, state_lost = (reason, exit_code) == ("NonZeroExit", 0), checked(ending, "stateLost", False)
    reached = limits_reached(
        failed=not succeeded,
        signal=number,
        memory_kill=memory_kill or out_of_memory,
        processes_full=checked(ending, "processesFull", False),
        scratch_full=checked(ending, "scratchFull", False),
        disk_full=checked(ending, "diskFull", False),
    )
    files, images, bundles = (checked(ending, name, list[object]()) for name in ("outputs", "figures", "results"))
    figures = list(map(_content, images))
    limit_hints = LIMIT_HINTS | ({} if memory_kill else {Limit.MEMORY: REFUSED_ALLOCATION})
    hints = [limit_hints[limit] for limit in reached] + ([STATE_LOST] if state_lost else [])
    hints += display_hints(checked(ending, "resultsOmitted", 0), figures.count(None))
    return RunResult(
        reason="Completed" if succeeded else reason,
        message=printable(" ".join([template.format(exit_code=exit_code, signal=name, error=error), *hints])),
        exit_code=exit_code,
        signal=name,
        outputs={plain_path(checked(file, "path", "")): _content(file) for file in files},
        outputs_truncated=checked(ending, "outputsTruncated", False),
        value=checked(ending, "value", "").encode(errors="replace").decode() or None,
        figures=figures,
        results=[_bundle(bundle, figures) for bundle in bundles],
        state_lost=state_lost,
        run_ms=checked(ending, "runMs", 0),
        cpu_ms=checked(ending, "cpuMs", 0),
        peak_memory_bytes=checked(ending, "peakMemoryBytes", 0),
        limits_reached=[limit.value for limit in reached],
        hints=hints,
    )


def case_result_from_runner(ending: Object) -> RunResult:
    """A case that the runner refused has the reason StartFailed."""
    outcome = checked(ending, "outcome", "")
    result = RunResult("", "") if outcome == "notStarted" else result_from_runner(ending)
    verdict = judge_ending(
        CaseEnding(
            outcome=outcome,
            exit_code=result.exit_code,
            signal=checked(ending, "signal", 0),
            error=checked(ending, "error", ""),
            out_of_memory=checked(ending, "outOfMemory", False),
            memory_kill=checked(ending, "memoryKill", False),
            cpu_exceeded=checked(ending, "cpuExceeded", False),
            setup_failed=checked(ending, "setupFailed", False),
            processes_full=checked(ending, "processesFull", False),
            scratch_full=checked(ending, "scratchFull", False),
        )
    )
    reached = [limit.value for limit in verdict.limits_reached]
    return replace(result, reason=verdict.reason, message=verdict.message, limits_reached=reached, hints=verdict.hints)


def _content(message: object) -> bytes | None:
    return None if checked(message, "omitted", False) else decoded(message, "content")


def _bundle(message: object, figures: list[bytes | None]) -> Object:
    bundle: Object = {}
    for each in checked(message, "formats", list[object]()):
        mime_type, data = printable(checked(each, "type", ""), 100), _content(each)
        bundle[mime_type] = None if data is None else content_of(mime_type, data)
    if 0 < (number := checked(message, "figure", 0)) <= len(figures):
        bundle[PNG] = figures[number - 1]
    return bundle


def plain_path(path: str) -> str:
    if re.search("[\0\ud800-\udfff]", path) or len(path) > 4096 or {"", ".", ".."} & set(path.split("/")):
        raise protocol_error("a path that is malformed or leaves its folder")
    return path
