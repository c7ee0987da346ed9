"""Reads the caller's stdin or file content, without blocking the event loop."""

import contextvars
import inspect
import io
import os
import stat
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterator
from contextlib import ExitStack, aclosing, closing, suppress
from functools import partial
from typing import Any

from sandboxrun.client.attach.operation import Frames
from sandboxrun.client.manifests import as_bytes
from sandboxrun.client.options import Input
from sandboxrun.client.runtime.bridge import caller
from sandboxrun.client.runtime.workers import Worker, run_brief
from sandboxrun.common.constants import KIB
from sandboxrun.protocol.frames import Frame, Kind

CHUNK_BYTES = 256 * KIB
Piece = str | bytes | None


async def input_frames(source: Input) -> Frames:
    async with aclosing(_pieces(source, on_callers_thread=False)) as pieces:
        async for piece in pieces:
            data = as_bytes(piece)
            for start in range(0, len(data), CHUNK_BYTES):
                yield Frame(Kind.INPUT, data[start : start + CHUNK_BYTES])


async def read_whole(source: Input) -> bytes:
    """A caller that blocks has nothing else to do yet, so it reads. Its source may be bound to its thread."""
    async with aclosing(_pieces(source, on_callers_thread=not caller().can_await)) as pieces:
        return b"".join([as_bytes(piece) async for piece in pieces])


async def _pieces(source: Input, *, on_callers_thread: bool) -> AsyncGenerator[str | bytes, None]:
    if isinstance(source, str | bytes | list | tuple):
        for piece in [source] if isinstance(source, str | bytes) else source:
            yield piece
        return
    with ExitStack() as cleanup:
        read_piece: Callable[[], Awaitable[Piece]]
        if isinstance(source, AsyncIterable):
            read_piece = _asynchronous_reader(source)
        elif on_callers_thread:
            read_piece = partial(caller().ask, _blocking_reader(source))
        elif _never_stalls(source):
            read_piece = partial(run_brief, _blocking_reader(source))
        else:
            # A generator keeps one thread and one context, since it may hold a lock or an SQLite connection.
            worker = cleanup.enter_context(closing(Worker()))
            read_piece = partial(worker.run, contextvars.copy_context().run, _blocking_reader(source))
        while (next_piece := await read_piece()) is not None:
            yield next_piece


def _read_method(source: object) -> Any:
    """A file is read in chunks. Iterating over it would give lines, which may be of any length."""
    return getattr(source, "read1", None) or getattr(source, "read", None)


def _asynchronous_reader(source: AsyncIterable[bytes]) -> Callable[[], Awaitable[Piece]]:
    """A function that gives the source's next piece, and None at its end."""
    if not caller().can_await:
        raise TypeError("an asynchronous iterable needs AsyncClient")
    if not inspect.iscoroutinefunction(read := _read_method(source)):
        return partial(caller().ask, anext, aiter(source), None)

    async def read_chunk() -> Piece:
        return await caller().ask(read, CHUNK_BYTES) or None

    return read_chunk


def _blocking_reader(source: Any) -> Callable[[], Piece]:
    """A function that gives the source's next piece, and None at its end."""
    if read := _read_method(source):
        return lambda: read(CHUNK_BYTES) or None

    def iterate() -> Iterator[Piece]:
        # The source's `__iter__` may block too, so it is first called where the pieces are read.
        for piece in source:  # noqa: UP028 - `yield from` would close the caller's generator along with this one
            yield piece

    return partial(next, iterate(), None)


def _never_stalls(source: object) -> bool:
    """Whether the source is in memory or on disk. `seekable` cannot tell: a GzipFile over a pipe says yes."""
    if isinstance(source, io.BufferedReader | io.BufferedRandom | io.FileIO):
        with suppress(OSError, ValueError, AttributeError):
            return stat.S_ISREG(os.fstat(source.fileno()).st_mode)
    return isinstance(source, io.BytesIO | io.StringIO)
