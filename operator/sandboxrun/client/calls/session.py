"""The one implementation of the methods of `Session` and `AsyncSession`."""

import asyncio
import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Unpack

from sandboxrun.client.attach.downloads import DEFAULT_MAX_BYTES, MAX_ENTRIES, Download, too_large
from sandboxrun.client.attach.inputs import input_frames, read_whole
from sandboxrun.client.attach.messages import (
    checked,
    json_frame,
    parse_message,
    plain_path,
    raise_for_answer,
    result_from_runner,
)
from sandboxrun.client.attach.operation import Frames, Operation
from sandboxrun.client.attach.output import Output
from sandboxrun.client.attach.remote import RemoteSession, is_stalled, phase_of
from sandboxrun.client.attach.uploads import Upload, file_frames
from sandboxrun.client.calls import tokens
from sandboxrun.client.calls.allow_lists import edit_allow_list
from sandboxrun.client.calls.jobs import build_command, build_job
from sandboxrun.client.calls.processes import ProcessCalls, only_state_in, states_in
from sandboxrun.client.calls.run_status import denied_hosts
from sandboxrun.client.errors import (
    InvalidRequestError,
    NotFoundError,
    NotStartedError,
    SandboxLostError,
    TransferError,
    local_error,
)
from sandboxrun.client.kube.cluster import SESSIONS
from sandboxrun.client.kube.gateway import GatewayCluster
from sandboxrun.client.manifests import in_base64
from sandboxrun.client.options import (
    MAX_SNAPSHOT_BYTES,
    CaseOptions,
    ExecOptions,
    Input,
    Listener,
    LocalPath,
    SessionRunOptions,
    SpawnOptions,
    given,
)
from sandboxrun.client.results import FileInfo, Port, RunResult, Transfer
from sandboxrun.client.runtime.bridge import caller
from sandboxrun.client.runtime.workers import run_brief
from sandboxrun.client.terminal import Terminal
from sandboxrun.common.constants import HOME, KIB, MIB, Object
from sandboxrun.protocol.frames import Kind

MAX_READ_BYTES = 256 * MIB
# A command's larger stdin is streamed, so that the runner does not hold it while the command is queued.
MAX_INLINE_STDIN = 16 * KIB


