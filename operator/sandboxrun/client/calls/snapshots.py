"""Moves snapshots between sessions, files and registries."""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from sandboxrun.client.attach.inputs import CHUNK_BYTES
from sandboxrun.client.attach.messages import checked, raise_for_answer
from sandboxrun.client.attach.operation import Frames
from sandboxrun.client.attach.partial_files import PartialFile, remove_abandoned
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.errors import InvalidRequestError, TransferError, local_error, protocol_error
from sandboxrun.client.kube.cluster import SESSIONS
from sandboxrun.client.options import MAX_SNAPSHOT_BYTES, LocalPath, Progress
from sandboxrun.client.runtime.workers import run_blocking, run_brief
from sandboxrun.client.snapshots import registry
from sandboxrun.client.snapshots.files import Description, Tally, copied_fields, examine, too_large
from sandboxrun.client.snapshots.layers import check_layer
from sandboxrun.common import patterns
from sandboxrun.common.constants import MIB, Object
from sandboxrun.common.images import digest_of, pinned
from sandboxrun.protocol.frames import Frame, Kind

# The kubelet tells an image's ID up to two seconds after the start.
IMAGE_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Snapshot:
    """A snapshot that has been checked. The file is at its start."""

    description: Description
    file: BinaryIO
    length: int


class _Meter:
    """Reports each further MiB, and the end."""

    def __init__(self, progress: Progress, doing: str, total: int = 0) -> None:
        self._progress, self._doing, self._total, self.count = progress, doing, total, 0
        progress(f"{doing}.")

    def add(self, size: int) -> None:
        before, self.count = self.count, self.count + size
        if before // MIB != self.count // MIB:
            of_all = f" of {self._total // MIB}" if self._total else ""
            self._progress(f"{self._doing}: {self.count // MIB}{of_all} MiB.")

    def close(self) -> None:
        self._progress("")


async def describe(remote: RemoteSession) -> Description:
    await remote.refresh()
    remote.stored = await remote.cluster.wait(
        SESSIONS, remote.stored, lambda stored: "baseImage" in stored["status"], IMAGE_PATIENCE_SECONDS
    )
    if not (base := remote.stored["status"].get("baseImage")):
        raise InvalidRequestError("Invalid", "This cluster's operator is too old for snapshots. Upgrade the chart.")
    return Description(copied_fields(remote.stored["spec"]), base["name"], base["id"])


def require_image(wanted: Description, found: Description) -> None:
    if not found.has_image_of(wanted):
        message = (
            f"The snapshot belongs to the image {wanted.image_name} ({digest_of(wanted.image_id)}),"
            f" and the new session has {found.image_name} ({digest_of(found.image_id)})."
        )
        raise InvalidRequestError("Invalid", message)


async def _receive(
    remote: RemoteSession, form: str, write: Callable[[bytes], Awaitable[object]], max_bytes: int
) -> tuple[Tally, Object]:
    """Returns the tally of a whole snapshot, and what the runner says of its image."""
    tally = Tally()
    with closing(_Meter(remote.progress, f"Reading the snapshot of {remote.name}")) as meter:
        async with remote.operate({"operation": "snapshot", "form": form}) as operation:
            while frames := await operation.read():
                meter.add(len(data := b"".join(frame.payload for frame in frames if frame.kind == Kind.OUT)))
                if meter.count > max_bytes:
                    raise too_large(max_bytes)
                tally.add(data)
                await write(data)
    raise_for_answer(operation.answer)
    if not tally.is_sealed:
        raise TransferError("TransferFailed", "The sandbox sent a snapshot that is cut short or corrupt.")
    return tally, checked(operation.answer, "image", {})


async def export_to(
    remote: RemoteSession, write: Callable[[bytes], Awaitable[object]], max_bytes: int = MAX_SNAPSHOT_BYTES
) -> None:
    description = await describe(remote)
    await _receive(remote, "changes", write, max_bytes)
    await write(description.encode())


