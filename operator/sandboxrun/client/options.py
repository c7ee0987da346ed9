"""The keyword arguments of the SDK, and the manifests that they stand for."""

import base64
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from sandboxrun.client.errors import InvalidRequestError
from sandboxrun.client.kube.cluster import checked_name
from sandboxrun.common.constants import API_VERSION, KIB, Object
from sandboxrun.common.credentials import parse_credential

CHUNK_BYTES = 256 * KIB
RESOURCES = ("cpu", "memory", "processes", "scratch")
LocalPath = str | os.PathLike[str]
Input = str | bytes | Iterable[bytes]
Listener = Callable[[bytes], object]


class ShapeOptions(TypedDict, total=False):
    class_name: str
    image: str
    size: str
    cpu: str | float
    memory: str | int
    processes: int
    scratch: str | int
    # As in a manifest, such as {"claimName": "data", "path": "/data"}.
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


class ProcessOptions(TypedDict, total=False):
    stdin: Input
    working_dir: str
    timeout_seconds: int
    on_stdout: Listener
    on_stderr: Listener


class ExecOptions(ProcessOptions, total=False):
    env: Mapping[str, str]


class WorkOptions(ProcessOptions, total=False):
    language: str
    command: Sequence[str]
    args: Sequence[str]
    files: Mapping[str, str | bytes]
    outputs: Sequence[str]
    standalone: bool
    display: bool


class SessionRunOptions(WorkOptions, total=False):
    env: Mapping[str, str]


class RunOptions(ShapeOptions, WorkOptions, total=False):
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


def given(options: Mapping[str, Any], allowed: type) -> Object:
    """Checks what a type checker would, as a misspelt limit must not be dropped in silence."""
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name in ("command", "args", "outputs", "upload", "download", "allow", "presets", "credentials"):
        if isinstance(options.get(name), str | os.PathLike):
            raise TypeError(f"{name} must be a list")
    return {name: value for name, value in options.items() if value is not None}


def as_bytes(content: str | bytes) -> bytes:
    return content.encode(errors="surrogateescape") if isinstance(content, str) else content


def in_base64(content: str | bytes) -> str:
    return base64.b64encode(as_bytes(content)).decode()


def chunks(source: Input) -> Iterator[bytes]:
    # A file iterates by lines, which may be of any length.
    read = getattr(source, "read1", None) or getattr(source, "read", None)
    if read:
        yield from map(as_bytes, iter(lambda: read(CHUNK_BYTES) or b"", b""))
        return
    for piece in map(as_bytes, [source] if isinstance(source, str | bytes) else source):
        yield from (piece[start : start + CHUNK_BYTES] for start in range(0, len(piece), CHUNK_BYTES))


def require_text(value: object) -> None:
    """JSON would turn a stray byte of an argument into a replacement mark without a word."""
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidRequestError("Invalid", f"{value[:60]!r} is not UTF-8. Pass such bytes in a file.") from None
    elif isinstance(value, Mapping):
        require_text([*value.keys(), *value.values()])
    elif isinstance(value, list):
        for item in value:
            require_text(item)


def run_manifest(code: str | None, options: Object) -> Object:
    """`stdin` must be text by now."""
    copied = ("language", "stdin", "working_dir", "timeout_seconds", "session_name", "standalone", "display")
    spec = _fields(options, *copied, "start_timeout_seconds", "ttl_seconds_after_finished")
    spec |= {name: list(options[name]) for name in ("command", "args", "outputs") if options.get(name)}
    spec["env"] = [
        {"name": name, "value": value} if isinstance(value, str) else {"name": name, "valueFrom": value}
        for name, value in options.get("env", {}).items()
    ]
    spec["files"] = [
        {"path": path} | ({"content": content} if isinstance(content, str) else {"contentBase64": in_base64(content)})
        for path, content in options.get("files", {}).items()
    ]
    return _manifest("SandboxRun", options.get("name") or new_name("run"), options, {"code": code} | spec)


def session_manifest(name: str | None, options: Object) -> Object:
    spec = _fields(options, "language", "idle_timeout_seconds", "lifetime_seconds")
    spec["storage"] = _fields(options, "storage_class_name") | (
        {"size": options["storage"]} if "storage" in options else {}
    )
    return _manifest("SandboxSession", name or new_name("session"), options, spec)


def new_name(prefix: str) -> str:
    """Ours and not the server's, so that a repeated request collides with the first."""
    return f"{prefix}-{os.urandom(6).hex()}"


def _fields(options: Object, *names: str) -> Object:
    def camel(name: str) -> str:
        first, *rest = name.split("_")
        return first + "".join(map(str.title, rest))

    return {camel(name): options[name] for name in names if name in options}


def _network(options: Object) -> Object:
    network: Object = {name: list(options[name]) for name in ("allow", "presets") if name in options}
    try:
        if named := options.get("credentials"):
            network["credentials"] = [parse_credential(each) if isinstance(each, str) else dict(each) for each in named]
    except ValueError as error:
        raise InvalidRequestError("Invalid", str(error)) from None
    return network | ({"mode": options["network"]} if "network" in options else {})


def _manifest(kind: str, name: str, options: Object, spec: Object) -> Object:
    spec |= _fields(options, "class_name", "image", "size")
    amounts = _fields(options, *RESOURCES)
    spec["resources"] = {key: str(amount) if isinstance(amount, float) else amount for key, amount in amounts.items()}
    spec["mounts"] = [dict(mount) for mount in options.get("mounts", [])]
    spec["network"] = _network(options)
    metadata: Object = {"name": checked_name(name)} | (
        {"labels": dict(options["labels"])} if options.get("labels") else {}
    )
    metadata |= {"ownerReferences": [dict(options["owner"])]} if options.get("owner") else {}
    spec = {key: value for key, value in spec.items() if value not in (None, [], {})}
    require_text(spec)
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
