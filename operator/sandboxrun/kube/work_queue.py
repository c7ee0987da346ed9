"""A work queue. Different keys are reconciled concurrently, and one key never twice at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime

from sandboxrun.kube.api import ApiError
from sandboxrun.kube.clock import now

log = logging.getLogger(__name__)
FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 5.0


class WorkQueue:
    """`reconcile` returns when it wants to be called again at the latest. Errors are retried without end."""

    def __init__(self, reconcile: Callable[[str], Awaitable[datetime | None]]) -> None:
        self._reconcile = reconcile
        self._due: set[str] = set()
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def add(self, key: str) -> None:
        if not key:
            return
        self._due.add(key)
        if key not in self._workers:
            self._workers[key] = asyncio.create_task(self._work(key))

    async def _work(self, key: str) -> None:
        pause = FIRST_RETRY_SECONDS
        try:
            while key in self._due:
                self._due.remove(key)
                if timer := self._timers.pop(key, None):
                    timer.cancel()
                try:
                    again = await self._reconcile(key)
                except Exception as error:
                    expected = isinstance(error, ApiError)
                    log.warning("will retry", extra={"uid": key, "error": repr(error)}, exc_info=not expected)
                    self._due.add(key)
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, LONGEST_RETRY_SECONDS)
                    continue
                if again:
                    # Set the timer a little late, as the loop's timers can fire early.
                    delay = max(0, (again - now()).total_seconds()) + 0.002
                    self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
        finally:
            del self._workers[key]
