import asyncio
import time

SECONDS = 30


def wait_until(condition):
    deadline = time.monotonic() + SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


async def until(condition):
    while not condition():  # noqa: ASYNC110 - the condition belongs to another thread
        await asyncio.sleep(0.005)


def run(main):
    """Run a coroutine that must end in time."""

    async def bounded():
        async with asyncio.timeout(SECONDS):
            return await main

    return asyncio.run(bounded())
