"""Frames, without I/O: a version byte, a kind byte, a big-endian uint32 length, and that many bytes."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from sandboxrun.common.constants import KIB, MIB

if TYPE_CHECKING:
    from sandboxrun.api.base import Model

VERSION = 1
HEADER = struct.Struct(">BBI")
# The payload of STDOUT and STDERR begins with the data's offset.
OFFSET = struct.Struct(">Q")
# The payload of STREAM begins with the stream's ID and the inner frame's kind.
STREAM_HEADER = struct.Struct(">IB")
CREDIT = struct.Struct(">I")
# Every frame costs at least this much credit, so that credit also bounds the number of buffered frames.
LEAST_FRAME_COST = 4 * KIB
# Room for a result with the largest outputs that a class can allow.
MAX_PAYLOAD = 2 * MIB


class ProtocolError(Exception):
    """The other side broke the rules. The text never quotes what it sent."""


class Kind(IntEnum):
    # From the runner.
    STATE = 1
    STDOUT = 2
    STDERR = 3
    RESULT = 4
    CASE = 5
    # To the runner.
    START = 64
    CANCEL = 65
    EXIT = 66
    PREPARE = 67
    OPEN = 68
    SAVE = 69
    # To an attached client.
    HELLO = 16
    OUT = 17
    ERR = 18
    DONE = 19
    CREDIT = 20
    READY = 21
    # From an attached client.
    REQUEST = 80
    INPUT = 81
    INPUT_END = 82
    ABORT = 83
    RESIZE = 84
    # Either way.
    ENTRY = 85
    STREAM = 86


@dataclass(frozen=True)
class Frame:
    kind: int
    payload: bytes = b""

    @classmethod
    def of(cls, kind: Kind, message: "Model") -> "Frame":
        return cls(kind, message.model_dump_json(exclude_none=True).encode())

    def encode(self) -> bytes:
        return self.header() + self.payload

    @property
    def cost(self) -> int:
        """The credit that a frame of input or output uses."""
        return max(len(self.payload), LEAST_FRAME_COST)

    def header(self, stream_id: int | None = None) -> bytes:
        """The bytes that precede the payload. With an ID, they wrap the frame in a STREAM frame."""
        if stream_id is None:
            return HEADER.pack(VERSION, self.kind, len(self.payload))
        length = STREAM_HEADER.size + len(self.payload)
        return HEADER.pack(VERSION, Kind.STREAM, length) + STREAM_HEADER.pack(stream_id, self.kind)

    def unwrapped(self) -> tuple[int, "Frame"]:
        """The stream's ID and the inner frame of a STREAM frame."""
        if self.kind != Kind.STREAM or len(self.payload) < STREAM_HEADER.size:
            raise ProtocolError("a frame that belongs to no stream")
        stream_id, kind = STREAM_HEADER.unpack_from(self.payload)
        return stream_id, Frame(kind, self.payload[STREAM_HEADER.size :])


class Decoder:
    """Holds at most one unfinished frame."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        self._buffer += data
        while len(self._buffer) >= HEADER.size:
            version, kind, length = HEADER.unpack_from(self._buffer)
            if version != VERSION:
                raise ProtocolError(f"a frame of the unknown version {version}")
            if length > MAX_PAYLOAD:
                raise ProtocolError(f"a frame of {length} bytes, over the limit of {MAX_PAYLOAD}")
            end = HEADER.size + length
            if len(self._buffer) < end:
                return
            frame = Frame(kind, bytes(self._buffer[HEADER.size : end]))
            del self._buffer[:end]
            yield frame
