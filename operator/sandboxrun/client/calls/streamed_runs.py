"""Runs whose input and output go straight to a session, which is usually made for that one run."""

import asyncio
import os
import posixpath
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sandboxrun.client.attach.downloads import DEFAULT_MAX_BYTES
from sandboxrun.client.attach.inputs import input_frames
from sandboxrun.client.attach.operation import BrokenOffError
from sandboxrun.client.attach.output import Output
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls.run_status import result_of
from sandboxrun.client.calls.runs import run_to_end, wait_for
from sandboxrun.client.calls.session import SessionCalls, checked_globs
from sandboxrun.client.errors import InvalidRequestError, NotFoundError, SandboxError, SandboxLostError, local_error
from sandboxrun.client.kube.cluster import RUNS, Cluster
from sandboxrun.client.options import LocalPath, Progress
from sandboxrun.client.results import RunResult
from sandboxrun.client.runtime.tasks import spawn
from sandboxrun.client.runtime.workers import run_brief
from sandboxrun.common.constants import WORKSPACE, Object
from sandboxrun.protocol.frames import Frame, Kind


async def check_transfers(options: Object) -> None:
    """Refuse bad globs and missing uploads before a sandbox is made for them."""
    if options.get("download"):
        checked_globs(options["download"])
    try:
        for path in options.get("upload", []):
            await run_brief(os.stat, os.path.expanduser(path))  # noqa: ASYNC240 - it reads a variable
    except OSError as error:
        raise local_error(error) from None


async def repeat_earlier(cluster: Cluster, manifest: Object, options: Object, progress: Progress) -> RunResult | None:
    """The result of a run that has this name already, as far as its object holds it."""
    try:
        earlier = await cluster.get(RUNS, manifest["metadata"]["name"])
    except NotFoundError:
        return None
    ignored = dict.fromkeys(["cancel", *([] if "session_name" in options else ["sessionName", "standalone"])])
    if earlier["spec"] | ignored != manifest["spec"] | ignored:
        raise InvalidRequestError("AlreadyExists", f"Another run named {options['name']} already exists.")
    result = result_of(await wait_for(cluster, earlier, progress))
    output = Output(options)
    await output.take([Frame(Kind.OUT, result.stdout_bytes), Frame(Kind.ERR, result.stderr_bytes)])
    return replace(
        output.added_to(result), stdout_truncated=result.stdout_truncated, stderr_truncated=result.stderr_truncated
    )


def place_of(source: LocalPath) -> tuple[str, str]:
    """The source as `Session.upload` wants it, and its folder inside. A path under the current folder is kept."""
    path = Path(os.path.normpath(os.path.expanduser(source)))
    if path == Path() or os.fspath(source).endswith("/."):
        return f"{path}/.", ""
    return str(path), "" if path.is_absolute() or ".." in path.parts else path.parent.as_posix()


async def run_streamed(remote: RemoteSession, manifest: Object, options: Object, progress: Progress) -> RunResult:
    session, folder = SessionCalls(remote), posixpath.join(WORKSPACE, options.get("working_dir", ""))
    for source, place in map(place_of, options.get("upload", [])):
        progress(f"Uploading {source}")
        await session.upload(source, posixpath.join(folder, place, ""))
    output = Output(options)
    run, has_all_output = await _follow(remote, manifest, options, output, progress)
    try:
        result = output.added_to(result_of(run))
    except SandboxLostError as error:
        error.result = error.result and output.added_to(error.result)
        raise
    if not has_all_output and result.exit_code is not None:
        message = (
            f"The connection broke off, so output may be missing. The run {manifest['metadata']['name']} has ended."
        )
        lost = SandboxLostError("ConnectionLost", message)
        lost.result = result
        raise lost
    if options.get("download") and has_all_output:
        progress("Downloading")
        limit, destination = options.get("max_download_bytes", DEFAULT_MAX_BYTES), options.get("download_to", ".")
        try:
            downloaded = await session.download_matching(
                options["download"], destination, under=folder, max_bytes=limit
            )
        except SandboxError as error:
            error.result = result
            raise
        finally:
            progress("")
        result = replace(result, downloaded=downloaded)
    return result


async def _follow(
    remote: RemoteSession, manifest: Object, options: Object, output: Output, progress: Progress
) -> tuple[Object, bool]:
    """Create the run and read its output. Returns the ended run, and whether all its output came through."""
    stored_name = remote.cluster.name_prefix + manifest["metadata"]["name"]
    request = {"operation": "follow", "job": {"runName": stored_name}, "streamInput": True}
    async with remote.operate(request) as operation:

        def stop_reading_unless_exited(task: asyncio.Task[Object]) -> None:
            """The runner never reports on a run that did not reach it."""
            run = {} if task.cancelled() or task.exception() else task.result()
            has_exited = run and "exitCode" in run["status"] and run["spec"].get("sessionName") == remote.name
            if not (task.cancelled() or has_exited):
                operation.break_off()

        await operation.wait_until_ready()
        operation.feed(input_frames(b"" if "stdin" in manifest["spec"] else options.get("stdin", b"")))
        running = spawn(run_to_end(remote.cluster, manifest, progress))
        running.add_done_callback(stop_reading_unless_exited)
        try:
            with suppress(BrokenOffError):
                await output.read_from(operation)
            return await asyncio.shield(running), operation.answer is not None
        finally:
            # The run is cancelled through the API before the operation closes, so that it ends as Cancelled.
            running.cancel()
            await asyncio.wait([running])
