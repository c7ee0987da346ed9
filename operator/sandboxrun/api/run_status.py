"""What the operator reports on a SandboxRun."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from sandboxrun.api.base import Conditions, Count, Kept, Model, ObjectName, ShortName, Status, Text, Time
from sandboxrun.api.cases import MAX_CASES, CaseStatus
from sandboxrun.api.network import DeniedHosts
from sandboxrun.api.shape import Resources
from sandboxrun.common.display import MAX_FIGURES, MAX_FORMATS, MAX_RESULTS

MAX_OUTPUT_FILES = 100
MAX_HINTS = 16

Identifier = Annotated[str, Field(max_length=64)]
MimeType = Annotated[str, Field(max_length=100, pattern=r"^[a-z]+/[-+.a-z0-9]+$")]


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Reason(StrEnum):
    # Pending.
    QUEUED = "Queued"
    STARTING = "Starting"
    UNSCHEDULABLE = "Unschedulable"
    QUOTA_EXCEEDED = "QuotaExceeded"
    # Running.
    STARTED = "Started"
    # Succeeded.
    COMPLETED = "Completed"
    # The code failed.
    NON_ZERO_EXIT = "NonZeroExit"
    SIGNALED = "Signaled"
    TIMED_OUT = "TimedOut"
    OUT_OF_MEMORY = "OutOfMemory"
    COMMAND_NOT_FOUND = "CommandNotFound"
    # Only runs with cases have these reasons.
    WRONG_OUTPUT = "WrongOutput"
    CPU_TIME_EXCEEDED = "CpuTimeExceeded"
    SETUP_FAILED = "SetupFailed"
    CHECKER_FAILED = "CheckerFailed"
    # The code never started.
    REJECTED = "Rejected"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    START_FAILED = "StartFailed"
    START_TIMED_OUT = "StartTimedOut"
    ISOLATION_UNVERIFIED = "IsolationUnverified"
    # The code may or may not have started.
    CANCELLED = "Cancelled"
    SANDBOX_LOST = "SandboxLost"
    # Only pools have this reason.
    PRELOAD_FAILED = "PreloadFailed"
    # Only sessions have these reasons.
    READY = "Ready"
    SAVING = "Saving"
    SNAPSHOT_FAILED = "SnapshotFailed"
    SUSPENDING = "Suspending"
    SUSPENDED = "Suspended"
    IDLE_TIMEOUT = "IdleTimeout"
    LIFETIME_EXCEEDED = "LifetimeExceeded"


NEVER_STARTED = frozenset(
    {
        Reason.REJECTED,
        Reason.IMAGE_PULL_FAILED,
        Reason.START_FAILED,
        Reason.START_TIMED_OUT,
        Reason.ISOLATION_UNVERIFIED,
    }
)
ENDINGS = NEVER_STARTED | {
    *(Reason.COMPLETED, Reason.NON_ZERO_EXIT, Reason.SIGNALED, Reason.TIMED_OUT, Reason.OUT_OF_MEMORY),
    *(Reason.COMMAND_NOT_FOUND, Reason.CANCELLED, Reason.SANDBOX_LOST),
    *(Reason.WRONG_OUTPUT, Reason.CPU_TIME_EXCEEDED, Reason.SETUP_FAILED, Reason.CHECKER_FAILED),
}


class OutputFile(Model):
    path: Text
    """The file's path under the working folder."""
    bytes: Count
    """The file's size in bytes."""
    content: Kept | None = None
    """The file's text, if it is UTF-8."""
    content_base64: Kept | None = None
    """The file's bytes in base64, if it is not UTF-8."""
    omitted: bool | None = None
    """True if the content is left out, because it did not fit or the file is not a regular one."""


class CellResult(Model):
    data: Annotated[dict[str, Kept], Field(max_length=MAX_FORMATS)]
    """The content by MIME type, such as `text/plain` and `text/html`. JSON is text, and a JPEG is in base64."""
    figure: Text | None = None
    """If the result has a PNG: its `path` in `status.figures`."""
    omitted: Annotated[list[MimeType], Field(max_length=MAX_FORMATS)] | None = None
    """The MIME types whose content did not fit."""


class Timing(Model):
    startup_ms: Count | None = None
    """The time from the run's creation until its sandbox was ready for the code."""
    run_ms: Count | None = None
    """How long the code ran."""
    cpu_ms: Count | None = None
    """The CPU time of all the code's processes."""


class Limits(Model):
    timeout_seconds: Count
    """How long the code may run."""
    stdout_bytes: Count
    """Most bytes of standard output that are kept."""
    stderr_bytes: Count
    """Most bytes of standard error that are kept."""
    outputs_bytes: Count
    """Most bytes of output files that are kept."""


