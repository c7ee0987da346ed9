"""Reads the caller's stdin or file content, without blocking the event loop."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from sandboxrun.client.attach.operation import Frames
from sandboxrun.client.manifests import as_bytes
from sandboxrun.client.options import Input
from sandboxrun.client.runtime.bridge import caller
from sandboxrun.client.runtime.workers import run_blocking, run_brief
from sandboxrun.common.constants import KIB
from sandboxrun.protocol.frames import Frame, Kind

CHUNK_BYTES = 256 * KIB
Piece = str | bytes | None


async def input_frames(source: Input) -> Frames:
    async for piece in _pieces(source):
        data = as_bytes(piece)
        for start in range(0, len(data), CHUNK_BYTES):
            yield Frame(Kind.INPUT, data[start : start + CHUNK_BYTES])


async def read_whole(source: Input) -> bytes:
    return b"".join([as_bytes(piece) async for piece in _pieces(source)])


async def _pieces(source: Input) -> AsyncIterator[str | bytes]:
    if isinstance(source, str | bytes | list | tuple):
        for piece in [source] if isinstance(source, str | bytes) else source:
            yield piece
        return
    read_piece = _reader_of(source)
    while (next_piece := await read_piece()) is not None:
        yield next_piece


def _reader_of(source: Input) -> Callable[[], Awaitable[Piece]]:
    """A function that gives the source's next piece, and None at its end."""
    # A file is read in chunks. Iterating over it would give lines, which may be of any length.
    read = getattr(source, "read1", None) or getattr(source, "read", None)
    if isinstance(source, AsyncIterable):
        if not caller().can_await:
            raise TypeError("an asynchronous iterable needs AsyncClient")
        if not (read and inspect.iscoroutinefunction(read)):
            return partial(caller().ask, anext, aiter(source), None)

        async def read_chunk() -> Piece:
            return await caller().ask(read, CHUNK_BYTES) or None

        return read_chunk
    if read:
        is_on_disk = getattr(source, "seekable", bool)()
        return partial(run_brief if is_on_disk else run_blocking, lambda: read(CHUNK_BYTES) or None)
    pieces: Iterator[Any] = iter(source)
    return lambda: run_blocking(lambda: next(pieces, None))
