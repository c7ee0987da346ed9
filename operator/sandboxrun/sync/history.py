"""The versions of a live folder's files that the sandbox has overwritten or deleted."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sandboxrun.sync.records import open_database, records_of
from sandboxrun.sync.tree import BLOCK_BYTES, RefusedError

PROTECTED_SECONDS = 30 * 86400
UNBOUNDED = 2**62
SCHEMA = """
create table if not exists versions (id integer primary key autoincrement, path, version, size, mode, time, is_users);
create index if not exists oldest on versions (is_users, id)"""


@dataclass(frozen=True)
class Kept:
    id: int
    path: str
    version: str
    size: int
    mode: int
    time: float
    # False for a version that the sandbox wrote.
    is_users: bool


class History:
    """The oldest versions make room for new ones. Those of the user's do so only after 30 days, or the sandbox could
    push them out with versions of its own."""

    def __init__(self, root: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = records_of(root) / "versions", max_bytes
        self._database = open_database(self._folder / "index.db", SCHEMA)
        self._used = self._measure()

    def keep(self, path: str, version: str, content: BinaryIO, size: int, mode: int, *, is_users: bool) -> None:
        if not self._make_room(max(size, BLOCK_BYTES)):
            if not is_users:
                return
            raise RefusedError(
                "there is no room to keep your version. Raise --max-size, or run: sandboxrun versions clear"
            )
        with self._database:
            row = [path, version, size, mode, time.time(), is_users]
            number = self._database.execute("insert into versions values (null, ?, ?, ?, ?, ?, ?)", row).lastrowid
            with (self._folder / str(number)).open("wb") as copy:
                shutil.copyfileobj(content, copy)
        self._used += max(size, BLOCK_BYTES)

    def list(self) -> list[Kept]:
        return [Kept(*row) for row in self._database.execute("select * from versions order by id")]

    def open(self, kept: Kept) -> BinaryIO:
        return (self._folder / str(kept.id)).open("rb")

    def clear(self) -> None:
        for kept in self.list():
            self._drop(kept)

    def close(self) -> None:
        self._database.close()

    def _measure(self) -> int:
        return int(self._database.execute("select total(max(size, ?)) from versions", [BLOCK_BYTES]).fetchone()[0])

    def _make_room(self, size: int) -> bool:
        if size > self._max_bytes:
            return False
        while self._used + size > self._max_bytes:
            query = "select * from versions order by is_users, id limit 1"
            oldest = (row := self._database.execute(query).fetchone()) and Kept(*row)
            if not oldest or (oldest.is_users and oldest.time > time.time() - PROTECTED_SECONDS):
                # Another process may have cleared them.
                self._used = self._measure()
                return self._used + size <= self._max_bytes
            self._drop(oldest)
        return True

    def _drop(self, kept: Kept) -> None:
        with self._database:
            self._database.execute("delete from versions where id = ?", [kept.id])
        (self._folder / str(kept.id)).unlink(missing_ok=True)
        self._used -= max(kept.size, BLOCK_BYTES)
