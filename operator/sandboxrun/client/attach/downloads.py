"""Writes what a sandbox sends to local files, and trusts none of it."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from sandboxrun.client.attach.messages import checked, parse_message, plain_path
from sandboxrun.client.attach.partial_files import PartialFile, remove_abandoned
from sandboxrun.client.errors import TransferError, protocol_error
from sandboxrun.client.results import Transfer
from sandboxrun.common.constants import MIB
from sandboxrun.protocol.frames import Frame, Kind

DEFAULT_MAX_BYTES = 1024 * MIB
MAX_ENTRIES = 100_000
MAX_DEPTH = 100


def too_large(max_bytes: int) -> TransferError:
    return TransferError("TooLarge", f"The download is over its limit of {max_bytes} bytes. Raise the limit.")


def matches(name: str, pattern: str) -> bool:
    """Match a glob as the runner does: `**` spans folders, and a folder that matches brings all that is in it."""
    words, places = posixpath.normpath(pattern.replace("[^", "[!")).split("/"), {0}
    for part in name.split("/"):
        for place in range(len(words)):
            if place in places and words[place] == "**":
                places.add(place + 1)
        if len(words) in places:
            return True
        staying = {place for place in places if words[place] == "**"}
        places = staying | {place + 1 for place in places if words[place] == part or fnmatchcase(part, words[place])}
    return len(words) in places


def _names_git_folder(part: str) -> bool:
    """Git would run the hooks and settings in `.git` on this machine. Some file systems accept other spellings."""
    return "".join(filter(str.isascii, part)).lower().rstrip(". ") in (".git", "git~1")


class Download:
    """The entry with the empty path is `root` itself. With globs, any entry that they do not match is refused."""

    def __init__(self, root: Path, globs: Sequence[str], max_bytes: int, *, user_chose_root: bool) -> None:
        self._root, self._globs, self._max_bytes, self._user_chose_root = root, globs, max_bytes, user_chose_root
        self._files: list[Path] = []
        self._skipped: dict[str, None] = {}
        self._size = self._entries = 0
        self._open: PartialFile | None = None
        self._swept: set[Path] = set()

    def take(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            if frame.kind == Kind.ENTRY:
                self._complete_file()
                self._begin(parse_message(frame.payload))
                continue
            self._size += len(frame.payload)
            if self._size > self._max_bytes:
                raise too_large(self._max_bytes)
            if self._open:
                self._open.write(frame.payload)

    def complete(self) -> Transfer:
        self._complete_file()
        return Transfer(self._files, self._size, list(self._skipped))

    def close(self) -> None:
        """Discard the file that is still being written, if there is one."""
        if self._open:
            self._open.discard()

    def _complete_file(self) -> None:
        if self._open:
            self._open.complete()
            self._files.append(self._open.path)
            self._open = None

    def _begin(self, entry: object) -> None:
        name, kind = checked(entry, "path", ""), checked(entry, "type", "")
        parts = plain_path(name).split("/") if name else []
        self._entries += 1
        if self._entries > MAX_ENTRIES or len(parts) > MAX_DEPTH:
            message = f"A download holds at most {MAX_ENTRIES} entries, {MAX_DEPTH} folders deep. Pack them first."
            raise TransferError("TooLarge", message)
        asked = any(matches(name, glob) for glob in self._globs) if name else kind == "folder"
        if self._globs and not asked:
            raise protocol_error("a file that was not asked for")
        if self._size + checked(entry, "bytes", 0) > self._max_bytes:
            raise too_large(self._max_bytes)
        git_depth = next((index for index, part in enumerate(parts, 1) if _names_git_folder(part)), None)
        git_depth = 0 if _names_git_folder(self._root.name) and not self._user_chose_root else git_depth
        unnameable = os.name == "nt" and any(char in name for char in "\\:")
        if git_depth is not None or unnameable or kind not in ("file", "folder"):
            self._skipped["/".join(parts[:git_depth]) or self._root.name] = None
        elif kind == "folder":
            self._make_folder(parts)
        else:
            self._begin_file(parts, executable=checked(entry, "executable", False))

    def _make_folder(self, parts: list[str]) -> Path:
        folder = self._root
        for part in ["", *parts]:
            folder = folder / part
            if folder.is_symlink() and (part or not self._user_chose_root):
                raise TransferError("TransferFailed", f"{folder} is a link, and a download follows none. Move it away.")
            folder.mkdir(exist_ok=True, parents=not part)
        return folder

    def _begin_file(self, parts: list[str], *, executable: bool) -> None:
        path = self._make_folder(parts[:-1]) / parts[-1] if parts else self._root
        if path.exists() and not path.is_file() and not path.is_symlink():
            raise TransferError("TransferFailed", f"{path} is in the way, and is not a regular file. Move it away.")
        path.parent.mkdir(exist_ok=True, parents=True)
        if path.parent not in self._swept:
            self._swept.add(path.parent)
            remove_abandoned(path.parent)
        self._open = PartialFile(path, 0o777 if executable else 0o666)
