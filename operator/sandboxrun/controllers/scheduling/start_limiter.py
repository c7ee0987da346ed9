"""Counts the Pods that are starting, against the limit of `core.scheduling.start_limit`."""

import asyncio
from collections.abc import Callable

from sandboxrun.core.scheduling.queue import Entry
from sandboxrun.core.scheduling.start_limit import slot_seconds
from sandboxrun.kube.clock import monotonic

LEAST_CORES = 2
NODE_MEMORY_SECONDS = 600


class StartLimiter:
    def __init__(self) -> None:
        # Called when a slot may have become free.
        self.on_free: Callable[[], None] = lambda: None
        self.cores = LEAST_CORES
        # By node name: its cores, and when a sandbox last landed on it.
        self._nodes: dict[str, tuple[int, float]] = {}
        # The timer frees a slot that is held for too long.
        self._slots: dict[Entry, asyncio.TimerHandle] = {}

    def note_node(self, name: str, cores: int) -> None:
        """The operator may not list nodes, so it learns the cluster's size from where Pods land."""
        self._nodes = {
            known: seen for known, seen in self._nodes.items() if monotonic() - seen[1] < NODE_MEMORY_SECONDS
        }
        self._nodes[name] = cores, monotonic()
        before, self.cores = self.cores, max(LEAST_CORES, sum(cores for cores, _ in self._nodes.values()))
        if self.cores > before:
            self.on_free()

    def holds_slot(self, entry: Entry) -> bool:
        return entry in self._slots

    def take(self, entry: Entry, queue_length: int) -> bool:
        own = sum(each.namespace == entry.namespace for each in self._slots)
        seconds = slot_seconds(
            cores=self.cores, taken=len(self._slots), taken_by_namespace=own, queue_length=queue_length
        )
        if seconds:
            self._slots[entry] = asyncio.get_running_loop().call_later(seconds, self.free, entry)
        return bool(seconds)

    def free(self, entry: Entry) -> None:
        if timer := self._slots.pop(entry, None):
            timer.cancel()
            self.on_free()
