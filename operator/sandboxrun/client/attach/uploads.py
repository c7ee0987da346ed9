"""Local files as frames."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sandboxrun.client.attach.attachment import json_frame
from sandboxrun.client.options import Input, chunks
from sandboxrun.client.results import Transfer
from sandboxrun.protocol.frames import Frame, Kind


def input_frames(source: Input) -> Iterator[Frame]:
    return (Frame(Kind.INPUT, piece) for piece in chunks(source))


def file_frames(name: str, content: Input, *, executable: bool) -> Iterator[Frame]:
    yield json_frame(Kind.ENTRY, {"path": name, "type": "file", "executable": executable})
    yield from input_frames(content)


@dataclass
class Upload:
    """A link inside a folder is sent as a link, so that nothing outside the folder leaves this machine."""

    root: Path
    files: list[Path] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    size: int = 0

    def frames(self) -> Iterator[Frame]:
        for frame in self._folder(self.root, "") if self.root.is_dir() else self._file(self.root, ""):
            self.size += len(frame.payload) if frame.kind == Kind.INPUT else 0
            yield frame

    def summary(self) -> Transfer:
        return Transfer(self.files, self.size, self.skipped)

    def _file(self, path: Path, name: str) -> Iterator[Frame]:
        with path.open("rb", buffering=0) as file:
            yield from file_frames(name, file, executable=bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR))
        self.files.append(path)

    def _folder(self, folder: Path, prefix: str) -> Iterator[Frame]:
        yield json_frame(Kind.ENTRY, {"path": prefix, "type": "folder"})
        for path in sorted(folder.iterdir()):
            name, mode = prefix + path.name, path.lstat().st_mode
            if stat.S_ISLNK(mode):
                yield json_frame(Kind.ENTRY, {"path": name, "type": "link", "target": os.readlink(path)})
            elif path.name == "lost+found" and not os.access(path, os.R_OK):
                continue  # At the root of most volumes, and root's alone.
            elif stat.S_ISDIR(mode):
                yield from self._folder(path, f"{name}/")
            elif stat.S_ISREG(mode):
                yield from self._file(path, name)
            else:
                self.skipped.append(name)
