import asyncio
from collections import deque


class Limiter:
    """A first-come, first-served semaphore whose holders can take more than one unit."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._free = capacity
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    async def acquire(self, amount: int = 1) -> None:
        """An amount over the capacity is admitted alone."""
        admitted = asyncio.get_running_loop().create_future()
        self._waiting.append((amount, admitted))
        self._admit()
        try:
            await admitted
        except asyncio.CancelledError:
            self.release(0 if admitted.cancelled() else amount)
            raise

    def release(self, amount: int = 1) -> None:
        self._free += amount
        self._admit()

    def _admit(self) -> None:
        while self._waiting:
            amount, admitted = self._waiting[0]
            if not admitted.cancelled():
                if self._free < min(amount, self._capacity):
                    return
                self._free -= amount
                admitted.set_result(None)
            self._waiting.popleft()
