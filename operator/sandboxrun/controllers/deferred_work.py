"""Defers Events, refills and deletions until no run is being served. A Pod's start or end costs more CPU than a run."""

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
        """Marks one urgent step of a run. Work stays deferred until it ends, however long it takes under load."""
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
        return bool(self._steps) or now() - self._last_activity < LATELY

    def is_serving(self) -> bool:
        return bool(self._steps) or now() - self._last_activity < QUIET

    def postpone(self, latest: datetime) -> datetime | None:
        """Returns when to ask again, or None to do the work now."""
        due = min(latest, (now() if self._steps else self._last_activity) + QUIET)
        return due if now() < due else None

    async def wait(self, latest: datetime) -> None:
        while again := self.postpone(latest):  # noqa: ASYNC110 - it sleeps until a known time
            await asyncio.sleep((again - now()).total_seconds())
