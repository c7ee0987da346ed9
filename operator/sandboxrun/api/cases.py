"""The cases of a SandboxRun, and their verdicts."""

from typing import Annotated, Literal

from pydantic import Field

from sandboxrun.api.base import DAY_SECONDS, Argument, Content, Count, Kept, Model, ShortName, Text
from sandboxrun.api.quantity import Bytes

MAX_CASES = 200

CaseSeconds = Annotated[float, Field(ge=0.001, le=DAY_SECONDS)]
CaseName = Annotated[str, Field(min_length=1, max_length=100)]
Comparison = Literal["Trimmed", "Exact", "Words"]


class CaseLimits(Model):
    timeout_seconds: CaseSeconds | None = None
    """How long the case may run, such as `2` or `0.5`. Default: 10."""
    cpu_seconds: CaseSeconds | None = None
    """The most CPU time of all the case's processes. Default: no limit."""
    memory: Bytes | None = None
    """The most memory of all the case's processes. Default: what the sandbox has."""
    processes: Annotated[int, Field(ge=1, le=32768)] | None = None
    """Most processes and threads at once. Default: the sandbox's."""
    scratch: Bytes | None = None
    """Space for the case's own files. Default: the sandbox's."""


class CaseInput(Model):
    name: CaseName | None = None
    """A name for the case in the status."""
    stdin: Content | None = None
    """Standard input."""
    args: Annotated[list[Argument], Field(max_length=32)] | None = None
    """Arguments, after the run's own."""
    expected_stdout: Content | None = None
    """The right output. Without it and without a checker, a case passes if it exits with 0."""


class Case(CaseLimits, CaseInput):
    pass


class Checker(Model):
    code: Content
    """A program that gets the files `input`, `output` and `answer`. It exits with 0 to accept, and 1 or 2 to reject."""
    language: ShortName | None = None
    """One of the class's `languages` that the run's image can serve. Default: `python`."""
    timeout_seconds: CaseSeconds | None = None
    """How long it may take for each case. Default: 10."""


class CaseStatus(Model):
    name: CaseName | None = None
    """The case's name, if it has one."""
    reason: ShortName
    """The verdict. `Completed` means that the case passed, and `NotStarted` that the run ended before its turn."""
    message: Text | None = None
    """For a person: why the case did not pass."""
    limits_reached: Annotated[list[ShortName], Field(max_length=16)] | None = None
    """The limits that the case reached, as for a run."""
    exit_code: Annotated[int, Field(ge=0, le=255)] | None = None
    """The exit code: 128 + n after signal n."""
    stdout: Kept | None = None
    """The beginning of standard output."""
    stdout_truncated: bool | None = None
    """True if `stdout` was cut."""
    stdout_base64: Kept | None = None
    """The kept bytes in base64, only where they are not UTF-8."""
    stderr: Kept | None = None
    """The end of standard error, up to 2 KiB."""
    stderr_truncated: bool | None = None
    """True if `stderr` was cut."""
    stderr_base64: Kept | None = None
    """The kept bytes in base64, only where they are not UTF-8."""
    run_ms: Count | None = None
    """How long the case ran."""
    cpu_ms: Count | None = None
    """The CPU time of all its processes."""
    peak_memory_bytes: Count | None = None
    """Its peak resident memory."""
