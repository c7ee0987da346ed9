"""Work inside a SandboxSession. None of it passes through the operator or etcd."""

import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Unpack

from sandboxrun.client.attach.downloads import DEFAULT_MAX_BYTES, MAX_ENTRIES, Download, too_large
from sandboxrun.client.attach.messages import checked, parse_message, plain_path, result_from_runner
from sandboxrun.client.attach.output import Output
from sandboxrun.client.attach.uploads import Upload, file_frames, input_frames
from sandboxrun.client.calls.allow_lists import edit_allow_list
from sandboxrun.client.calls.run_status import denied_hosts
from sandboxrun.client.errors import InvalidRequestError, NotFoundError, SandboxLostError, TransferError
from sandboxrun.client.kube.cluster import SESSIONS
from sandboxrun.client.line import Line, local_error, raise_for_answer
from sandboxrun.client.options import (
    CHUNK_BYTES,
    ExecOptions,
    Input,
    LocalPath,
    SessionRunOptions,
    chunks,
    given,
    in_base64,
)
from sandboxrun.client.results import FileInfo, RunResult, Transfer
from sandboxrun.common.constants import MIB, WORKSPACE, Object
from sandboxrun.protocol.frames import Frame, Kind

MAX_READ_BYTES = 256 * MIB


def build_job(options: Object) -> Object:
    working_dir = posixpath.join(WORKSPACE, options.get("working_dir", ""))
    timeout, variables = options.get("timeout_seconds"), dict(options.get("env", {}))
    if timeout is not None and not (isinstance(timeout, int) and 0 < timeout < 2**31):
        raise InvalidRequestError(
            "Invalid", f"timeout_seconds is {timeout}. Use a whole number from 1, or leave it out."
        )
    command = [*options.get("command", []), *options.get("args", [])]
    if any("\0" in word for word in [*command, *variables, *variables.values()]) or any(
        not name or "=" in name for name in variables
    ):
        raise InvalidRequestError("Invalid", "No argument or variable can hold a NUL, and no variable's name a '='.")
    return {
        "command": command,
        "env": variables,
        "workingDir": working_dir,
        "files": [
            {"path": posixpath.join(working_dir, path), "content": in_base64(content)}
            for path, content in options.get("files", {}).items()
        ],
        "outputs": list(options.get("outputs", [])),
        "limits": {"timeoutSeconds": timeout or 0},
    }