class SessionCalls:
    def __init__(self, remote: RemoteSession) -> None:
        self.remote = remote

    async def run(self, code: str | None = None, **options: Unpack[SessionRunOptions]) -> RunResult:
        """Run code in its turn. Python's variables carry over from run to run, unless it is `isolated`."""
        settings = given(options, SessionRunOptions)
        if _is_case(settings):
            return await self._run_case(settings | {"code": code})
        if (code is None) == ("command" not in settings):
            raise InvalidRequestError("Invalid", "Give exactly one of code and command.")
        self._check_user(settings)
        job = build_job(settings) | {"stdin": in_base64(await read_whole(settings.get("stdin", b"")))}
        if code is not None:
            how = {"language": settings.get("language", ""), "standalone": settings.get("standalone", False)}
            job["source"] = how | {"display": settings.get("display", False)} | {"text": in_base64(code)}
        return await self._execute({"operation": "run", "job": job}, settings)

    async def exec(self, command: str | Sequence[str], **options: Unpack[ExecOptions]) -> RunResult:
        """Run a command beside whatever else is going on. A string is for `sh -c`. There is no default timeout."""
        settings = given(options, ExecOptions)
        if _is_case(settings):
            return await self._run_case(settings | {"command": command})
        self._check_user(settings)
        job = build_command(command, settings)
        request: Object = {"operation": "exec", "job": job, "reportStart": "timeout_seconds" in settings}
        if terminal := settings.get("terminal"):
            job["env"].setdefault("TERM", "xterm")
            return await self._execute(request | {"terminal": terminal._size, "streamInput": True}, settings)
        stdin = settings.get("stdin", b"")
        if isinstance(stdin, str | bytes) and len(stdin) <= MAX_INLINE_STDIN:
            return await self._execute(request | {"job": job | {"stdin": in_base64(stdin)}}, settings)
        return await self._execute(request | {"streamInput": True}, settings)

    async def spawn(self, command: str | Sequence[str], options: SpawnOptions, **fields: object) -> ProcessCalls:
        """`fields` are further ones of the runner's request: `terminal`, `paced` and `note`."""
        settings = given(options, SpawnOptions)
        self._check_user(settings)
        job = build_command(command, settings) | {"stdin": in_base64(await read_whole(settings.get("stdin", b"")))}
        answer = await self._ask({"operation": "spawn", "job": job, "closeInput": "stdin" in settings} | fields)
        if ending := raise_for_answer(answer):
            failed = result_from_runner(ending)
            raise NotStartedError(failed.reason, failed.message)
        return ProcessCalls(self.remote, only_state_in(answer))

    async def run_in_context(self, context: str, code: str, **options: Unpack[SessionRunOptions]) -> RunResult:
        """A cell in an interpreter of that name. Its error and its data come as further formats of its results."""
        job = build_job(settings := given(options, SessionRunOptions))
        job["source"] = {"language": settings.get("language", ""), "display": True, "text": in_base64(code)}
        return await self._execute({"operation": "run", "job": job, "context": context, "detailed": True}, settings)

    async def reset_context(self, context: str) -> None:
        raise_for_answer(await self._ask({"operation": "reset", "context": context}))

    async def processes(self) -> list[ProcessCalls]:
        return [ProcessCalls(self.remote, state) for state in states_in(await self._ask({"operation": "processes"}))]

    async def get_process(self, process_id: str) -> ProcessCalls:
        return ProcessCalls(self.remote, only_state_in(await self._ask({"operation": "process", "id": process_id})))

    async def connect(self, port: int, *, send: Input, on_data: Listener) -> None:
        """Connect to a TCP port on the sandbox's loopback, and relay both ways until the server there closes."""
        if not (isinstance(port, int) and 0 < port < 2**16):
            raise InvalidRequestError("Invalid", f"The port is {port!r}. Use a whole number from 1 to 65535.")
        async with self.remote.operate({"operation": "connect", "port": port}) as operation:
            operation.feed(input_frames(send))
            await Output({"on_stdout": on_data}).read_from(operation)
        raise_for_answer(operation.answer)

    async def keep_alive(self, *, on_open: Callable[[], object] | None = None) -> None:
        """Keep the session from being idle until this call is interrupted. It raises when the session ends.

        `on_open` is called like a listener, once the session is reached.
        """
        async with self.remote.operate({"operation": "watch"}) as operation:
            if on_open:
                await caller().ask(on_open)
            await operation.wait()

    async def write(self, path: str, content: Input, *, executable: bool = False) -> None:
        """Write a file, whole or not at all. Folders are made as needed, and a file that exists keeps its mode."""
        await self._send(path, "", file_frames(content, executable=executable))

    async def read(self, path: str, *, max_bytes: int = MAX_READ_BYTES, on_data: Listener | None = None) -> bytes:
        """A file's content. With the listener `on_data`, that gets it piece by piece, and nothing is kept."""
        content, size = bytearray(), 0
        async with self.remote.operate({"operation": "read", "path": path}) as operation:
            while frames := await operation.read():
                for piece in (frame.payload for frame in frames if frame.kind == Kind.OUT):
                    if (size := size + len(piece)) > max_bytes:
                        raise too_large(max_bytes)
                    await caller().ask(on_data, piece) if on_data else content.extend(piece)
        raise_for_answer(operation.answer)
        return bytes(content)

    async def list_files(self, path: str = ".") -> list[FileInfo]:
        """The entries that are directly in a folder."""
        found: list[FileInfo] = []
        async with self.remote.operate({"operation": "list", "path": path}) as operation:
            while frames := await operation.read():
                for entry in (parse_message(frame.payload) for frame in frames):
                    name = plain_path(checked(entry, "path", ""))
                    found.append(FileInfo(name, checked(entry, "type", "")[:10], checked(entry, "bytes", 0)))
                if len(found) > MAX_ENTRIES:
                    raise TransferError("TooLarge", f"The folder has over {MAX_ENTRIES} entries. Use exec.")
        raise_for_answer(operation.answer)
        return found

    async def upload(self, source: LocalPath, destination: str = ".") -> Transfer:
        """Copy a file or folder in, as `cp -a` does. A source that ends in `/.` stands for what is in it."""
        source = os.path.expanduser(source)  # noqa: ASYNC240 - it reads a variable
        upload = Upload(Path(source))
        name = os.path.basename(os.fspath(source).rstrip("/" + os.sep))
        try:
            await run_brief(upload.root.stat)
            await self._send(destination, "" if name in (".", "..") else name, upload.frames())
        except OSError as error:
            raise local_error(error) from None
        return upload.summary()

    async def download(
        self, source: str, destination: LocalPath = ".", *, max_bytes: int = DEFAULT_MAX_BYTES
    ) -> Transfer:
        """Copy a file or folder out, as `cp -a` does. `.git`, and links that lead out of the copy, are skipped."""
        name, root = posixpath.basename(HOME if source.rstrip("/") == "~" else source.rstrip("/")), _local(destination)
        is_folder = os.fspath(destination).endswith(("/", os.sep)) or await run_brief(root.is_dir)
        inside = is_folder and name not in ("", ".", "..")
        download = Download(root / name if inside else root, [], max_bytes, user_chose_root=not inside)
        return await self._receive({"path": source}, download)

    async def download_matching(
        self,
        globs: Sequence[str],
        destination: LocalPath = ".",
        *,
        under: str = ".",
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> Transfer:
        """Copy out what the globs match under a folder, with the paths that it has there."""
        download = Download(_local(destination), checked_globs(globs), max_bytes, user_chose_root=True)
        return await self._receive({"path": under, "globs": list(globs)}, download)

    async def set_allowed_hosts(self, hosts: Sequence[str]) -> None:
        """Replace `network.allow`. Within seconds the proxy follows, and cuts connections that it no longer allows."""
        await self._edit_hosts(hosts, lambda _: hosts)

    async def add_allowed_hosts(self, hosts: Sequence[str]) -> None:
        """Add hosts to `network.allow`, without undoing an edit that somebody makes at the same time."""
        await self._edit_hosts(hosts, lambda listed: [host for host in listed if host not in hosts] + list(hosts))

    async def remove_allowed_hosts(self, hosts: Sequence[str]) -> None:
        """Take hosts off `network.allow`. Raises if one of them is not on it."""

        def without(listed: list[str]) -> list[str]:
            if absent := set(hosts) - set(listed):
                message = f"{min(absent)} is not in spec.network.allow, which has: {', '.join(listed) or 'none'}."
                raise InvalidRequestError("Invalid", message)
            return [host for host in listed if host not in hosts]

        await self._edit_hosts(hosts, without)

    async def denied_hosts(self) -> Mapping[str, int]:
        """How often the proxy has refused each HOST:PORT, as of about a second ago."""
        return denied_hosts((await self.remote.cluster.get(SESSIONS, self.remote.name))["status"])

    async def scoped_kubeconfig(self, seconds: int = 3600) -> Object:
        """A kubeconfig whose token can attach to this session and do nothing else. It dies with the session."""
        return await tokens.scoped_kubeconfig(self.remote, seconds)

    async def token(self, permissions: Sequence[str], *, seconds: int = 300) -> str:
        """A token of the gateway's for this session alone, with any of "exec", "read", "write" and "ports"."""
        wanted = {"permissions": permissions, "seconds": seconds}
        return str((await self._ask_gateway("POST", "tokens", wanted))["token"])

    async def publish_port(self, port: int, *, public: bool = False, seconds: int | None = None) -> Port:
        """Serve a port at a URL of the gateway's. Its `link` lets a browser in, by default for 8 hours."""
        wanted = {"public": public} | ({"seconds": seconds} if seconds else {})
        return _port(await self._ask_gateway("PUT", f"ports/{port:d}", wanted))

    async def unpublish_port(self, port: int) -> None:
        """Stop serving a port, and cut its connections."""
        await self._ask_gateway("DELETE", f"ports/{port:d}")

    async def ports(self) -> list[Port]:
        """The published ports."""
        return list(map(_port, (await self._ask_gateway("GET", "ports"))["items"]))

    async def export(self, destination: LocalPath, *, max_bytes: int = MAX_SNAPSHOT_BYTES) -> None:
        """Write a snapshot to a file, whole or not at all. `create_session(source=...)` starts from it."""
        from sandboxrun.client.calls import snapshots

        await snapshots.export(self.remote, destination, max_bytes)

    async def save(self, image: str, *, whole: bool = False, max_bytes: int = MAX_SNAPSHOT_BYTES) -> str:
        """Push a snapshot as an image, with the program crane. Returns the image's name with its digest.

        With `whole`, the image is one layer, and the session's own image need not be in a registry.
        """
        from sandboxrun.client.calls import snapshots

        return await snapshots.save(self.remote, image, max_bytes, whole=whole)

    async def suspend(self) -> None:
        """Remove the Pod and keep the files. The session must have `storage`.

        If a session with privileges cannot save its snapshot, this raises, and the session goes on.
        """
        self.remote.close()
        had_pod = "sandbox" in (await self._set_suspend(True)).get("status", {})
        phase, status = await self.remote.settle(), self.remote.stored["status"]
        if status["reason"] == "SnapshotFailed":
            await self.resume()
            advice = "The session goes on as it was. Delete files, or export it and make one with more storage."
            raise TransferError("SnapshotFailed", f"No snapshot was saved: {status['snapshotError']}. {advice}")
        if phase != "Suspended":
            await self.remote.await_ready()
        if had_pod and (error := status.get("snapshotError")):
            raise TransferError("SnapshotFailed", f"No snapshot was saved: {error}. {status['message']}")

    async def resume(self) -> None:
        """Give a suspended session a Pod again, and wait until it is ready. After a failed resume, it tries anew."""
        stored = await self._set_suspend(None)
        has_failed = is_stalled(stored) and phase_of(stored) == "Pending" and "startTime" in stored["status"]
        # After that, or the loss of its Pod, only a change of the spec tells the operator to go on.
        if has_failed or phase_of(stored) == "Suspended":
            try:
                await self._set_suspend(True, if_still=stored)
            except InvalidRequestError as error:
                if error.reason != "Conflict":
                    raise
                # It may be ready by now, and must then keep its Pod.
                await self.resume()
                return
            if has_failed:
                # The Pod that failed must be gone first.
                await self.remote.settle()
            await self._set_suspend(None)
        await self.remote.await_ready()

    async def delete(self) -> None:
        """End the session, with its processes and files."""
        # A conflict means that another session has this name by now.
        with closing(self.remote), suppress(NotFoundError, InvalidRequestError):
            await self.remote.cluster.delete(SESSIONS, self.remote.name, self.remote.stored["metadata"]["uid"])

    async def close(self) -> None:
        """Drop the idle connections. The session lives on, and can still be used."""
        self.remote.close()

    async def _set_suspend(self, suspend: bool | None, *, if_still: Object | None = None) -> Object:
        remote = self.remote
        remote.stored = await remote.cluster.edit(SESSIONS, remote.name, {"suspend": suspend}, if_still=if_still)
        return remote.stored

    async def _ask_gateway(self, method: str, path: str, body: Object | None = None) -> Object:
        if not isinstance(cluster := self.remote.cluster, GatewayCluster):
            advice = "Make the session with SANDBOXRUN_URL and SANDBOXRUN_API_KEY set, or use port-forward."
            raise InvalidRequestError("Invalid", f"Ports' URLs and sandbox tokens are the gateway's. {advice}")
        await cluster.get_again(SESSIONS, self.remote.stored)
        return await cluster.request(method, f"/v1/sessions/{self.remote.name}/{path}", body)

    def _check_user(self, settings: Object) -> None:
        """An older runner would ignore the user."""
        if "user" in settings and self.remote.stored["spec"].get("privileges", "None") == "None":
            raise InvalidRequestError("Invalid", "Another user needs a session with privileges Root or Engine.")

    async def _run_case(self, settings: Object) -> RunResult:
        from sandboxrun.client.calls.cases import judged, run_case
        from sandboxrun.client.cases import plan_case

        live: Object = {name: settings.pop(name) for name in ("on_stdout", "on_stderr") if name in settings}
        if "on_stdout" in live and settings.keys() & {"expected_stdout", "checker"}:
            raise InvalidRequestError("Invalid", "Output that goes to on_stdout cannot be judged. Leave one out.")
        if "checker" in settings:
            settings["stdin"] = await read_whole(settings.get("stdin", b""))
        if not isinstance(settings.get("stdin", b""), str | bytes):
            live["stdin"] = settings.pop("stdin")
        plan = plan_case(settings)
        return await judged(plan, await run_case(self.remote, plan, live), partial(run_case, self.remote))

    async def _execute(self, request: Object, settings: Object) -> RunResult:
        output = Output(settings)
        try:
            async with self.remote.operate(request) as operation:
                if terminal := settings.get("terminal"):
                    await _open_terminal(terminal, operation, request["terminal"])
                if request.get("streamInput") and "stdin" in settings:
                    operation.feed(input_frames(settings["stdin"]))
                await output.read_from(operation)
        except SandboxLostError as error:
            error.result = output.added_to(RunResult(error.reason, error.message, state_lost=True))
            if error.reason == "OutOfMemory":
                return error.result
            raise
        return output.added_to(result_from_runner(raise_for_answer(operation.answer)))

    async def _ask(self, request: Object) -> Object | None:
        async with self.remote.operate(request) as operation:
            await operation.wait()
        return operation.answer

    async def _send(self, path: str, name: str, frames: Frames) -> None:
        async with self.remote.operate({"operation": "upload", "path": path, "name": name}) as operation:
            operation.feed(frames)
            await operation.wait()
        raise_for_answer(operation.answer)

    async def _receive(self, request: Object, download: Download) -> Transfer:
        try:
            with closing(download):
                async with self.remote.operate({"operation": "download", **request}) as operation:
                    while frames := await operation.read():
                        await run_brief(download.take, frames)
                raise_for_answer(operation.answer)
                return await run_brief(download.complete)
        except OSError as error:
            raise local_error(error) from None

    async def _edit_hosts(self, hosts: Sequence[str], change: Callable[[list[str]], Sequence[str]]) -> None:
        if isinstance(hosts, str):
            raise TypeError("hosts must be a list")
        await edit_allow_list(self.remote.cluster, self.remote.name, change)


async def _open_terminal(terminal: Terminal, operation: Operation, requested_size: Object) -> None:
    loop = asyncio.get_running_loop()

    def send_size() -> None:
        operation.send(json_frame(Kind.RESIZE, terminal._size))

    terminal._on_resize = lambda: loop.call_soon_threadsafe(send_size)
    if terminal._size != requested_size:
        send_size()
    if terminal.on_open:
        await caller().ask(terminal.on_open)


def _port(answer: Object) -> Port:
    return Port(answer["port"], answer["public"], answer["url"], answer.get("link") or answer["url"])


def _is_case(settings: Object) -> bool:
    """Takes `isolated` out of the settings, with `standalone`, which every case is."""
    if not settings.pop("isolated", False):
        if unused := settings.keys() & CaseOptions.__annotations__.keys():
            raise InvalidRequestError("Invalid", f"{min(unused)} needs isolated=True.")
        return False
    settings.pop("standalone", None)
    for name in ("display", "terminal", "working_dir", "user"):
        if settings.pop(name, None):
            raise InvalidRequestError("Invalid", f"An isolated case cannot have {name}.")
    return True


def _local(path: LocalPath) -> Path:
    return Path(os.path.expanduser(path))


def checked_globs(globs: Sequence[str]) -> Sequence[str]:
    if isinstance(globs, str) or not globs:
        raise TypeError("globs must be a list that is not empty")
    for glob in globs:
        if glob.startswith("/") or posixpath.normpath(glob) == "." or ".." in glob.split("/"):
            raise InvalidRequestError(
                "Invalid", f"The glob {glob!r} must lie under the folder. For all of it, use '**'."
            )
    return globs