class SandboxInfo(Model):
    pod_name: ObjectName
    """The Pod's name."""
    pod_uid: Annotated[Identifier, Field(alias="podUID")]
    """The Pod's UID."""
    instance: Identifier | None = None
    """The random ID of the one runner process that may be sent the code."""
    warm: bool | None = None
    """Whether the Pod came from a SandboxPool."""
    class_name: ObjectName | None = None
    """For a run in a session: the session's class."""
    runtime_class_name: ObjectName
    """The RuntimeClass."""
    image_id: Annotated[Text | None, Field(alias="imageID")] = None
    """The node's ID of the image that ran. With an injected runner, this may be set a second after the ending."""
    resources: Resources
    """The limits in force."""


class RunStatus(Status):
    """The run's progress. The ending and all its results arrive in one write."""

    phase: Phase | None = None
    """Where the run stands."""
    reason: ShortName | None = None
    """What the run waits for, or why it ended."""
    message: Text | None = None
    """For a person: what happened, and what to change."""
    hints: Annotated[list[Text], Field(max_length=MAX_HINTS)] | None = None
    """The remarks in `message`, one by one, without its first sentence and its note on cut output."""
    limits_reached: Annotated[list[ShortName], Field(max_length=16)] | None = None
    """The limits that the sandbox saw the code reach: `memory`, `processes`, `scratch`, `disk`, `fileSize`."""
    exit_code: Annotated[int, Field(ge=0, le=255)] | None = None
    """The code's exit code: 128 + n after signal n. Absent where it is not known."""
    signal: ShortName | None = None
    """The signal that ended the code, such as `SIGABRT`."""
    stdout: Kept | None = None
    """Standard output. If it is over the cap, this is its beginning, directly followed by its end."""
    stdout_bytes: Count | None = None
    """How many bytes were written to standard output in all."""
    stdout_truncated: bool | None = None
    """Whether `stdout` was cut."""
    stdout_base64: Kept | None = None
    """The kept bytes in base64, only where they are not UTF-8."""
    stderr: Kept | None = None
    """Standard error. If it is over the cap, this is its beginning, directly followed by its end."""
    stderr_bytes: Count | None = None
    """How many bytes were written to standard error in all."""
    stderr_truncated: bool | None = None
    """Whether `stderr` was cut."""
    stderr_base64: Kept | None = None
    """The kept bytes in base64, only where they are not UTF-8."""
    outputs: Annotated[list[OutputFile], Field(max_length=MAX_OUTPUT_FILES)] | None = None
    """The files that match `spec.outputs`."""
    outputs_truncated: bool | None = None
    """True if more files may match than are listed."""
    value: Kept | None = None
    """With `display`: the `repr` of the code's last expression, unless that is None. A cut is marked in it."""
    figures: Annotated[list[OutputFile], Field(max_length=MAX_FIGURES)] | None = None
    """With `display`: the first 20 images that the cell showed, as PNG. They get what `outputs` leaves of its cap."""
    results: Annotated[list[CellResult], Field(max_length=MAX_RESULTS)] | None = None
    """With `display`: the first 100 things that the cell displayed, in order. They get what is left of that cap."""
    results_omitted: Count | None = None
    """How many more things the cell displayed, past the 100 results or the 20 figures."""
    cases: Annotated[list[CaseStatus], Field(max_length=MAX_CASES)] | None = None
    """The verdict of each of `spec.cases`, in order. Their output shares the cap of output files."""
    cases_passed: Count | None = None
    """How many of the cases passed."""
    start_time: Time | None = None
    """When the code was started. If an ended run lacks this, its code never started, and a retry is safe."""
    completion_time: Time | None = None
    """When the run ended."""
    duration: ShortName | None = None
    """How long the code ran, as text for a person. `timing.runMs` has the number."""
    timing: Timing | None = None
    """Where the time went."""
    peak_memory_bytes: Count | None = None
    """Peak resident memory of the code's largest process."""
    state_lost: bool | None = None
    """In a session: Python's variables were lost, during this run or since the Python run before it."""
    denied_hosts: DeniedHosts | None = None
    """The first 20 hosts that the proxy refused."""
    sequence: Annotated[str, Field(max_length=20, pattern="^[0-9]+$")] | None = None
    """The order of a waiting run among the runs that were created in the same second."""
    limits: Limits | None = None
    """The timeout and caps that the code was started with."""
    sandbox: SandboxInfo | None = None
    """The Pod that serves this run."""
    conditions: Conditions | None = None
    """`Finished` (true at every ending), `Succeeded`, and kstatus's `Reconciling` and `Stalled`."""

    @property
    def finished(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)
