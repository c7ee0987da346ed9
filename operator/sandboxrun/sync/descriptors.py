"""Opens paths under a folder one name at a time, so that no link is followed, even one that has just appeared."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from sandboxrun.sync.tree import FILE, PROGRAM, StaleError

# What the system says if a path, or a folder on the way to it, is no longer what it was.
STALE_ERRORS = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EEXIST, errno.ENOTEMPTY)
# It changes whenever its file does.
Stamp = tuple[int, int, int, int]


def stamp_of(facts: os.stat_result) -> Stamp:
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


@contextmanager
def open_folder(root: int, path: str) -> Iterator[int]:
    with ExitStack() as stack:
        folder = root
        for name in path.split("/") if path else ["."]:
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        yield folder


def open_file(folder: int, name: str) -> BinaryIO:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise StaleError
    return open(descriptor, "rb")


def version_of(file: BinaryIO) -> str:
    kind = PROGRAM if os.fstat(file.fileno()).st_mode & stat.S_IXUSR else FILE
    digest = hashlib.sha256()
    while piece := file.read(2**16):
        digest.update(piece)
    return kind + digest.hexdigest()
