"""Runs blocking functions on threads, so that the event loop never waits for them.

`asyncio.to_thread` cannot serve. Python joins its threads at exit, where a read of stdin would hang, and it refuses
work once the main thread has ended.
"""

import asyncio
import contextvars
import sys
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from sandboxrun.client.runtime.process import PerProcess
from sandboxrun.client.runtime.tasks import resolve, uninterrupted

Returned = TypeVar("Returned")
Outcome = tuple[Any, BaseException | None]
Job = tuple[Callable[[], Any], asyncio.Future[Outcome]]
MAX_BRIEF_THREADS = 4


class Worker:
    """A thread that runs functions one after another, until it is closed.

    No thread can start once the interpreter shuts down, so the functions then run on the event loop's.
    """

    def __init__(self) -> None:
        self._inbox: SimpleQueue[Job | None] = SimpleQueue()
        if not sys.is_finalizing():
            threading.Thread(target=self._serve, name="sandboxrun-worker", daemon=True).start()

    async def run(self, function: Callable[..., Returned], *arguments: object) -> Returned:
        """A cancellation abandons the function, which may go on blocking the thread."""
        if sys.is_finalizing():
            return function(*arguments)
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._inbox.put((partial(function, *arguments), future))
        returned: Returned
        returned, error = await future
        if error:
            raise error
        return returned

    def close(self) -> None:
        self._inbox.put(None)

    def _serve(self) -> None:
        while job := self._inbox.get():
            function, future = job
            try:
                outcome: Outcome = function(), None
            except BaseException as error:
                outcome = None, error
            future.get_loop().call_soon_threadsafe(resolve, future, outcome)
            # An idle thread must not keep the caller's data alive.
            del job, function, future, outcome


class _Workers:
    def __init__(self) -> None:
        self.brief = asyncio.Semaphore(MAX_BRIEF_THREADS)
        self.idle: list[Worker] = []


_workers = PerProcess(_Workers)


async def run_blocking(function: Callable[..., Returned], *arguments: object) -> Returned:
    """Run a function that may block for ever, such as a read of a pipe. A cancellation abandons it."""
    idle, is_busy = _workers.get().idle, False
    worker = idle.pop() if idle else Worker()
    try:
        return await worker.run(contextvars.copy_context().run, function, *arguments)
    except asyncio.CancelledError:
        is_busy = True
        raise
    finally:
        if is_busy or len(idle) >= MAX_BRIEF_THREADS:
            worker.close()
        else:
            idle.append(worker)


async def run_brief(function: Callable[..., Returned], *arguments: object) -> Returned:
    """Run a function that ends by itself, such as a write to disk. All calls share a few threads for these."""
    async with _workers.get().brief:
        return await uninterrupted(run_blocking(function, *arguments))
