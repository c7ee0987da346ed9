"""Whether the API server accepts each of a replica's watches. A replica without them sees nothing, and is not ready."""

import asyncio
import logging
import math
from http import HTTPStatus

from sandboxrun.kube.api import STALL_SECONDS, WATCH_SECONDS
from sandboxrun.kube.cache import Cache
from sandboxrun.kube.clock import monotonic

log = logging.getLogger(__name__)
# A working watch is opened again every WATCH_SECONDS. This allows for one that stalled.
LAPSE_SECONDS = WATCH_SECONDS + STALL_SECONDS
CHECK_SECONDS = 2


class WatchHealth:
    def __init__(self) -> None:
        # By the path of each expected watch: when it was last opened.
        self._opened: dict[str, float] = {}
        self._optional: set[str] = set()
        self._resumed = asyncio.Event()

    def expect(self, cache: Cache, *, required: bool = False) -> None:
        for namespace in cache.namespaces:
            self._opened.setdefault(path := cache.resource.path(namespace), -math.inf)
            if namespace and not required:
                self._optional.add(path)

    def note_opened(self, path: str) -> None:
        if path in self._opened:
            if self.has_lapsed(path):
                self._resumed.set()
            self._opened[path] = monotonic()

    def note_failure(self, path: str, status: int) -> None:
        """A listed namespace can be deleted, or shut us out. That must not stop the replica for all others."""
        if status == HTTPStatus.FORBIDDEN and path in self._optional:
            self.note_opened(path)

    def missing(self) -> list[str]:
        return sorted(filter(self.has_lapsed, self._opened))

    async def report_forever(self, ready: asyncio.Event) -> None:
        """Keeps `ready` set while no watch is missing."""
        reported: list[str] = []
        while True:
            if self.missing():
                ready.clear()
            else:
                ready.set()
            self._resumed.clear()
            try:
                await asyncio.wait_for(self._resumed.wait(), CHECK_SECONDS)
            except TimeoutError:
                before, reported = reported, self.missing()
                if reported and reported != before:
                    log.warning("not ready without these watches", extra={"watches": reported})

    def has_lapsed(self, path: str) -> bool:
        return monotonic() - self._opened[path] > LAPSE_SECONDS
