"""Turns work on the SDK's event loop into a generator. However that ends, the work is cancelled and cleans up."""

import asyncio
import atexit
import os
from collections import deque
from collections.abc import AsyncGenerator, Generator
from functools import partial
from typing import Any

from sandboxrun.client.runtime.bridge import AwaitingLoop, BlockedThread, Call, Producer, Returned


def iterate(produce: Producer[Returned]) -> Generator[Returned, None, None]:
    thread, ready, process = BlockedThread(), deque[Returned](), os.getpid()
    call = Call(lambda: produce(partial(thread.ask, ready.append)), thread, lambda: thread.inbox.put(None))

    def stop() -> None:
        # A forked child shares the parent's connections, and must leave its work alone.
        if not call.has_ended and os.getpid() == process:
            call.cancel()
            if call.can_be_awaited():
                thread.await_clean_up(call)

    # A generator that is still open at the exit is closed only after the SDK's thread has stopped.
    atexit.register(stop)
    try:
        call.start()
        for _ in thread.serve():
            while ready:
                yield ready.popleft()
    finally:
        atexit.unregister(stop)
        stop()
    call.result()


async def iterate_async(produce: Producer[Returned]) -> AsyncGenerator[Returned, None]:
    loop, ended = AwaitingLoop(), asyncio.Event()
    ready: asyncio.Queue[Returned] = asyncio.Queue(1)
    call = Call(lambda: produce(partial(loop.ask, ready.put)), loop, lambda: loop.tell(ended.set))
    call.start()
    waits: list[asyncio.Future[Any]] = [asyncio.ensure_future(ended.wait())]
    try:
        while not (ended.is_set() and ready.empty()):
            waits[1:] = [taken := asyncio.ensure_future(ready.get())]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            if taken.done():
                yield taken.result()
            taken.cancel()
    finally:
        for wait in waits:
            wait.cancel()
        call.cancel()
        await ended.wait()
    call.result()
