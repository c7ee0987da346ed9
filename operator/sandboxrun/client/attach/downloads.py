"""Writes what a sandbox sends to local files, and trusts none of it."""

import os
import posixpath
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from sandboxrun.client.attach.messages import checked, parse_message, plain_path
from sandboxrun.client.attach.partial_files import PartialFile, remove_abandoned
from sandboxrun.client.errors import TransferError, protocol_error
from sandboxrun.client.results import Transfer
from sandboxrun.common.constants import MIB
from sandboxrun.common.paths import names_git_folder
from sandboxrun.protocol.frames import Frame, Kind

DEFAULT_MAX_BYTES = 1024 * MIB
MAX_ENTRIES = 100_000
MAX_DEPTH = 100
MAX_TARGET_LENGTH = 1024
# In nanoseconds, the latest time that common file systems can store.
LATEST_TIME = 2**33 * 10**9
UNKNOWN = -1
# The most links that may lead to one another in a row.
MAX_LINK_CHAIN = 8
Parts = tuple[str, ...]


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


def _only_descends(link: Parts, target: str) -> bool:
    """Whether a target climbs no higher than the download's root, and only at its start.

    Links of that form stay inside whatever a later download makes of the links that they pass through.
    """
    steps = [step for step in target.split("/") if step not in ("", ".")]
    climb = steps.count("..")
    is_relative = bool(target) and not target.startswith("/") and target.isprintable()
    return is_relative and climb < len(link) and set(steps[:climb]) <= {".."}


def _set_time(path: Path, modified: int) -> None:
    """Some file systems, and folders of other users, refuse this."""
    if 0 <= modified <= LATEST_TIME:
        with suppress(OSError, NotImplementedError):
            os.utime(path, ns=(modified, modified), follow_symlinks=os.name == "nt")


class Download:
    """The entry with the empty path is `root` itself. With globs, any entry that they do not match is refused."""

    def __init__(self, root: Path, globs: Sequence[str], max_bytes: int, *, user_chose_root: bool) -> None:
        self._root, self._globs, self._max_bytes, self._user_chose_root = root, globs, max_bytes, user_chose_root
        self._files: list[Path] = []
        self._skipped: dict[str, None] = {}
        self._size = self._entries = 0
        self._open: PartialFile | None = None
        self._modified = UNKNOWN
        self._swept: set[Path] = set()
        # The folders that are known to be no links, and the times of those that this download has made.
        self._folders: dict[Parts, Path] = {}
        self._folder_times: dict[Path, int] = {}
        # Each link's target and time. Links are made last, so that nothing is written through one.
        self._links: dict[Parts, tuple[str, int]] = {}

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
        self._make_links()
        for folder, modified in self._folder_times.items():
            _set_time(folder, modified)
        return Transfer(self._files, self._size, list(self._skipped))

    def close(self) -> None:
        """Discard the file that is still being written, if there is one."""
        if self._open:
            self._open.discard()

    def _complete_file(self) -> None:
        if self._open:
            self._open.complete()
            _set_time(self._open.path, self._modified)
            self._files.append(self._open.path)
            self._open = None

    def _begin(self, entry: object) -> None:
        name, kind = checked(entry, "path", ""), checked(entry, "type", "")
        parts = tuple(plain_path(name).split("/")) if name else ()
        self._entries += 1
        if self._entries > MAX_ENTRIES or len(parts) > MAX_DEPTH:
            message = f"A download holds at most {MAX_ENTRIES} entries, {MAX_DEPTH} folders deep. Pack them first."
            raise TransferError("TooLarge", message)
        asked = any(matches(name, glob) for glob in self._globs) if name else kind == "folder"
        if self._globs and not asked:
            raise protocol_error("a file that was not asked for")
        if self._size + checked(entry, "bytes", 0) > self._max_bytes:
            raise too_large(self._max_bytes)
        git_depth = next((index for index, part in enumerate(parts, 1) if names_git_folder(part)), None)
        git_depth = 0 if names_git_folder(self._root.name) and not self._user_chose_root else git_depth
        unnameable = os.name == "nt" and (kind == "link" or any(char in name for char in "\\:"))
        mode, modified = checked(entry, "mode", UNKNOWN), checked(entry, "modified", UNKNOWN)
        if git_depth is not None or unnameable or kind not in ("file", "folder", "link" if parts else "file"):
            self._skipped["/".join(parts[:git_depth]) or self._root.name] = None
        elif kind == "link":
            target = checked(entry, "target", "")
            self._links[parts] = target if len(target) <= MAX_TARGET_LENGTH else "", modified
        elif kind == "folder":
            # The owner keeps all rights, or the folder could be neither filled nor deleted.
            self._make_folder(parts, mode & 0o777 | stat.S_IRWXU, modified)
        else:
            # Older runners send no mode. The set-ID bits are never taken, and the umask applies.
            default = 0o777 if checked(entry, "executable", False) else 0o666
            self._begin_file(parts, default if mode == UNKNOWN else mode & 0o777 | stat.S_IRUSR)
            self._modified = modified

    def _make_folder(self, parts: Parts, mode: int = 0o777, modified: int = UNKNOWN) -> Path:
        if known := self._folders.get(parts):
            return known
        folder = self._make_folder(parts[:-1]) / parts[-1] if parts else self._root
        if folder.is_symlink() and (parts or not self._user_chose_root):
            raise TransferError("TransferFailed", f"{folder} is a link, and a download follows none. Move it away.")
        if not folder.is_dir():
            folder.mkdir(mode, exist_ok=True, parents=not parts)
            self._folder_times[folder] = modified
        self._folders[parts] = folder
        return folder

    def _free_place(self, parts: Parts) -> Path:
        """The path for a file or link, where there is nothing but another file or link."""
        path = self._make_folder(parts[:-1]) / parts[-1] if parts else self._root
        with suppress(FileNotFoundError):
            if stat.S_IFMT(path.lstat().st_mode) not in (stat.S_IFREG, stat.S_IFLNK):
                message = f"{path} is in the way, and is not a regular file. Move it away."
                raise TransferError("TransferFailed", message)
        return path

    def _begin_file(self, parts: Parts, mode: int) -> None:
        path = self._free_place(parts)
        if (folder := path.parent) not in self._swept:
            self._swept.add(folder)
            folder.mkdir(exist_ok=True, parents=True)
            remove_abandoned(folder)
        self._open = PartialFile(path, mode)

    def _make_links(self) -> None:
        """Makes each link that leads to a file or a new folder of this download, and so to nothing of the user's."""
        if not self._links:
            return
        root = os.path.realpath(self._root)
        brought = {str(root / path.relative_to(self._root)) for path in (*self._files, *self._folder_times)}
        for _ in range(MAX_LINK_CHAIN):
            for parts, (target, modified) in list(self._links.items()):
                if not _only_descends(parts, target):
                    continue
                place = self._root.joinpath(*parts)
                # After an earlier download, the link is there and its folder is not new.
                if place.is_symlink() and os.readlink(place) == target:
                    del self._links[parts]
                elif os.path.realpath(place.parent / target) in brought:
                    self._free_place(parts).unlink(missing_ok=True)
                    place.symlink_to(target)
                    _set_time(place, modified)
                    del self._links[parts]
        self._skipped |= dict.fromkeys(map("/".join, self._links))
