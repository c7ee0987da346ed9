"""Turns a local file or folder into the frames of an upload."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sandboxrun.client.attach.inputs import CHUNK_BYTES, input_frames
from sandboxrun.client.attach.messages import json_frame
from sandboxrun.client.attach.operation import Frames
from sandboxrun.client.options import Input
from sandboxrun.client.results import Transfer
from sandboxrun.client.runtime.workers import run_blocking, run_brief
from sandboxrun.protocol.frames import Frame, Kind

# One visit to a worker thread reads about this much.
BATCH_BYTES = 4 * CHUNK_BYTES


def _entry(name: str, kind: str, status: os.stat_result, **more: object) -> Frame:
    # A pipe's mode and time say nothing about what comes through it.
    kept = {} if kind == "file" and not stat.S_ISREG(status.st_mode) else _mode_and_time(status)
    return json_frame(Kind.ENTRY, {"path": name, "type": kind} | kept | more)


def _mode_and_time(status: os.stat_result) -> dict[str, int]:
    return {"mode": status.st_mode & 0o777, "modified": max(-(2**63), min(status.st_mtime_ns, 2**63 - 1))}


async def file_frames(content: Input, *, executable: bool) -> Frames:
    """The frames that write one file."""
    yield json_frame(Kind.ENTRY, {"path": "", "type": "file", "executable": executable})
    async for frame in input_frames(content):
        yield frame


@dataclass
class Upload:
    """A link inside a folder is sent as a link, so that nothing outside the folder leaves this machine."""

    root: Path
    files: list[Path] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    size: int = 0

    async def frames(self) -> Frames:
        mode = (await run_brief(self.root.stat)).st_mode
        unsent = self._folder(self.root, "") if stat.S_ISDIR(mode) else self._file(self.root, "")
        # The source may also be a pipe, whose reads can block for ever.
        run = run_brief if stat.S_ISDIR(mode) or stat.S_ISREG(mode) else run_blocking
        while batch := await run(self._next_batch, unsent):
            yield batch

    def _next_batch(self, unsent: Iterator[Frame]) -> list[Frame]:
        batch, cost = [], 0
        while cost < BATCH_BYTES and (frame := next(unsent, None)):
            batch.append(frame)
            cost += frame.cost
            self.size += len(frame.payload) if frame.kind == Kind.INPUT else 0
        return batch

    def summary(self) -> Transfer:
        return Transfer(self.files, self.size, self.skipped)

    def _file(self, path: Path, name: str) -> Iterator[Frame]:
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            # Older runners know only `executable`.
            yield _entry(name, "file", status, executable=bool(status.st_mode & stat.S_IXUSR))
            while piece := file.read(CHUNK_BYTES):
                yield Frame(Kind.INPUT, piece)
        self.files.append(path)

    def _folder(self, folder: Path, prefix: str) -> Iterator[Frame]:
        yield _entry(prefix, "folder", folder.stat())
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            name, path = prefix + entry.name, folder / entry.name
            if entry.is_symlink():
                yield _entry(name, "link", path.lstat(), target=os.readlink(path))
            elif entry.name == "lost+found" and not os.access(path, os.R_OK):
                continue  # Most volumes have this folder, and only root can read it.
            elif entry.is_dir():
                yield from self._folder(path, f"{name}/")
            elif entry.is_file():
                yield from self._file(path, name)
            else:
                self.skipped.append(name)
