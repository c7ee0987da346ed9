"""What the SDK returns."""

import base64
import binascii
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from sandboxrun.client.errors import NotStartedError, SandboxLostError, protocol_error
from sandboxrun.common.constants import Object
from sandboxrun.common.limits import Limit, limits_reached
from sandboxrun.common.wording import STATE_LOST, ended_for_memory, printable, signal_name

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
    Limit.FILE_SIZE: "It tried to write too large a file (resources.scratch, or the class's mountedFileSize).",
}


@dataclass(frozen=True)
class FileInfo:
    path: str
    # file, folder, link or other
    type: str
    size: int


@dataclass(frozen=True)
class Transfer:
    """`files` are local paths. `skipped` are links, devices and the like, by their path in what was copied."""

    files: list[Path] = field(default_factory=list)
    size: int = 0
    skipped: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RunResult:
    """How code ended that did start. The fields follow a SandboxRun's status."""

    reason: str
    message: str
    exit_code: int | None = None
    signal: str | None = None
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    # None for a file that did not fit, or is not a regular one.
    outputs: Mapping[str, bytes | None] = field(default_factory=dict, repr=False)
    outputs_truncated: bool = False
    # With `display`. A figure is PNG, or None if it did not fit.
    value: str | None = None
    figures: Sequence[bytes | None] = field(default=(), repr=False)
    state_lost: bool = False
    run_ms: int | None = None
    cpu_ms: int | None = None
    peak_memory_bytes: int | None = None
    downloaded: Transfer | None = None
    # The SandboxRun, where there is one.
    resource: Mapping[str, Any] | None = field(default=None, repr=False)
    # How often the proxy refused each HOST:PORT. Of a session's own calls, see `Session.denied_hosts`.
    denied_hosts: Mapping[str, int] = field(default_factory=dict)
    # Any of "memory", "processes", "scratch" and "fileSize", as the sandbox measured them.
    limits_reached: Sequence[str] = field(default_factory=list)
    # The remarks in `message` beyond how the code ended, and beyond a cut of its output.
    hints: Sequence[str] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        # Where the whole sandbox was killed, the reason is all that is known.
        if self.reason == "OutOfMemory" and not self.limits_reached:
            object.__setattr__(self, "limits_reached", [Limit.MEMORY.value])

    @property
    def ok(self) -> bool:
        return self.reason == "Completed"

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


def kept_bytes(holder: Object, name: str) -> bytes:
    exact = holder.get(f"{name}Base64")
    return base64.b64decode(exact) if exact else holder.get(name, "").encode()


def denied_hosts(status: Object) -> dict[str, int]:
    return {each["host"]: each["count"] for each in status.get("deniedHosts", [])}


def from_resource(run: Object) -> RunResult:
    """Raises where the ending is not the code's."""
    status = run["status"]
    if "startTime" not in status:
        refused = NotStartedError(status["reason"], status["message"])
        refused.resource = run
        raise refused
    result = RunResult(
        reason=status["reason"],
        message=printable(status["message"]),
        exit_code=status.get("exitCode"),
        signal=status.get("signal"),
        stdout_bytes=kept_bytes(status, "stdout"),
        stderr_bytes=kept_bytes(status, "stderr"),
        stdout_truncated=status.get("stdoutTruncated", False),
        stderr_truncated=status.get("stderrTruncated", False),
        outputs={
            file["path"]: None if file.get("omitted") else kept_bytes(file, "content")
            for file in status.get("outputs", [])
        },
        outputs_truncated=status.get("outputsTruncated", False),
        value=status.get("value"),
        figures=[None if file.get("omitted") else kept_bytes(file, "content") for file in status.get("figures", [])],
        state_lost=status.get("stateLost", False),
        run_ms=status["timing"].get("runMs"),
        cpu_ms=status["timing"].get("cpuMs"),
        peak_memory_bytes=status.get("peakMemoryBytes"),
        resource=run,
        denied_hosts=denied_hosts(status),
        limits_reached=status.get("limitsReached", []),
        hints=[printable(hint) for hint in status.get("hints", [])],
    )
    if result.reason == "SandboxLost":
        lost = SandboxLostError(result.reason, result.message)
        lost.result, lost.resource = result, run
        raise lost
    return result


def parse_message(payload: bytes) -> Object:
    try:
        return checked({"message": json.loads(payload)}, "message", {})
    except (ValueError, RecursionError):
        raise protocol_error("a malformed frame") from None


def checked(message: object, name: str, default: Value) -> Value:
    """A field of the default's type, from a sandbox that may send anything."""
    value = message.get(name, default) if isinstance(message, dict) else None
    if not isinstance(value, type(default)):
        raise protocol_error(f"a malformed {name}")
    return value


def decoded(message: object, name: str) -> bytes:
    try:
        return base64.b64decode(checked(message, name, "").encode(errors="replace"), validate=True)
    except binascii.Error:
        raise protocol_error(f"a malformed {name}") from None


def from_runner(ending: Object) -> RunResult:
    """Without the output, which came before."""
    outcome, error = checked(ending, "outcome", ""), checked(ending, "error", "")
    if outcome == "notStarted":
        raise NotStartedError("StartFailed", f"The session could not start the code: {error}.")
    exit_code, number = checked(ending, "exitCode", -1), checked(ending, "signal", 0)
    if outcome not in OUTCOMES or not 0 <= exit_code <= 255:
        raise protocol_error("a result without an outcome")
    (reason, template), name = OUTCOMES[outcome], signal_name(number) if number else None
    if checked(ending, "memoryKill", False) and ended_for_memory(outcome, exit_code, in_session=True):
        reason = "OutOfMemory"
    succeeded, state_lost = (outcome, exit_code) == ("exited", 0), checked(ending, "stateLost", False)
    reached = limits_reached(
        failed=not succeeded,
        signal=number,
        memory_kill=checked(ending, "memoryKill", False),
        processes_full=checked(ending, "processesFull", False),
        scratch_full=checked(ending, "scratchFull", False),
    )
    hints = [LIMIT_HINTS[limit] for limit in reached] + ([STATE_LOST] if state_lost else [])
    figures: list[object] = checked(ending, "figures", [])
    files: list[object] = checked(ending, "outputs", [])
    return RunResult(
        reason="Completed" if succeeded else reason,
        message=printable(" ".join([template.format(exit_code=exit_code, signal=name, error=error), *hints])),
        exit_code=exit_code,
        signal=name,
        outputs={
            plain_path(checked(file, "path", "")): None if checked(file, "omitted", False) else decoded(file, "content")
            for file in files
        },
        outputs_truncated=checked(ending, "outputsTruncated", False),
        value=checked(ending, "value", "").encode(errors="replace").decode() or None,
        figures=[None if checked(file, "omitted", False) else decoded(file, "content") for file in figures],
        state_lost=state_lost,
        run_ms=checked(ending, "runMs", 0),
        cpu_ms=checked(ending, "cpuMs", 0),
        peak_memory_bytes=checked(ending, "peakMemoryBytes", 0),
        limits_reached=[limit.value for limit in reached],
        hints=hints,
    )


def plain_path(path: str) -> str:
    if re.search("[\0\ud800-\udfff]", path) or len(path) > 4096 or {"", ".", ".."} & set(path.split("/")):
        raise protocol_error("a path that is malformed or leaves its folder")
    return path
