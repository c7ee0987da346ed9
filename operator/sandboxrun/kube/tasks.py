import asyncio
from collections.abc import Coroutine
from typing import Any


async def first_of(*duties: Coroutine[Any, Any, object]) -> None:
    """Returns, or raises, as soon as one of them does."""
    ended, _ = await asyncio.wait(map(asyncio.create_task, duties), return_when=asyncio.FIRST_COMPLETED)
    for duty in ended:
        duty.result()
