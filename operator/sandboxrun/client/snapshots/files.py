"""A snapshot's file: the runner's archive, the runner's seal, and our description of the sandbox that it came from."""

import json
import os
import zlib
from dataclasses import dataclass
from typing import BinaryIO

from sandboxrun.client.errors import TransferError
from sandboxrun.common.constants import KIB, MIB, Object
from sandboxrun.common.images import digest_of

SEAL_BYTES, DESCRIPTION_BYTES = 512, 4 * KIB
FORMAT = 1
# The fields of a spec that a copy takes over. The network and mounts are left to whoever makes the copy.
COPIED_FIELDS = {"className": str, "language": str, "image": str, "size": str, "resources": dict, "privileges": str}


class Tally:
    """Checks an archive against the seal that follows it, piece by piece."""

    def __init__(self) -> None:
        self.length, self._checksum, self._last = 0, 0, b""

    def add(self, data: bytes) -> None:
        """Holds the last bytes back, since they may be the seal."""
        if len(data) < SEAL_BYTES:
            data, self._last = self._last + data, b""
        for piece in (self._last, memoryview(data)[:-SEAL_BYTES]):
            self.length, self._checksum = self.length + len(piece), zlib.crc32(piece, self._checksum)
        self._last = data[-SEAL_BYTES:]

    @property
    def is_sealed(self) -> bool:
        seal = f"sandboxrun-snapshot {FORMAT} {self.length} {self._checksum:08x}\n"
        return self._last == seal.encode().ljust(SEAL_BYTES, b"\0")


@dataclass(frozen=True)
class Description:
    """It comes from the API server, and not from the sandbox."""

    spec: Object
    image_name: str
    image_id: str

    def has_image_of(self, other: "Description") -> bool:
        return digest_of(self.image_id) == digest_of(other.image_id)

    def encode(self) -> bytes:
        fields = {"format": FORMAT, "spec": self.spec, "image": self.image_name, "imageID": self.image_id}
        text = json.dumps(fields).encode()
        return (b"%08x%s\n" % (zlib.crc32(text), text)).ljust(DESCRIPTION_BYTES, b"\0")


def copied_fields(spec: Object) -> Object:
    return {name: spec[name] for name, kind in COPIED_FIELDS.items() if isinstance(spec.get(name), kind)}


def with_defaults(spec: Object, copied: Object) -> Object:
    """A copy's spec: what its maker chose, and otherwise what its source had."""
    merged, inherited = copied | spec, {} if "size" in spec else copied.get("resources", {})
    if merged.get("privileges", "None") == "None":
        inherited = {name: amount for name, amount in inherited.items() if name != "disk"}
    resources = inherited | spec.get("resources", {})
    return {name: value for name, value in (merged | {"resources": resources}).items() if value != {}}


def examine(file: BinaryIO, name: str, max_bytes: int) -> tuple[Description, int]:
    """Returns the description, and the length of what the runner takes. Raises unless the file is whole."""
    damaged = TransferError("TransferFailed", f"{name} is cut short, corrupt, or no file of `session export`.")
    if (length := file.seek(0, os.SEEK_END) - DESCRIPTION_BYTES) > max_bytes:
        raise too_large(max_bytes)
    file.seek(max(0, length))
    block = file.read(DESCRIPTION_BYTES)
    try:
        fields = json.loads(block[8:].rstrip(b"\0"))
        if isinstance(fields["format"], int) and fields["format"] > FORMAT:
            raise TransferError("TransferFailed", f"{name} is from a later release. Upgrade sandboxrun.")
        description = Description(copied_fields(fields["spec"]), str(fields["image"]), str(fields["imageID"]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise damaged from None
    file.seek(0)
    tally = Tally()
    for offset in range(0, length, MIB):
        tally.add(file.read(min(MIB, length - offset)))
    if not tally.is_sealed or description.encode() != block:
        raise damaged
    file.seek(0)
    return description, length


def too_large(max_bytes: int) -> TransferError:
    return TransferError("TooLarge", f"The snapshot is over {max_bytes} bytes. Raise max_bytes, or --max-size.")
