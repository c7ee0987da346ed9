"""What the SDK returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sandboxrun.common.limits import Limit
from sandboxrun.common.wording import printable


@dataclass(frozen=True)
class FileInfo:
    path: str
    # One of "file", "folder", "link" and "other".
    type: str
    size: int


@dataclass(frozen=True)
class Port:
    """A published port."""

    port: int
    public: bool
    url: str
    # From `publish_port`: a URL that lets a browser in. For a private port it holds a token.
    link: str = field(repr=False)


@dataclass(frozen=True)
class Transfer:
    """`files` are local paths. `skipped` are unsafe links, devices and the like, by their path in what was copied."""

    files: list[Path] = field(default_factory=list)
    size: int = 0
    skipped: list[str] = field(default_factory=list)


class _Streams:
    stdout_bytes: bytes
    stderr_bytes: bytes

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True)
class ProcessOutput(_Streams):
    """What a session has kept of a background process's output. `truncated` means that its beginning is gone."""

    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool


@dataclass(frozen=True, repr=False)
class RunInfo:
    """A SandboxRun at one moment, ended or not. `Client.wait_for_run` turns it into a result."""

    resource: Mapping[str, Any]

    @property
    def name(self) -> str:
        return str(self.resource["metadata"]["name"])

    @property
    def status(self) -> Mapping[str, Any]:
        return dict(self.resource.get("status", {}))

    @property
    def phase(self) -> str:
        return str(self.status.get("phase", "Pending"))

    @property
    def reason(self) -> str:
        return str(self.status.get("reason", ""))

    @property
    def message(self) -> str:
        return printable(self.status.get("message", ""))

    @property
    def started(self) -> bool:
        return "startTime" in self.status

    @property
    def ended(self) -> bool:
        return "completionTime" in self.status

    def __repr__(self) -> str:
        return f"<RunInfo {self.name} {self.phase}>"


@dataclass(frozen=True)
class RunResult(_Streams):
    """The ending of code that did start. The fields follow a SandboxRun's status."""

    reason: str
    message: str
    exit_code: int | None = None
    signal: str | None = None
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    # The content is None for a file that did not fit, or is not a regular one.
    outputs: Mapping[str, bytes | None] = field(default_factory=dict, repr=False)
    outputs_truncated: bool = False
    # These two need `display`. A figure is PNG, or None if it did not fit.
    value: str | None = None
    figures: Sequence[bytes | None] = field(default=(), repr=False)
    state_lost: bool = False
    run_ms: int | None = None
    cpu_ms: int | None = None
    peak_memory_bytes: int | None = None
    downloaded: Transfer | None = None
    # The SandboxRun, where there is one.
    resource: Mapping[str, Any] | None = field(default=None, repr=False)
    # How often the proxy refused each HOST:PORT. For a session's own calls, use `Session.denied_hosts`.
    denied_hosts: Mapping[str, int] = field(default_factory=dict)
    # Any of "memory", "processes", "scratch", "disk" and "fileSize", as the sandbox measured them.
    limits_reached: Sequence[str] = field(default_factory=list)
    # The remarks in `message` beyond how the code ended, and beyond a cut of its output.
    hints: Sequence[str] = field(default_factory=list, repr=False)
    # With `display`: each thing that the cell displayed, by MIME type. An image is bytes, JSON is parsed, and the rest
    # is text. The content is None if it did not fit.
    results: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    # For a run with `cases`: the result of each, in order.
    cases: Sequence["RunResult"] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        # Where the whole sandbox was killed, the reason is all that is known.
        if self.reason == "OutOfMemory" and not self.limits_reached:
            object.__setattr__(self, "limits_reached", [Limit.MEMORY.value])

    @property
    def ok(self) -> bool:
        return self.reason == "Completed"
