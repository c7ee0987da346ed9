"""Runs blocking functions on threads, so that the event loop never waits for them.

`asyncio.to_thread` cannot serve. Python joins its threads at exit, where a read of stdin would hang, and it refuses
work once the main thread has ended.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from sandboxrun.client.runtime.process import PerProcess
from sandboxrun.client.runtime.tasks import uninterrupted

Returned = TypeVar("Returned")
Outcome = tuple[Any, BaseException | None]
Job = tuple[Callable[[], Any], asyncio.Future[Outcome]]
MAX_BRIEF_THREADS = 4


class _Workers:
    """Only the event loop's thread changes the list of idle threads."""

    def __init__(self) -> None:
        self.brief = asyncio.Semaphore(MAX_BRIEF_THREADS)
        self._idle: list[SimpleQueue[Job | None]] = []

    def submit(self, function: Callable[[], Any]) -> asyncio.Future[Outcome]:
        if not self._idle:
            inbox: SimpleQueue[Job | None] = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="sandboxrun-worker", daemon=True).start()
            self._idle.append(inbox)
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._idle.pop().put((function, future))
        return future

    def _serve(self, inbox: SimpleQueue[Job | None]) -> None:
        while job := inbox.get():
            function, future = job
            try:
                outcome: Outcome = function(), None
            except BaseException as error:
                outcome = None, error
            future.get_loop().call_soon_threadsafe(self._finish, inbox, future, outcome)
            # An idle thread must not keep the caller's data alive.
            del job, function, future, outcome

    def _finish(self, inbox: SimpleQueue[Job | None], future: asyncio.Future[Outcome], outcome: Outcome) -> None:
        if len(self._idle) < MAX_BRIEF_THREADS:
            self._idle.append(inbox)
        else:
            inbox.put(None)
        if not future.done():
            future.set_result(outcome)


_workers = PerProcess(_Workers)


async def run_blocking(function: Callable[..., Returned], *arguments: object) -> Returned:
    """Run a function that may block for ever, such as a read of a pipe. A cancellation abandons it."""
    returned: Returned
    returned, error = await _workers.get().submit(partial(contextvars.copy_context().run, function, *arguments))
    if error:
        raise error
    return returned


async def run_brief(function: Callable[..., Returned], *arguments: object) -> Returned:
    """Run a function that ends by itself, such as a write to disk. All calls share a few threads for these."""
    async with _workers.get().brief:
        return await uninterrupted(run_blocking(function, *arguments))