async def export(remote: RemoteSession, destination: LocalPath, max_bytes: int) -> None:
    path = Path(os.path.expanduser(destination))  # noqa: ASYNC240 - it reads a variable
    if await run_brief(lambda: path.exists() and not path.is_file()):
        raise InvalidRequestError("Invalid", f"{path} is not a regular file. Name the file to write.")
    try:
        await run_brief(remove_abandoned, path.parent)
        # The snapshot holds any secret that the code has saved.
        file = await run_brief(PartialFile, path, 0o600)
        try:
            await export_to(remote, partial(run_brief, file.write), max_bytes)
            await run_brief(file.complete)
        finally:
            file.discard()
    except OSError as error:
        error.filename = path
        raise local_error(error) from None


def _open_local(path: LocalPath) -> BinaryIO:
    return Path(path).expanduser().open("rb")


@asynccontextmanager
async def opened(source: RemoteSession | LocalPath, max_bytes: int) -> AsyncIterator[Snapshot]:
    with ExitStack() as stack:
        try:
            if isinstance(source, RemoteSession):
                file: BinaryIO = stack.enter_context(tempfile.TemporaryFile())
                description = await describe(source)
                await _receive(source, "changes", partial(run_brief, file.write), max_bytes)
                length = file.tell()
                file.seek(0)
            else:
                file = stack.enter_context(await run_brief(_open_local, source))
                description, length = await run_blocking(examine, file, os.fspath(source), max_bytes)
        except OSError as error:
            raise local_error(error) from None
        yield Snapshot(description, file, length)


async def restore(remote: RemoteSession, snapshot: Snapshot) -> None:
    meter = _Meter(remote.progress, f"Restoring the snapshot in {remote.name}", snapshot.length)

    async def frames() -> Frames:
        while data := await run_brief(snapshot.file.read, min(4 * CHUNK_BYTES, snapshot.length - meter.count)):
            meter.add(len(data))
            yield [Frame(Kind.INPUT, data[start : start + CHUNK_BYTES]) for start in range(0, len(data), CHUNK_BYTES)]

    with closing(meter):
        async with remote.operate({"operation": "restore"}) as operation:
            operation.feed(frames())
            await operation.wait()
    raise_for_answer(operation.answer)


async def save(remote: RemoteSession, image: str, max_bytes: int, *, whole: bool) -> str:
    if (
        not re.fullmatch(patterns.IMAGE_NAME, image)
        or "@" in image
        or image.partition(":")[0] != image.partition(":")[0].lower()
    ):
        raise InvalidRequestError(
            "Invalid", f"{image!r} is not a name to push to, such as registry.example/team/box:1."
        )
    registry.require_crane()
    description = await describe(remote)
    as_root = description.spec.get("privileges", "None") != "None"
    # An image that was loaded straight into its node is in no registry.
    if base := None if whole else pinned(description.image_name, description.image_id):
        await registry.crane("digest", base, advice="If you cannot pull the session's image, save it with --whole.")
    try:
        with tempfile.TemporaryDirectory() as folder, Path(folder, "layer.tar").open("wb") as file:  # noqa: ASYNC230
            tally, facts = await _receive(
                remote, "template" if base else "whole", partial(run_brief, file.write), max_bytes
            )
            file.truncate(tally.length)
            architecture, env = checked(facts, "architecture", ""), checked(facts, "env", list[object]())
            if not re.fullmatch("[a-z0-9]{1,16}", architecture):
                raise protocol_error("a malformed architecture")
            remote.progress(f"Pushing {tally.length // MIB} MiB, before compression, to {image}.")
            await run_blocking(check_layer, layer := Path(file.name))
            if base:
                return await registry.push_onto(base, layer, image, architecture, as_root=as_root)
            variables = [each for each in env if isinstance(each, str) and "=" in each]
            layout = Path(folder, "image")
            await run_brief(partial(registry.write_layout, layer, layout, architecture, variables, as_root=as_root))
            return await registry.crane("push", layout, image)
    except OSError as error:
        raise local_error(error) from None
    finally:
        remote.progress("")
