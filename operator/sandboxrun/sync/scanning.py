"""Reads the user's side. It learns names from listings alone: on some file systems, `.ENV` would open `.env`."""

import os
import posixpath
import stat
import time
from collections import defaultdict
from collections.abc import Iterable

from sandboxrun import TransferError
from sandboxrun.sync.descriptors import Stamp, open_file, open_folder, stamp_of, version_of
from sandboxrun.sync.ignores import Ignores
from sandboxrun.sync.tree import (
    ABSENT,
    FOLDER,
    LINK,
    MAX_DEPTH,
    MAX_ENTRIES,
    MAX_FILE_BYTES,
    UNSYNCABLE,
    StaleError,
    Tree,
)

# A file that is younger could change again within one tick of its file system's clock.
TRUSTED_AGE_NANOSECONDS = 2 * 10**9


def _is_text(name: str) -> bool:
    """False for bytes that are not UTF-8."""
    return name == name.encode(errors="ignore").decode()


class Scanner:
    def __init__(self, root: int, ignores: Ignores) -> None:
        self._root, self._ignores, self.tree = root, ignores, Tree()
        self._stamps: dict[str, tuple[Stamp, str]] = {}
        # The folders that were read since the watcher was last given its list.
        self.entered: set[str] = set()

    def refresh(self, paths: Iterable[str]) -> None:
        """Read these paths again, with all that is under them."""
        by_folder = defaultdict(set)
        for path in paths:
            while self.tree[posixpath.dirname(path)] != FOLDER:
                path = posixpath.dirname(path)
            by_folder[posixpath.dirname(path)].add(path)
        for folder, children in sorted(by_folder.items()):
            if self.tree[folder] == FOLDER:
                self._read_folder(folder, None if "" in children else children)

    def _read_folder(self, path: str, only: set[str] | None = None) -> None:
        folders = []
        try:
            with open_folder(self._root, path) as folder:
                listed = {posixpath.join(path, name) for name in os.listdir(folder)}
                for child in listed | self.tree.children(path) if only is None else only:
                    self.tree[child] = self._version(folder, child) if child in listed and _is_text(child) else ABSENT
                    if self.tree[child] == FOLDER:
                        folders.append(child)
                    elif self.tree[child] == ABSENT:
                        self._stamps.pop(child, None)
        except OSError as error:
            if not path:
                raise
            # If something else has taken its place, the watcher of its parent reports that.
            self.tree[path] = ABSENT if isinstance(error, FileNotFoundError) else UNSYNCABLE
        if len(self.tree) > MAX_ENTRIES:
            raise TransferError("TooLarge", f"A live folder holds at most {MAX_ENTRIES} entries. Ignore some.")
        if only is None:
            self.entered.add(path)
        for child in folders:
            self._read_folder(child)

    def _version(self, folder: int, path: str) -> str:
        name = posixpath.basename(path)
        try:
            facts = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if (cached := self._stamps.get(path)) and cached[0] == stamp_of(facts):
                return cached[1]
            if self._ignores.cover(path, is_folder=stat.S_ISDIR(facts.st_mode)):
                return ABSENT
            if stat.S_ISDIR(facts.st_mode):
                return FOLDER if path.count("/") < MAX_DEPTH - 1 else UNSYNCABLE
            if stat.S_ISLNK(facts.st_mode):
                return LINK + target if _is_text(target := os.readlink(name, dir_fd=folder)) else UNSYNCABLE
            if not stat.S_ISREG(facts.st_mode) or facts.st_size > MAX_FILE_BYTES:
                return UNSYNCABLE
            with open_file(folder, name) as file:
                version = version_of(file)
        except FileNotFoundError:
            return ABSENT
        except (OSError, StaleError):
            return UNSYNCABLE
        if facts.st_ctime_ns < time.time_ns() - TRUSTED_AGE_NANOSECONDS:
            self._stamps[path] = stamp_of(facts), version
        return version
