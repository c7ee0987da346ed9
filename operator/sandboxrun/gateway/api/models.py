"""The bodies that the CRDs' models do not cover, for the OpenAPI document and for checking requests."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from sandboxrun.api.base import DAY_SECONDS, Count, Model, Time
from sandboxrun.api.key import KeyLimits
from sandboxrun.api.network import HostPattern
from sandboxrun.api.run_status import CellResult, OutputFile, RunStatus
from sandboxrun.api.session import SessionSpec, SessionStatus
from sandboxrun.common.constants import Object

Hosts = Annotated[list[HostPattern], Field(max_length=128)]


class Request(Model):
    # A misspelt limit must not be ignored.
    model_config = ConfigDict(extra="forbid", validate_by_name=False)

    def options(self) -> Object:
        """The SDK's keyword arguments."""
        return self.model_dump(by_alias=False, exclude_none=True)


class Error(Model):
    code: str
    """One word for programs, such as `Invalid`, `NotFound` or `TooManySandboxes`."""
    message: str
    """For a person: what happened, and what to change."""
    status: int
    """The HTTP status, which an event stream that has begun cannot give."""


class Key(KeyLimits):
    name: str
    """The key's name."""
    namespace: str
    """The namespace of its sandboxes."""


class Named(Model):
    id: str
    """Its name among the key's own."""
    labels: dict[str, str]
    """Its labels."""
    creation_time: Time
    """When it was made."""


class Run(RunStatus, Named):
    """A run, with its result once `completionTime` is set."""


class Session(SessionStatus, Named):
    """A session, and whether it can be used."""

    spec: SessionSpec
    """What it was made with."""


class Page(Model):
    next: str | None = None
    """The `cursor` of the next page. The last page has none."""


class Runs(Page):
    items: list[Run]
    """The runs, by name."""


class Sessions(Page):
    items: list[Session]
    """The sessions, by name."""


class Start(Request):
    stdin: str | None = None
    """Standard input, which is closed after this text."""
    env: dict[str, str] | None = None
    """Environment variables."""
    working_dir: str | None = None
    """The working folder. Default: `/workspace`."""
    user: str | None = None
    """With `privileges`: `USER[:GROUP]`."""
    timeout_seconds: int | float | None = None
    """How long it may run. Only an isolated case may have a fraction."""


class Command(Start):
    command: str | list[str]
    """A program and its arguments, or a line for `sh -c`."""


class Code(Start):
    code: str | None = None
    """Source text. Python's variables carry over from run to run."""
    language: str | None = None
    """One of the class's languages. Default: the session's."""
    command: list[str] | None = None
    """A program and its arguments, in place of `code`."""
    args: list[str] | None = None
    """Arguments for the code."""
    files: dict[str, str] | None = None
    """Text files to write first, by path."""
    outputs: list[str] | None = None
    """Globs of the files to return."""
    standalone: bool | None = None
    """Run Python in a new process."""
    display: bool | None = None
    """Run Python as a notebook cell, and return `value`, `figures` and `results`."""
    isolated: bool | None = None
    """Run it as a case, apart from the session's files and processes. The fields below need this."""
    expected_stdout: str | None = None
    """The right output."""
    compare: Literal["Trimmed", "Exact", "Words"] | None = None
    """How to compare the output. Default: `Trimmed`."""
    checker: str | None = None
    """Python code that judges the output."""
    preload: list[str] | None = None
    """Python modules to import once, and not in each case."""
    cpu_seconds: float | None = None
    """The most CPU time."""
    memory: str | int | None = None
    """The most memory, such as `256Mi`."""
    processes: int | None = None
    """Most processes and threads at once."""
    scratch: str | int | None = None
    """Space for its own files."""


class Output(Model):
    stdout: str
    """Standard output. In an event stream it is empty, since the events have carried it."""
    stderr: str
    """Standard error."""
    stdout_base64: str | None = None
    """The bytes of `stdout`, only where they are not UTF-8."""
    stderr_base64: str | None = None
    """The bytes of `stderr`, only where they are not UTF-8."""
    stdout_truncated: bool
    """True if `stdout` was cut."""
    stderr_truncated: bool
    """True if `stderr` was cut."""


class Result(Output):
    """The ending of code or a command in a session. The fields are as in a run."""

    reason: str
    """Why it ended. `Completed` means exit code 0."""
    message: str
    """For a person: what happened."""
    exit_code: int | None = None
    """The exit code: 128 + n after signal n."""
    signal: str | None = None
    """The signal that ended it."""
    limits_reached: list[str]
    """The limits that it reached."""
    outputs: list[OutputFile]
    """The files that `outputs` has matched."""
    outputs_truncated: bool
    """True if some did not fit."""
    value: str | None = None
    """With `display`: the `repr` of the last expression."""
    figures: list[OutputFile]
    """With `display`: the figures, as PNG."""
    results: list[CellResult]
    """With `display`: each thing that was displayed."""
    state_lost: bool
    """True if Python's variables are gone."""
    run_ms: int | None = None
    """How long it ran."""
    cpu_ms: int | None = None
    """The CPU time of all its processes."""
    peak_memory_bytes: int | None = None
    """Its peak resident memory."""


class Chunk(Model):
    """The data of the events `stdout` and `stderr`."""

    text: str
    """The output, which never ends in the middle of a character."""
    base64: str | None = None
    """Its bytes, only where they are not UTF-8."""


class Process(Model):
    id: str
    """Its ID in the session."""
    pid: int
    """Its process ID inside the sandbox."""
    command: list[str]
    """The program and its arguments, cut after 1,000 bytes."""
    start_time: Time
    """When it started."""
    running: bool
    """False once it has ended."""
    reason: str | None = None
    """Why it ended."""
    exit_code: int | None = None
    """Its exit code."""


class Processes(Page):
    items: list[Process]
    """The background processes, oldest first. They all fit on one page."""


class File(Model):
    path: str
    """Its name in the folder."""
    type: str
    """`file`, `folder`, `link` or `other`."""
    size: int
    """Its bytes."""


class Files(Page):
    items: list[File]
    """The entries, by name."""


class AllowList(Request):
    hosts: Hosts
    """`HOST` or `*.SUFFIX`, each with an optional `:PORT`."""


class AllowListEdit(Request):
    add: Hosts | None = None
    """Hosts to allow."""
    remove: Hosts | None = None
    """Hosts to take off the list."""


class TokenRequest(Request):
    permissions: Annotated[list[Literal["exec", "read", "write", "ports"]], Field(min_length=1, max_length=4)]
    """`exec` runs code, and so covers what the others do. `read` and `write` are for files."""
    seconds: Annotated[int, Field(ge=1, le=DAY_SECONDS)] = 300
    """How long it opens requests."""


class Token(Model):
    token: str
    """Use it as a key is used."""
    expiry_time: Time
    """When it stops opening requests."""


class PortRequest(Request):
    public: bool = False
    """Let anybody in who knows the URL."""
    seconds: Annotated[int, Field(ge=1, le=DAY_SECONDS)] = 8 * 3600
    """How long the `link` works."""


class Port(Model):
    port: Count
    """The port in the sandbox."""
    public: bool
    """Whether it needs no token."""
    url: str
    """Where it is served."""
    link: str | None = None
    """On publishing: a URL that lets a browser in. For a private port it holds a token."""


class Ports(Page):
    items: list[Port]
    """The published ports. They all fit on one page."""
