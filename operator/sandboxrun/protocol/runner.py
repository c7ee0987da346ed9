"""The messages between operator and runner. The samples in tests/messages hold them to the runner's Go types.

The code can forge whatever the runner sends, so those models bound every field.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, field_validator

from sandboxrun.api.base import Count, Model, Text
from sandboxrun.api.run_status import MAX_OUTPUT_FILES, Identifier, Limits, MimeType
from sandboxrun.common.constants import KIB
from sandboxrun.common.display import MAX_FIGURES, MAX_FORMATS, MAX_RESULTS
from sandboxrun.protocol.cases import Batch
from sandboxrun.protocol.fields import Binary, RunnerLanguage

RunUID = Annotated[Identifier, Field(alias="runUID")]
SessionUID = Annotated[Identifier, Field(alias="sessionUID")]


class FileToWrite(Model):
    path: str
    content: Binary
    executable: bool = False


class Source(Model):
    """Code for a kernel, or for a session, whose runner decides how to run it."""

    language: str
    text: Binary
    standalone: bool = False
    display: bool = False
    # Outside a session: the Python command, with its file's name.
    interpreter: list[str] | None = None


class Trust(Model):
    """The file of certificates that the variables of mode Proxy point to."""

    path: str
    authorities: str
    # For an image that has none of its own.
    public_roots: str = ""


class Order(Model):
    """What the requests that set a sandbox up have in common."""

    instance: str = ""
    env: dict[str, str]
    trust: Trust | None = None


class StartRequest(Order):
    run_uid: RunUID
    run_name: str | None = None
    source: Source | None = None
    # With a source, only its arguments.
    command: list[str]
    stdin: Binary
    files: list[FileToWrite]
    working_dir: str
    outputs: list[str]
    limits: Limits
    batch: Batch | None = None
    user: str | None = None


class PrepareRequest(Order):
    interpreter: list[str]
    preload: list[str]
    working_dir: str


class OpenRequest(Order):
    session_uid: SessionUID
    working_dir: str
    languages: dict[str, RunnerLanguage]
    default_language: str
    limits: Limits
    resumed: bool


class RunnerState(Model):
    instance: Annotated[str, Field(pattern=r"^[A-Za-z0-9]{1,64}$")]
    boot_id: Annotated[Identifier, Field(alias="bootID")]
    network: Literal["untried", "unreachable", "open", "proven", "skipped"]
    filtered: bool
    fault: Text = ""
    run_uid: RunUID = ""
    started: bool = False
    warmup: Literal["", "preparing", "ready", "failed"] = ""
    warmup_error: Text = ""
    session_uid: SessionUID = ""
    busy: bool = False
    attached: bool = False
    # Whether the runner understands a batch.
    isolates: bool = False
    # The runner is copying a template's files, restoring a snapshot, or starting the engine.
    setting_up: bool = False
    setup_error: Text = ""
    # The code's network namespace has no way out.
    detached: bool = False
    # The latest SAVE, which is done unless `saving` is set.
    save_id: Annotated[Identifier, Field(alias="saveID")] = ""
    saving: bool = False
    save_error: Text = ""


class CollectedFile(Model):
    path: Annotated[str, Field(min_length=1, max_length=1024)]
    size: Annotated[Count, Field(alias="bytes")]
    content: Binary = b""
    omitted: bool = False

    @field_validator("path")
    @classmethod
    def _stays_in_its_folder(cls, path: str) -> str:
        if "\0" in path or {"", ".", ".."} & set(path.split("/")):
            raise ValueError("must be a plain relative path")
        return path


class Format(Model):
    type: MimeType
    content: Binary = b""
    omitted: bool = False


class Bundle(Model):
    """One thing that a cell displayed."""

    formats: Annotated[list[Format], Field(max_length=MAX_FORMATS)] = Field(default_factory=list)
    # The place of its PNG among the figures, from 1.
    figure: Annotated[int, Field(ge=0, le=MAX_FIGURES)] = 0


class RunnerResult(Model):
    run_uid: RunUID
    outcome: Literal["exited", "signaled", "timedOut", "cancelled", "notFound", "notExecutable", "notStarted"]
    exit_code: Annotated[int, Field(ge=0, le=255)] | None = None
    signal: Annotated[int, Field(ge=0, le=64)] = 0
    error: Text = ""
    run_ms: Count = 0
    cpu_ms: Count = 0
    peak_memory_bytes: Count = 0
    processes_full: bool = False
    scratch_full: bool = False
    disk_full: bool = False
    # The kernel killed some process of the sandbox for memory while the code ran.
    memory_kill: bool = False
    # The runner ended this very code for memory, or its allocation was refused.
    out_of_memory: bool = False
    outputs: Annotated[list[CollectedFile], Field(max_length=MAX_OUTPUT_FILES)] = Field(default_factory=list)
    outputs_truncated: bool = False
    state_lost: bool = False
    value: Annotated[str, Field(max_length=64 * KIB)] = ""
    figures: Annotated[list[CollectedFile], Field(max_length=MAX_FIGURES)] = Field(default_factory=list)
    results: Annotated[list[Bundle], Field(max_length=MAX_RESULTS)] = Field(default_factory=list)
    results_omitted: Count = 0
    # The rest is for cases.
    cpu_exceeded: bool = False
    setup_failed: bool = False
    stdout_bytes: Count = 0
    stderr_bytes: Count = 0


class CaseReport(Model):
    index: Count
    result: RunnerResult
    stdout: Binary = b""
    stderr: Binary = b""
    # The checker's result, and the end of what it printed.
    check: RunnerResult | None = None
    remarks: Binary = b""


@dataclass(frozen=True)
class Captured:
    """What is kept of a stream. Nothing is missing between head and tail unless `total` says so."""

    head: bytes = b""
    tail: bytes = b""
    total: int = 0
    # False where the runner was never heard, so that there may be any amount more.
    heard: bool = True