class Session:
    """Get one from a `Client`. It may be used from several threads. Relative paths are under `/workspace`."""

    def __init__(self, line: Line) -> None:
        self._line = line

    @property
    def name(self) -> str:
        return self._line.name

    @property
    def status(self) -> Mapping[str, Any]:
        """The SandboxSession's, as it was last seen."""
        return dict(self._line.stored["status"])

    def run(self, code: str | None = None, **options: Unpack[SessionRunOptions]) -> RunResult:
        """Run code in its turn. Python's variables carry over from run to run."""
        settings = given(options, SessionRunOptions)
        if (code is None) == ("command" not in settings):
            raise InvalidRequestError("Invalid", "Give exactly one of code and command.")
        job = build_job(settings) | {"stdin": in_base64(b"".join(chunks(settings.get("stdin", b""))))}
        if code is not None:
            how = {"language": settings.get("language", ""), "standalone": settings.get("standalone", False)}
            job["source"] = how | {"display": settings.get("display", False)} | {"text": in_base64(code)}
        return self._execute({"operation": "run", "job": job}, settings, None)

    def exec(self, command: str | Sequence[str], **options: Unpack[ExecOptions]) -> RunResult:
        """Run a command beside whatever else is going on. A string is for `sh -c`. There is no default timeout."""
        settings = given(options, ExecOptions)
        if not command:
            raise InvalidRequestError("Invalid", "The command is empty.")
        job = build_job(settings | {"command": ["sh", "-c", command] if isinstance(command, str) else command})
        stdin = settings.get("stdin", b"")
        if isinstance(stdin, str | bytes) and len(stdin) <= CHUNK_BYTES:
            return self._execute({"operation": "exec", "job": job | {"stdin": in_base64(stdin)}}, settings, None)
        return self._execute({"operation": "exec", "job": job, "streamInput": True}, settings, stdin)

    def write(self, path: str, content: Input, *, executable: bool = False) -> None:
        """Folders are made as needed, and the file appears whole or not at all."""
        self._send(path, "", file_frames("", content, executable=executable))

    def read(self, path: str, *, max_bytes: int = MAX_READ_BYTES) -> bytes:
        content = bytearray()
        with self._line.operate({"operation": "read", "path": path}) as operation:
            for frame in operation:
                content += frame.payload if frame.kind == Kind.OUT else b""
                if len(content) > max_bytes:
                    raise too_large(max_bytes)
        raise_for_answer(operation.answer)
        return bytes(content)

    def list_files(self, path: str = ".") -> list[FileInfo]:
        """What is directly in a folder."""
        found: list[FileInfo] = []
        with self._line.operate({"operation": "list", "path": path}) as operation:
            for entry in (parse_message(frame.payload) for frame in operation):
                name = plain_path(checked(entry, "path", ""))
                found.append(FileInfo(name, checked(entry, "type", "")[:10], checked(entry, "bytes", 0)))
                if len(found) > MAX_ENTRIES:
                    raise TransferError("TooLarge", f"The folder has over {MAX_ENTRIES} entries. Use exec.")
        raise_for_answer(operation.answer)
        return found

    def upload(self, source: LocalPath, destination: str = ".") -> Transfer:
        """Copy a file or folder in, as `cp -r` does. A source that ends in `/.` stands for what is in it."""
        upload = Upload(Path(source))
        name = os.path.basename(os.fspath(source).rstrip("/" + os.sep))
        try:
            upload.root.stat()
            self._send(destination, "" if name in (".", "..") else name, upload.frames())
        except OSError as error:
            raise local_error(error) from None
        return upload.summary()

    def download(self, source: str, destination: LocalPath = ".", *, max_bytes: int = DEFAULT_MAX_BYTES) -> Transfer:
        """Copy a file or folder out, as `cp -r` does. Links and `.git` are skipped."""
        name, root = posixpath.basename(source.rstrip("/")), Path(destination)
        inside = name not in ("", ".", "..") and (root.is_dir() or os.fspath(destination).endswith(("/", os.sep)))
        download = Download(root / name if inside else root, [], max_bytes, root_is_users=not inside)
        return self._receive({"path": source}, download)

    def download_matching(
        self,
        globs: Sequence[str],
        destination: LocalPath = ".",
        *,
        under: str = ".",
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> Transfer:
        """Copy out what the globs match under a folder, with the paths that it has there."""
        download = Download(Path(destination), checked_globs(globs), max_bytes, root_is_users=True)
        return self._receive({"path": under, "globs": list(globs)}, download)

    def set_allowed_hosts(self, hosts: Sequence[str]) -> None:
        """Replaces `network.allow`. Within seconds the proxy follows, and cuts what it no longer covers."""
        if isinstance(hosts, str):
            raise TypeError("hosts must be a list")
        edit_allow_list(self._line.cluster, self.name, lambda _: hosts)

    def denied_hosts(self) -> Mapping[str, int]:
        """How often the proxy has refused each HOST:PORT, as of about a second ago."""
        return denied_hosts(self._line.cluster.get(SESSIONS, self.name)["status"])

    def suspend(self) -> None:
        """Remove the Pod and keep the files. It needs `storage`."""
        self.close()
        self._line.stored = self._line.cluster.edit(SESSIONS, self.name, {"suspend": True})
        if self._line.settle() != "Suspended":
            self._line.await_ready()

    def resume(self) -> None:
        self._line.stored = self._line.cluster.edit(SESSIONS, self.name, {"suspend": None})
        self._line.await_ready()

    def delete(self) -> None:
        """End the session, with its processes and files."""
        # A conflict means that the name is another session's by now.
        with closing(self), suppress(NotFoundError, InvalidRequestError):
            self._line.cluster.delete(SESSIONS, self.name, self._line.stored["metadata"]["uid"])

    def close(self) -> None:
        """Drop the idle connections. The session lives on, and can still be used."""
        self._line.close()

    def _execute(self, request: Object, settings: Object, stdin: Input | None) -> RunResult:
        output = Output(settings)
        try:
            with self._line.operate(request) as operation:
                if stdin is not None:
                    operation.feed(input_frames(stdin))
                output.take(operation)
        except SandboxLostError as error:
            error.result = output.added_to(RunResult(error.reason, error.message, state_lost=True))
            if error.reason == "OutOfMemory":
                return error.result
            raise
        return output.added_to(result_from_runner(raise_for_answer(operation.answer)))

    def _send(self, path: str, name: str, frames: Iterable[Frame]) -> None:
        with self._line.operate({"operation": "upload", "path": path, "name": name}) as operation:
            operation.feed(frames)
            operation.wait()
        raise_for_answer(operation.answer)

    def _receive(self, request: Object, download: Download) -> Transfer:
        try:
            with closing(download):
                with self._line.operate({"operation": "download", **request}) as operation:
                    download.take(operation)
                raise_for_answer(operation.answer)
                return download.complete()
        except OSError as error:
            raise local_error(error) from None


def checked_globs(globs: Sequence[str]) -> Sequence[str]:
    if isinstance(globs, str) or not globs:
        raise TypeError("globs must be a list that is not empty")
    for glob in globs:
        if glob.startswith("/") or posixpath.normpath(glob) == "." or ".." in glob.split("/"):
            raise InvalidRequestError(
                "Invalid", f"The glob {glob!r} must lie under the folder. For all of it, use '**'."
            )
    return globs
