"""Lets new Pods start a few at a time, in step with the cores of the nodes that take them.

A gVisor sandbox uses CPU for as long as it lives, whether or not it gets anything done. Thirty that
start together on two cores each cost more than they do in turn, and all of them finish late.
"""

import asyncio
import time
from collections.abc import Callable

TURNS_PER_CORE = 3
LEAST_CORES = 2
# A Pod that takes longer waits for something else than CPU, such as a registry.
LONGEST_TURN_SECONDS = 8
NODE_MEMORY_SECONDS = 600


class Turns:
    """Namespaces take turns, and the runs of each go in order."""

    def __init__(self) -> None:
        self._nodes: dict[str, tuple[int, float]] = {}
        self._holders: dict[str, asyncio.TimerHandle] = {}
        self._waiting: dict[str, dict[str, Callable[[], None]]] = {}

    @property
    def cores(self) -> int:
        return max(LEAST_CORES, sum(cores for cores, _ in self._nodes.values()))

    def note_node(self, name: str, cores: int) -> None:
        """We may not list nodes, so the cluster's size is learnt from where Pods land."""
        clock = time.monotonic()
        self._nodes = {known: seen for known, seen in self._nodes.items() if clock - seen[1] < NODE_MEMORY_SECONDS}
        self._nodes[name] = cores, clock
        self._admit()

    def take(self, namespace: str, key: str, on_turn: Callable[[], None]) -> bool:
        """If it is not yet the key's turn, `on_turn` is called when it is."""
        if key not in self._holders:
            line = self._waiting.setdefault(namespace, {})
            line[key] = lambda: None
            self._admit()
            if key in line:
                line[key] = on_turn
        return key in self._holders

    def end(self, key: str) -> None:
        for waiting in self._waiting.values():
            waiting.pop(key, None)
        if timer := self._holders.pop(key, None):
            timer.cancel()
            self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._holders) < TURNS_PER_CORE * self.cores:
            namespace = next(iter(self._waiting))
            if waiting := self._waiting.pop(namespace):
                key = next(iter(waiting))
                self._holders[key] = asyncio.get_running_loop().call_later(LONGEST_TURN_SECONDS, self.end, key)
                waiting.pop(key)()
            if waiting:
                self._waiting[namespace] = waiting
