"""Helpers for tasks on the SDK's event loop."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any, TypeVar

Returned = TypeVar("Returned")
# The event loop keeps only weak references to its tasks.
_running: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, Returned], context: contextvars.Context | None = None) -> asyncio.Task[Returned]:
    """Start a task whose outcome may go unread, without asyncio logging its exception."""

    def forget(task: asyncio.Task[Returned]) -> None:
        _running.discard(task)
        if not task.cancelled():
            task.exception()

    task = asyncio.get_running_loop().create_task(work, context=context)
    _running.add(task)
    task.add_done_callback(forget)
    return task


def resolve(future: asyncio.Future[Any], value: object) -> None:
    """Set a future's result, unless its waiter has been cancelled."""
    if not future.done():
        future.set_result(value)


async def uninterrupted(work: Coroutine[Any, Any, Returned], grace_seconds: float | None = None) -> Returned:
    """Await work that a cancellation must not cut short. The cancellation waits for it, up to `grace_seconds`."""
    task = spawn(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=grace_seconds)
        task.cancel()
        raise
    return task.result()


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    """Runs them until one ends, and raises if that has failed. The others are cancelled, and get to clean up."""
    tasks = list(map(spawn, works))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in tasks:
        if task in done:
            task.result()
