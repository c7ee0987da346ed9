"""What is remembered of a live folder. It lies outside the folder, where the sandbox cannot write."""

import fcntl
import hashlib
import json
import os
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from sandboxrun import InvalidRequestError
from sandboxrun.sync.ignores import Ignores, Rules
from sandboxrun.sync.tree import ABSENT

# Linux's FS_IOC_GETVERSION.
GET_GENERATION = 0x80087601


def records_of(root: Path) -> Path:
    return user_state_path("sandboxrun") / "folders" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def open_database(file: Path, schema: str) -> sqlite3.Connection:
    """Its changes survive the death of this process, and do not wait for the disk."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    database = sqlite3.connect(file, timeout=30, check_same_thread=False)
    database.executescript(f"pragma journal_mode = wal; pragma synchronous = normal; {schema}")
    return database


def stored_ignores(root: Path) -> Ignores | None:
    file = records_of(root) / "ignores.json"
    return Ignores([Rules(**each) for each in json.loads(file.read_text())]) if file.exists() else None


def store_ignores(root: Path, ignores: Ignores) -> None:
    records_of(root).mkdir(0o700, parents=True, exist_ok=True)
    draft = records_of(root) / f"ignores.{os.getpid()}"
    draft.write_text(json.dumps([each.stored() for each in ignores.readings]))
    draft.replace(draft.with_suffix(".json"))


def _identity_of(root: Path) -> tuple[object, ...]:
    """A new folder often gets the inode of the one that was just deleted."""
    descriptor, generation = os.open(root, os.O_RDONLY), b""
    with suppress(OSError):
        generation = fcntl.ioctl(descriptor, GET_GENERATION, bytes(8)) if sys.platform == "linux" else b""
    os.close(descriptor)
    return (facts := root.stat()).st_ino, getattr(facts, "st_birthtime", 0), generation


class Base:
    """The version on which a folder and a session last agreed, for each path. Only one process has it open.

    `pulled` is the size of each version that came from the sandbox.
    """

    def __init__(self, root: Path, session_uid: str) -> None:
        # A folder that was made anew, or is not mounted, lacks its files. That must not count as deletions.
        name = hashlib.sha256(f"{session_uid} {_identity_of(root)}".encode()).hexdigest()[:16]
        file = records_of(root) / "sessions" / f"{name}.db"
        self._database = open_database(file, "create table if not exists base (path primary key, version, pulled)")
        self._lock = file.with_suffix(".lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise InvalidRequestError("AlreadyExists", f"Another process syncs {root} with this session.") from None
        if not os.listdir(root):
            self._database.execute("delete from base")
        self._rows: dict[str, tuple[str, int]] = {
            path: (version, pulled) for path, version, pulled in self._database.execute("select * from base")
        }
        self.pulled_bytes = sum(pulled for _, pulled in self._rows.values())

    def __getitem__(self, path: str) -> str:
        return self._rows.get(path, (ABSENT, 0))[0]

    def paths(self) -> list[str]:
        return list(self._rows)

    def pulled(self, path: str) -> int:
        return self._rows.get(path, (ABSENT, 0))[1]

    def set(self, path: str, version: str, pulled: int = 0) -> None:
        self.pulled_bytes += pulled - self.pulled(path)
        if version == ABSENT:
            self._rows.pop(path, None)
            self._database.execute("delete from base where path = ?", [path])
        else:
            self._rows[path] = version, pulled
            self._database.execute("replace into base values (?, ?, ?)", [path, version, pulled])

    def save(self) -> None:
        self._database.commit()

    def close(self) -> None:
        self._database.close()
        self._lock.close()
