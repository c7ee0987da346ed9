"""The keyword arguments of the SDK's calls."""

import os
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from sandboxrun.client.terminal import Terminal
from sandboxrun.common.constants import MIB, Object

if TYPE_CHECKING:
    from sandboxrun.client.session import BaseSession

LocalPath = str | os.PathLike[str]
# Only AsyncClient takes an asynchronous iterable.
Input = str | bytes | Iterable[bytes] | AsyncIterable[bytes]
Listener = Callable[[bytes], object]
Progress = Callable[[str], object]
MAX_SNAPSHOT_BYTES = 16 * 1024 * MIB


class ShapeOptions(TypedDict, total=False):
    class_name: str
    image: str
    size: str
    cpu: str | float
    memory: str | int
    processes: int
    scratch: str | int
    disk: str | int
    privileges: Literal["None", "Root", "Engine"]
    # Each is written as in a manifest, such as {"claimName": "data", "path": "/data"}.
    mounts: Sequence[Mapping[str, Any]]
    network: Literal["None", "Loopback", "Proxy"]
    allow: Sequence[str]
    presets: Sequence[str]
    # Each is "VARIABLE=SECRET[/KEY]", or as in a manifest.
    credentials: Sequence[str | Mapping[str, str]]
    labels: Mapping[str, str]
    # An ownerReference, with apiVersion, kind, name and uid.
    owner: Mapping[str, str]


class SessionOptions(ShapeOptions, total=False):
    language: str
    idle_timeout_seconds: int
    lifetime_seconds: int
    storage: str
    storage_class_name: str
    on_pod_loss: Literal["End", "Suspend"]
    idle_action: Literal["End", "Suspend"]
    # A session, or a file of its `export`, whose files and shape the new one starts with.
    source: "BaseSession | LocalPath"
    max_snapshot_bytes: int


class SpawnOptions(TypedDict, total=False):
    stdin: Input
    working_dir: str
    timeout_seconds: int
    env: Mapping[str, str]
    user: str


class ProcessOptions(TypedDict, total=False):
    stdin: Input
    working_dir: str
    # Only a case may have a fraction.
    timeout_seconds: float
    on_stdout: Listener
    on_stderr: Listener
    # USER[:GROUP], in a sandbox with privileges.
    user: str


class JudgingOptions(TypedDict, total=False):
    compare: str
    # Python code, or a mapping with code and a language.
    checker: str | Mapping[str, Any]
    preload: Sequence[str]


class CaseOptions(JudgingOptions, total=False):
    """All but the first need it to be true."""

    isolated: bool
    cpu_seconds: float
    memory: str | int
    processes: int
    scratch: str | int
    output_bytes: str | int
    expected_stdout: str | bytes


class MapOptions(ShapeOptions, total=False):
    sandboxes: int
    language: str
    # The arguments of each case that does not have them.
    defaults: Mapping[str, Any]
    preload: Sequence[str]
    # These two make the files that all cases share.
    setup: str | Sequence[str]
    files: Mapping[str, str | bytes]
    setup_timeout_seconds: float


class ExecOptions(ProcessOptions, CaseOptions, total=False):
    terminal: Terminal
    env: Mapping[str, str]


class WorkOptions(ProcessOptions, total=False):
    language: str
    command: Sequence[str]
    args: Sequence[str]
    files: Mapping[str, str | bytes]
    outputs: Sequence[str]
    standalone: bool
    display: bool


class SessionRunOptions(WorkOptions, CaseOptions, total=False):
    env: Mapping[str, str]


class RunOptions(ShapeOptions, WorkOptions, JudgingOptions, total=False):
    name: str
    # A value may also be a manifest's valueFrom, such as {"secretKeyRef": {"name": "a", "key": "b"}}.
    env: Mapping[str, str | Mapping[str, Any]]
    start_timeout_seconds: int
    ttl_seconds_after_finished: int
    session_name: str
    upload: Sequence[LocalPath]
    download: Sequence[str]
    download_to: LocalPath
    max_download_bytes: int
    # These are as in a manifest, with the fields' names in snake case.
    cases: Sequence[Mapping[str, Any]]
    case_limits: Mapping[str, Any]
    setup: str | Sequence[str]


def given(options: Mapping[str, Any], allowed: type) -> Object:
    """Return the options that are not None. Unknown ones raise, so that a misspelt limit is never ignored."""
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name in ("command", "args", "outputs", "upload", "download", "allow", "presets", "credentials", "preload"):
        if isinstance(options.get(name), str | os.PathLike):
            raise TypeError(f"{name} must be a list")
    return {name: value for name, value in options.items() if value is not None}
