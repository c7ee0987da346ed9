"""Builds the manifests that the SDK's keyword arguments stand for. No I/O."""

import base64
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Unpack

from sandboxrun.client.errors import InvalidRequestError
from sandboxrun.client.kube.bodies import require_storable
from sandboxrun.client.kube.cluster import checked_name
from sandboxrun.client.options import RunOptions, SessionOptions, ShapeOptions, given
from sandboxrun.common.constants import API_VERSION, KIB, Object
from sandboxrun.common.credentials import parse_credential

RESOURCES = ("cpu", "memory", "processes", "scratch", "disk")
SHAPE_FIELDS = ("className", "image", "size", "resources", "mounts", "network", "privileges")
MAX_INLINE_STDIN = 128 * KIB
STREAMING_OPTIONS = ("upload", "download", "on_stdout", "on_stderr")
# A session that was made for one run outlives a killed client by this long.
SHORT_SESSION_IDLE_SECONDS = 60


@dataclass(frozen=True)
class RunPlan:
    """What `Client.run` would create."""

    run: Object
    # The short session that the run needs, if any.
    session: Object | None = None
    # True if input and output go straight to a session, and not through the SandboxRun.
    streamed: bool = False


def plan_run(code: str | None = None, **options: Unpack[RunOptions]) -> RunPlan:
    """The manifests that `Client.run` would create with these arguments. It needs no cluster."""
    settings = given(options, RunOptions)
    text = _inline_stdin(settings.get("stdin", ""))
    work = settings | {"stdin": text or None}
    if "cases" in settings and (text is None or any(settings.get(name) for name in STREAMING_OPTIONS)):
        raise InvalidRequestError("Invalid", "A run with cases takes no stdin, listener, upload or download.")
    if text is not None and not any(settings.get(name) for name in STREAMING_OPTIONS):
        return RunPlan(_run_manifest(code, work))
    in_kernel = settings.get("display") or (
        "session_name" in settings and not (settings.get("standalone") or "user" in settings)
    )
    if text is None and code is not None and in_kernel:
        message = "A notebook cell takes no stdin that is large, binary or still open. Run the code standalone."
        raise InvalidRequestError("Invalid", message)
    if "session_name" in settings:
        return RunPlan(_run_manifest(code, work), streamed=True)
    shape: Object = {name: work.pop(name) for name in ShapeOptions.__annotations__ if name in work}
    life: Object = {"language": settings.get("language"), "idle_timeout_seconds": SHORT_SESSION_IDLE_SECONDS}
    session = plan_session(**shape, **life)
    work |= {name: shape.get(name) for name in ("labels", "owner")} | {"session_name": session["metadata"]["name"]}
    work["standalone"] = (code is not None and not settings.get("display")) or None
    return RunPlan(_run_manifest(code, work), session, streamed=True)


def streamed_plan(run: Object) -> RunPlan:
    """The plan that streams the output of a run's manifest, as `plan_run` does for a listener."""
    spec = dict(run["spec"])
    if "sessionName" in spec:
        return RunPlan(run, streamed=True)
    shape = {name: spec.pop(name) for name in SHAPE_FIELDS if name in spec}
    shape |= _fields(spec, "language") | {"idleTimeoutSeconds": SHORT_SESSION_IDLE_SECONDS}
    metadata = run["metadata"] | {"name": new_name("session")}
    spec["sessionName"] = metadata["name"]
    if "code" in spec and not spec.get("display"):
        spec["standalone"] = True
    session = run | {"kind": "SandboxSession", "metadata": metadata, "spec": shape}
    return RunPlan(run | {"spec": spec}, session, streamed=True)


def plan_session(name: str | None = None, **options: Unpack[SessionOptions]) -> Object:
    """The manifest that `Client.create_session` would create with these arguments. It needs no cluster."""
    settings = given(options, SessionOptions)
    spec = _fields(settings, "language", "idle_timeout_seconds", "lifetime_seconds", "on_pod_loss", "idle_action")
    if "storage" in settings:
        spec.setdefault("onPodLoss", "Suspend")
    spec["storage"] = _fields(settings, "storage_class_name") | (
        {"size": settings["storage"]} if "storage" in settings else {}
    )
    return _manifest("SandboxSession", name or new_name("session"), settings, spec)


def as_bytes(content: str | bytes) -> bytes:
    return content.encode(errors="surrogateescape") if isinstance(content, str) else content


def in_base64(content: str | bytes) -> str:
    return base64.b64encode(as_bytes(content)).decode()


def _inline_stdin(stdin: object) -> str | None:
    """Returns stdin as text if a spec can carry it, and otherwise None."""
    if isinstance(stdin, str | bytes) and len(data := as_bytes(stdin)) <= MAX_INLINE_STDIN:
        with suppress(UnicodeDecodeError):
            return data.decode()
    return None


def _run_manifest(code: str | None, options: Object) -> Object:
    """`stdin` must be text by now."""
    copied = ("language", "stdin", "working_dir", "timeout_seconds", "session_name", "standalone", "display", "user")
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
    spec |= _case_fields(options)
    return _manifest("SandboxRun", options.get("name") or new_name("run"), options, {"code": code} | spec)


def _case_fields(options: Object) -> Object:
    checker, setup = options.get("checker", {}), options.get("setup", [])
    if "cases" in options and not options["cases"]:
        raise InvalidRequestError("Invalid", "cases is empty.")
    return {
        "cases": [_fields(dict(case), *case) for case in options.get("cases", [])],
        "caseLimits": _fields(limits := dict(options.get("case_limits", {})), *limits),
        "compare": options["compare"].title() if "compare" in options else None,
        "checker": {"code": checker} if isinstance(checker, str) else _fields(dict(checker), *checker),
        "setup": ["sh", "-c", setup] if isinstance(setup, str) else list(setup),
        "preload": list(options.get("preload", [])),
    }


def new_name(prefix: str) -> str:
    """The client picks each name, so that a repeated create collides with the first and makes no second object."""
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
    if "privileges" in options:
        spec["privileges"] = str(options["privileges"]).title()
    amounts = _fields(options, *RESOURCES)
    spec["resources"] = {key: str(amount) if isinstance(amount, float) else amount for key, amount in amounts.items()}
    spec["mounts"] = [dict(mount) for mount in options.get("mounts", [])]
    spec["network"] = _network(options)
    metadata: Object = {"name": checked_name(name)} | (
        {"labels": dict(options["labels"])} if options.get("labels") else {}
    )
    metadata |= {"ownerReferences": [dict(options["owner"])]} if options.get("owner") else {}
    spec = {key: value for key, value in spec.items() if value not in (None, [], {})}
    manifest = {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
    require_storable(manifest)
    return manifest
