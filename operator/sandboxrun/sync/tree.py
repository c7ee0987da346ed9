"""What is known of one side. A version names what is at a path, as in the runner's package livefolder."""

import posixpath
from collections import defaultdict

from sandboxrun.common.constants import KIB, MIB

ABSENT, FOLDER, UNSYNCABLE = "", "folder", "other"
# The version of a file has its hash after one of these, and that of a link has its target.
FILE, PROGRAM, LINK = "file:", "program:", "link:"
MAX_FILE_BYTES = 256 * MIB
MAX_ENTRIES = 200_000
MAX_DEPTH = 100
# What an entry counts for at least, so that a bound on bytes also bounds the number of entries.
BLOCK_BYTES = 4 * KIB
TEMPORARY_PREFIX, CONFLICT_MARK = ".sandboxrun-sync-", ".sandbox-conflict-"


class StaleError(Exception):
    """The path was not as expected, so nothing was changed."""


class RefusedError(Exception):
    """One path cannot be synced now. The text says why."""


def is_file(version: str) -> bool:
    return version.startswith((FILE, PROGRAM))


def with_hash(version: str, digest: str) -> str:
    return f"{version.partition(':')[0]}:{digest}"


class Tree:
    """Paths are relative, with `/`. The root is the empty path."""

    def __init__(self) -> None:
        self._versions = {"": FOLDER}
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        # The paths that were set since the last look.
        self.changed: set[str] = set()

    def __getitem__(self, path: str) -> str:
        return self._versions.get(path, ABSENT)

    def __setitem__(self, path: str, version: str) -> None:
        if version == self[path]:
            return
        self.changed.add(path)
        for child in list(self._children.get(path, ())):
            self[child] = ABSENT
        self._children.pop(path, None)
        if version == ABSENT:
            del self._versions[path]
            self._children[posixpath.dirname(path)].discard(path)
        else:
            self._versions[path] = version
            self._children[posixpath.dirname(path)].add(path)

    def __len__(self) -> int:
        return len(self._versions) - 1

    def children(self, folder: str) -> set[str]:
        return set(self._children.get(folder, ()))

    def items(self) -> list[tuple[str, str]]:
        return [(path, version) for path, version in self._versions.items() if path]
