"""Our standard input, for the code."""

import errno
import itertools
import os
import queue
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from sandboxrun import TransferError
from sandboxrun.cli import common
from sandboxrun.common.constants import KIB

CHUNK_BYTES = 256 * KIB
# The SDK streams any stdin that is larger, so collecting more would gain nothing.
MAX_COLLECTED_BYTES = 128 * KIB
# A pipe that a parent process merely left open never ends, so it must not be waited for.
END_PATIENCE_SECONDS = 0.25
FIRST_BYTE_PATIENCE_SECONDS = 2


def read_stdin() -> Iterator[bytes]:
    """The reads are unbuffered, since Python cannot exit while a thread is in a buffered read."""
    while True:
        try:
            piece = os.read(0, CHUNK_BYTES)
        except BlockingIOError:
            select.select([0], [], [])
            continue
        except OSError as error:
            # nohup leaves stdin open for writing only.
            if error.errno == errno.EBADF:
                return
            raise TransferError("TransferFailed", f"Cannot read standard input: {error.strerror}.") from None
        if not piece:
            return
        yield piece


def piped_stdin(*, whole: bool) -> bytes | Iterator[bytes]:
    """Return stdin as bytes if it is small and ends promptly, and otherwise as a stream. `whole` waits for its end."""
    if sys.stdin is None or sys.stdin.isatty():
        return b""
    pieces: queue.Queue[bytes | TransferError] = queue.Queue(1)

    def read() -> None:
        try:
            for piece in itertools.chain(read_stdin(), [b""]):
                pieces.put(piece)
        except TransferError as error:
            pieces.put(error)

    def take(timeout: float | None = None) -> bytes:
        if isinstance(piece := pieces.get(timeout=timeout), TransferError):
            raise piece
        return piece

    threading.Thread(target=read, daemon=True).start()
    begun = b""
    with suppress(queue.Empty):
        while len(begun) <= MAX_COLLECTED_BYTES:
            if not (piece := take((None if begun else FIRST_BYTE_PATIENCE_SECONDS) if whole else END_PATIENCE_SECONDS)):
                return begun
            begun += piece
    if whole and not begun:
        common.warn("Standard input is open and silent, so the code gets none. --no-stdin saves the wait.")
        return b""
    return itertools.chain([begun], iter(take, b""))
