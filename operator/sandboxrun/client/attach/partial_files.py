"""Files that get their name only once they are whole, and that leave nothing behind if the process is killed.

On Linux such a file has no name at all while it is written. Where the system cannot do that, it has a hidden name and
a lock, and a later download into the same folder removes the hidden files that nobody has locked.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

HIDDEN_NAME = re.compile(r"\.download-[0-9a-f]{12}")
# An unnamed file can be given a name only through its entry here.
OWN_DESCRIPTORS = "/proc/self/fd"


class PartialFile:
    def __init__(self, path: Path, mode: int) -> None:
        self.path, self._hidden = path, path.with_name(f".download-{os.urandom(6).hex()}")
        descriptor = _open_unnamed(path.parent, mode)
        self._is_unnamed = descriptor is not None
        if descriptor is None:
            descriptor = os.open(self._hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), mode)
        self._file = os.fdopen(descriptor, "wb")
        with suppress(OSError):
            _lock(descriptor)

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def complete(self) -> None:
        self._file.flush()
        if self._is_unnamed:
            # A link cannot replace a file, so the hidden name exists for a moment. Python follows the link in /proc
            # only if it is given some folder's descriptor, which an absolute path then ignores.
            descriptor = self._file.fileno()
            os.link(f"{OWN_DESCRIPTORS}/{descriptor}", self._hidden, src_dir_fd=descriptor)
        if sys.platform == "win32":
            self._file.close()
        self._hidden.replace(self.path)
        self._file.close()

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        self._hidden.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Remove the partial files of downloads that were killed."""
    with suppress(OSError):
        for name in filter(HIDDEN_NAME.fullmatch, os.listdir(folder)):
            with suppress(OSError):
                # An empty file may have been created a moment ago, and not be locked yet.
                if (path := folder / name).is_file() and not path.is_symlink() and path.stat().st_size:
                    with path.open("r+b") as file:
                        _lock(file.fileno())
                    path.unlink()


def _open_unnamed(folder: Path, mode: int) -> int | None:
    with suppress(AttributeError, OSError):
        if os.path.isdir(OWN_DESCRIPTORS):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    return None


def _lock(descriptor: int) -> None:
    """Raises OSError if another download holds the lock. Windows needs none, since it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
