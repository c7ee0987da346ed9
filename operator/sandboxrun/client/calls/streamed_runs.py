"""A run whose data is too large for its object: the data goes straight to a session, which is usually made for it."""

import os
import posixpath
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sandboxrun.client.attach.attachment import BrokenOffError
from sandboxrun.client.attach.downloads import DEFAULT_MAX_BYTES
from sandboxrun.client.attach.output import Output
from sandboxrun.client.attach.uploads import input_frames
from sandboxrun.client.calls.run_status import result_of
from sandboxrun.client.calls.runs import await_ending, carry_out
from sandboxrun.client.errors import InvalidRequestError, NotFoundError, SandboxError, SandboxLostError
from sandboxrun.client.interrupts import Scope, current_scope, scope
from sandboxrun.client.kube.cluster import RUNS, Cluster
from sandboxrun.client.line import Line, Progress, local_error
from sandboxrun.client.options import LocalPath
from sandboxrun.client.results import RunResult
from sandboxrun.client.session import Session, checked_globs
from sandboxrun.common.constants import WORKSPACE, Object
from sandboxrun.protocol.frames import Frame, Kind


def check_transfers(options: Object) -> None:
    """Before a sandbox is made for nothing."""
    if options.get("download"):
        checked_globs(options["download"])
    try:
        for path in options.get("upload", []):
            os.stat(path)
    except OSError as error:
        raise local_error(error) from None


def repeat_earlier(cluster: Cluster, manifest: Object, options: Object, progress: Progress) -> RunResult | None:
    """The result of a run that has this name already, as far as its object holds it."""
    try:
        earlier = cluster.get(RUNS, manifest["metadata"]["name"])
    except NotFoundError:
        return None
    ignored = dict.fromkeys(["cancel", *([] if "session_name" in options else ["sessionName", "standalone"])])
    if earlier["spec"] | ignored != manifest["spec"] | ignored:
        raise InvalidRequestError("AlreadyExists", f"Another run named {options['name']} already exists.")
    result = result_of(await_ending(cluster, earlier, progress))
    output = Output(options)
    output.take([Frame(Kind.OUT, result.stdout_bytes), Frame(Kind.ERR, result.stderr_bytes)])
    return replace(
        output.added_to(result), stdout_truncated=result.stdout_truncated, stderr_truncated=result.stderr_truncated
    )


def place_of(source: LocalPath) -> tuple[str, str]:
    """The source as `Session.upload` wants it, and its folder inside. A path under the current folder is kept."""
    path = Path(os.path.normpath(source))
    if path == Path() or os.fspath(source).endswith("/."):
        return f"{path}/.", ""
    return str(path), "" if path.is_absolute() or ".." in path.parts else path.parent.as_posix()


def run_streamed(line: Line, manifest: Object, options: Object, progress: Progress) -> RunResult:
    session, folder = Session(line), posixpath.join(WORKSPACE, options.get("working_dir", ""))
    for source, place in map(place_of, options.get("upload", [])):
        progress(f"Uploading {source}")
        session.upload(source, posixpath.join(folder, place, ""))
    output = Output(options)
    run, heard_all = _follow(line, manifest, options, output, progress)
    try:
        result = output.added_to(result_of(run))
    except SandboxLostError as error:
        error.result = error.result and output.added_to(error.result)
        raise
    if not heard_all and result.exit_code is not None:
        message = (
            f"The connection broke off, so output may be missing. The run {manifest['metadata']['name']} has ended."
        )
        lost = SandboxLostError("ConnectionLost", message)
        lost.result = result
        raise lost
    if options.get("download") and heard_all:
        progress("Downloading")
        limit, destination = options.get("max_download_bytes", DEFAULT_MAX_BYTES), options.get("download_to", ".")
        try:
            downloaded = session.download_matching(options["download"], destination, under=folder, max_bytes=limit)
        except SandboxError as error:
            error.result = result
            raise
        finally:
            progress("")
        result = replace(result, downloaded=downloaded)
    return result


def _follow(line: Line, manifest: Object, options: Object, output: Output, progress: Progress) -> tuple[Object, bool]:
    """The ended run, and whether all its output came through. Only its object tells of a run that never starts."""
    request = {"operation": "follow", "job": {"runName": manifest["metadata"]["name"]}, "streamInput": True}
    ended: Future[Object] = Future()
    waiting = Scope()
    with line.operate(request) as operation:

        def wait() -> None:
            current_scope.set(waiting)
            try:
                ended.set_result(run := carry_out(line.cluster, manifest, progress))
                if "exitCode" not in run["status"]:
                    operation.hang_up()
            except BaseException as error:
                ended.set_exception(error)
                operation.hang_up()

        next((frame for frame in operation if frame.kind == Kind.READY), None)
        operation.feed(input_frames(b"" if "stdin" in manifest["spec"] else options.get("stdin", b"")))
        waiter = threading.Thread(target=wait, daemon=True)
        waiter.start()
        try:
            with suppress(BrokenOffError):
                output.take(operation)
            with scope().waiting(waiting.interrupt):
                return ended.result(), operation.answer is not None
        finally:
            waiting.interrupt()
            waiter.join()
