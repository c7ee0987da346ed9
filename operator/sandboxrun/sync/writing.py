"""Changes the user's side, and first keeps what it replaces."""

import hashlib
import io
import os
import posixpath
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from sandboxrun.sync.descriptors import STALE_ERRORS, open_file, open_folder, stamp_of, version_of
from sandboxrun.sync.history import History
from sandboxrun.sync.tree import (
    ABSENT,
    FOLDER,
    LINK,
    PROGRAM,
    TEMPORARY_PREFIX,
    RefusedError,
    StaleError,
    is_file,
    with_hash,
)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise (StaleError() if error.errno in STALE_ERRORS else RefusedError(error.strerror)) from None


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


class Writer:
    def __init__(self, root: int, history: History) -> None:
        self._root, self._history = root, history
        self._draft = f"{TEMPORARY_PREFIX}{os.getpid()}-{secrets.token_hex(4)}"
        # A killed client leaves its draft.
        for name in os.listdir(root):
            writer = name.removeprefix(TEMPORARY_PREFIX).partition("-")[0]
            if name.startswith(TEMPORARY_PREFIX) and writer.isdecimal() and not _is_running(int(writer)):
                with suppress(OSError):
                    os.unlink(name, dir_fd=root)

    def put(
        self, path: str, expected: str, version: str, content: Iterable[bytes], *, is_users: bool, mode: int = 0o777
    ) -> str:
        """Returns the version that the path now has: a file may have changed while it was read.

        `is_users` says whose the version `expected` is. `mode` is for a file that replaces none.
        """
        place, name = posixpath.split(path)
        try:
            with explained(), open_folder(self._root, place) as folder:
                if is_file(version):
                    version = with_hash(
                        version, self._write_draft(content, mode if version.startswith(PROGRAM) else mode & 0o666)
                    )
                if is_file(expected):
                    self._keep_file(folder, path, expected, version, is_users=is_users)
                else:
                    self._check_other(folder, path, expected)
                if expected == FOLDER:
                    os.rmdir(name, dir_fd=folder)
                elif expected != ABSENT and not is_file(version):
                    os.unlink(name, dir_fd=folder)
                if is_file(version):
                    os.rename(self._draft, name, src_dir_fd=self._root, dst_dir_fd=folder)
                elif version == FOLDER:
                    os.mkdir(name, dir_fd=folder)
                elif version.startswith(LINK):
                    os.symlink(version.removeprefix(LINK), name, dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(self._draft, dir_fd=self._root)
        return version

    def _write_draft(self, content: Iterable[bytes], mode: int) -> str:
        digest, flags = hashlib.sha256(), os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(self._draft, flags, mode, dir_fd=self._root), "wb") as draft:
            for piece in content:
                digest.update(piece)
                draft.write(piece)
        return digest.hexdigest()

    def _keep_file(self, folder: int, path: str, expected: str, version: str, *, is_users: bool) -> None:
        with open_file(folder, name := posixpath.basename(path)) as file:
            before = os.fstat(file.fileno())
            if version_of(file) != expected:
                raise StaleError
            file.seek(0)
            self._history.keep(path, expected, file, before.st_size, before.st_mode & 0o777, is_users=is_users)
        if is_file(version):
            # A private file stays private.
            mode = before.st_mode & 0o666
            mode |= (stat.S_IXUSR | (mode & 0o044) >> 2) if version.startswith(PROGRAM) else 0
            os.chmod(self._draft, mode, dir_fd=self._root)
        if stamp_of(os.stat(name, dir_fd=folder, follow_symlinks=False)) != stamp_of(before):
            raise StaleError

    def _check_other(self, folder: int, path: str, expected: str) -> None:
        name = posixpath.basename(path)
        if expected == ABSENT:
            with suppress(FileNotFoundError):
                os.stat(name, dir_fd=folder, follow_symlinks=False)
                raise StaleError
        elif expected.startswith(LINK):
            is_link = stat.S_ISLNK(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode)
            if not is_link or LINK + os.readlink(name, dir_fd=folder) != expected:
                raise StaleError
            self._history.keep(path, expected, io.BytesIO(), 0, 0, is_users=True)
        elif expected != FOLDER:
            raise RefusedError("what is there now cannot be kept")
