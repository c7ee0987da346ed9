"""Puts chores off until no run is being served, since removing or making a Pod costs more CPU than a run."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from sandboxrun.kube.clock import now

QUIET = timedelta(milliseconds=200)
LATELY = timedelta(seconds=5)


class DeferredWork:
    def __init__(self) -> None:
        self._last_activity = now() - LATELY
        self._steps = 0

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Under load one step of a run can outlast the quiet spell."""
        self._steps += 1
        try:
            yield
        finally:
            self._steps -= 1
            self._last_activity = now()

    async def finish_steps(self, seconds: float) -> None:
        deadline = now() + timedelta(seconds=seconds)
        while self._steps and now() < deadline:  # noqa: ASYNC110 - once in the life of a process
            await asyncio.sleep(0.01)

    def was_busy_lately(self) -> bool:
        return now() - self._last_activity < LATELY

    def postpone(self, latest: datetime) -> datetime | None:
        """When to ask again, or None to do the chore now."""
        due = min(latest, (now() if self._steps else self._last_activity) + QUIET)
        return due if now() < due else None

    async def wait(self, latest: datetime) -> None:
        while again := self.postpone(latest):  # noqa: ASYNC110 - it sleeps until a known time
            await asyncio.sleep((again - now()).total_seconds())
