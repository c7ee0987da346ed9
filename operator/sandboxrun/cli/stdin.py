"""Our standard input, for the code."""

import itertools
import os
import queue
import sys
import threading
from collections.abc import Iterator

from sandboxrun.client.client import MAX_INLINE_STDIN
from sandboxrun.client.options import CHUNK_BYTES, Input

# A pipe that a parent process merely left open never ends, so it must not be waited for.
END_PATIENCE_SECONDS = 0.25


def read_stdin() -> Iterator[bytes]:
    """Unbuffered, as Python cannot exit while a thread is in a buffered read."""
    return iter(lambda: os.read(0, CHUNK_BYTES), b"")


def piped_stdin() -> Input:
    """All of it if it is small and ends promptly, and otherwise a stream."""
    if sys.stdin is None or sys.stdin.isatty():
        return b""
    pieces: queue.Queue[bytes] = queue.Queue(1)

    def read() -> None:
        try:
            for piece in read_stdin():
                pieces.put(piece)
        finally:
            pieces.put(b"")

    threading.Thread(target=read, daemon=True).start()
    begun = b""
    while len(begun) <= MAX_INLINE_STDIN:
        try:
            piece = pieces.get(timeout=END_PATIENCE_SECONDS)
        except queue.Empty:
            break
        if not piece:
            return begun
        begun += piece
    return itertools.chain([begun], iter(pieces.get, b""))
