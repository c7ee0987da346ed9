"""Checks that a sandbox's archive is a plain OCI layer, before nodes and Docker engines get it as part of an image."""

import io
import posixpath
import tarfile
from pathlib import Path

from sandboxrun.client.errors import TransferError
from sandboxrun.common.constants import MIB, RUNNER_FOLDER

MAX_ENTRIES = 1_000_000
PLAIN_TYPES = (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE)
# What the runner writes. Others would give a file extended attributes, such as capabilities.
PLAIN_RECORDS = {"path", "linkpath", "size", "mtime", "uid", "gid"}
RUNNERS_NAMES = (RUNNER_FOLDER[1:], f".wh.{RUNNER_FOLDER[1:]}", ".wh..wh..opq")


class _HeadersOnly(io.BufferedReader):
    """tarfile reads an extended header whole, at whatever size that claims."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or not 0 <= size <= MIB:
            raise tarfile.TarError("a header is too large")
        return super().read(size)


def check_layer(path: Path) -> None:
    """Each entry must lie in a folder that came before it, so that none leads through a link, or to the runner."""
    # The hash of each name so far, and its kind.
    seen = {hash(""): tarfile.DIRTYPE}
    try:
        with _HeadersOnly(io.FileIO(path)) as file, tarfile.open(fileobj=file, mode="r:") as archive:
            while entry := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if fault := _fault(entry, seen) or (archive.pax_headers and "it has global headers"):
                    raise tarfile.TarError(fault)
                seen[hash(entry.name)] = entry.type
            # tarfile takes a damaged header for the end.
            file.seek(archive.offset)
            if file.read(4 * tarfile.BLOCKSIZE) != bytes(2 * tarfile.BLOCKSIZE):
                raise tarfile.TarError("it has no proper end")
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise TransferError("TransferFailed", f"The sandbox's snapshot was refused: {error}.") from None


def _fault(entry: tarfile.TarInfo, seen: dict[int, bytes]) -> str:
    parent, base = posixpath.split(entry.name)
    if len(seen) > MAX_ENTRIES:
        return f"it has over {MAX_ENTRIES} entries"
    if (
        entry.type not in PLAIN_TYPES
        or entry.sparse is not None
        or entry.size < 0
        or not entry.pax_headers.keys() <= PLAIN_RECORDS
        or (entry.size and not entry.isreg())
    ):
        return f"{entry.name[:200]!r} is a device or of an unusual kind"
    if entry.name in RUNNERS_NAMES:
        return "it changes the runner"
    is_plain = base.removeprefix(".wh.") not in ("", ".", "..") and entry.name == posixpath.join(parent, base)
    is_placed = is_plain and seen.get(hash(parent)) == tarfile.DIRTYPE and hash(entry.name) not in seen
    if not is_placed or (entry.islnk() and seen.get(hash(entry.linkname)) not in (tarfile.REGTYPE, tarfile.LNKTYPE)):
        return f"{entry.name[:200]!r} is out of place"
    return ""
