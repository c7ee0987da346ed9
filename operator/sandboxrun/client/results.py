"""What the SDK returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sandboxrun.common.limits import Limit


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
