"""The sandbox's side. Each request is sent at once and answered in order, so that many can be under way."""

import base64
import hashlib
import posixpath
import re
from collections.abc import Iterator
from typing import BinaryIO

from sandboxrun import TransferError
from sandboxrun.common.constants import KIB, Object
from sandboxrun.sync.connection import Connection, malformed
from sandboxrun.sync.ignores import Ignores
from sandboxrun.sync.tree import (
    ABSENT,
    FOLDER,
    MAX_DEPTH,
    MAX_ENTRIES,
    MAX_FILE_BYTES,
    UNSYNCABLE,
    RefusedError,
    StaleError,
    Tree,
    with_hash,
)

VERSION = re.compile(r"|folder|other|(file|program):[0-9a-f]{64}|link:[^\0\ud800-\udfff]{1,4096}")
PIECE_BYTES = 192 * KIB
# A bound on all the paths and versions that the sandbox makes us hold.
MAX_TEXT_LENGTH = 256 * MAX_ENTRIES


class RemoteFolder:
    def __init__(self, connection: Connection, ignores: Ignores) -> None:
        self.connection, self._ignores, self.tree = connection, ignores, Tree()
        self._unwatched, self._unignored = ["."], list[str]()
        self._text_length, self.oversized = 0, set[str]()

    def refresh(self) -> None:
        """Returns once the tree has all that the sandbox has reported, also in its new folders."""
        while True:
            self.connection.send({"operation": "changes", "watch": self._unwatched, "ignore": self._unignored})
            self._unwatched, self._unignored = [], []
            for _ in range(2 * MAX_ENTRIES):
                if (message := self.connection.receive()).get("type") != "state":
                    break
                self._take_state(message)
            try:
                self._judge(message)
            except (RefusedError, StaleError) as error:
                raise TransferError("TransferFailed", f"The sandbox's files cannot be watched: {error}.") from None
            if not self._unwatched:
                return

    def ask_put(self, path: str, version: str, content: BinaryIO | None) -> str:
        """Returns the version that was sent: a file may have changed since it was last read."""
        if content:
            digest = hashlib.sha256()
            while piece := content.read(PIECE_BYTES):
                digest.update(piece)
                self.connection.send({"operation": "data", "data": base64.b64encode(piece).decode()})
            version = with_hash(version, digest.hexdigest())
        self.connection.send({"operation": "put", "path": path, "expected": self.tree[path], "version": version})
        return version

    def ask_move(self, path: str, target: str) -> None:
        self.connection.send({"operation": "move", "path": path, "expected": self.tree[path], "target": target})

    def ask_get(self, path: str) -> None:
        self.connection.send({"operation": "get", "path": path})

    def answer(self) -> Iterator[bytes]:
        """The content in the next answer. At its end it raises if the request has failed."""
        while (message := self.connection.receive()).get("type") in ("data", "state"):
            if message["type"] == "state":
                self._take_state(message)
                continue
            try:
                yield base64.b64decode(message["data"], validate=True)
            except (KeyError, TypeError, ValueError):
                raise malformed("content that is not base64") from None
        self._judge(message)

    def record(self, path: str, version: str) -> None:
        if version == FOLDER:
            self._unwatched.append(path)
        self.tree[path] = version

    def _judge(self, message: Object) -> None:
        if message.get("type") != "done":
            raise malformed("too many changes, or a message out of turn")
        if message.get("stale"):
            raise StaleError
        if error := message.get("error"):
            raise RefusedError(f"in the sandbox, {str(error)[:300]}")

    def _take_state(self, message: Object) -> None:
        path, version = message.get("path"), message.get("version", ABSENT)
        if not (isinstance(path, str) and isinstance(version, str) and VERSION.fullmatch(version)):
            raise malformed("a malformed state")
        if re.search("[\0\ud800-\udfff]", path) or {"", ".", ".."} & set(path.split("/")):
            raise malformed("a path that is malformed or leaves its folder")
        if len(path) > 4096 or self.tree[posixpath.dirname(path)] != FOLDER:
            return
        if version != ABSENT and self._ignores.cover(path, is_folder=version == FOLDER):
            if version != FOLDER and len(self._unignored) < 1000:
                self._unignored.append(path)
            version = ABSENT
        self.record(path, UNSYNCABLE if version == FOLDER and path.count("/") >= MAX_DEPTH - 1 else version)
        self.oversized.discard(path)
        if version == UNSYNCABLE and isinstance(size := message.get("bytes"), int) and size > MAX_FILE_BYTES:
            self.oversized.add(path)
        self._text_length += len(path) + len(version)
        if self._text_length > 2 * MAX_TEXT_LENGTH:
            self._text_length = sum(len(each) + len(its) for each, its in self.tree.items())
            if self._text_length > MAX_TEXT_LENGTH:
                raise TransferError("TooLarge", "The paths in the sandbox are too long in all. Delete or ignore some.")
        if max(len(self.tree), len(self.oversized)) > MAX_ENTRIES:
            raise TransferError("TooLarge", f"The sandbox has over {MAX_ENTRIES} entries. Delete or ignore some.")
