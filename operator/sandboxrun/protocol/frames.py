"""Frames, without I/O: a version byte, a kind byte, a big-endian uint32 length, and that many bytes."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from sandboxrun.common.constants import MIB

if TYPE_CHECKING:
    from sandboxrun.api.base import Model

VERSION = 1
HEADER = struct.Struct(">BBI")
# Begins the payload of STDOUT and STDERR.
OFFSET = struct.Struct(">Q")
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
    # To the runner.
    START = 64
    CANCEL = 65
    EXIT = 66
    PREPARE = 67
    OPEN = 68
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


@dataclass(frozen=True)
class Frame:
    kind: int
    payload: bytes = b""

    @classmethod
    def of(cls, kind: Kind, message: "Model") -> "Frame":
        return cls(kind, message.model_dump_json(exclude_none=True).encode())

    def encode(self) -> bytes:
        return HEADER.pack(VERSION, self.kind, len(self.payload)) + self.payload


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
