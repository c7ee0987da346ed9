"""Lets new Pods start a few at a time, in step with the cores of the nodes that take them.

A gVisor sandbox uses CPU for as long as it lives, whether or not it gets anything done. Thirty that
start together on two cores each cost more than they do in turn, and all of them finish late.
"""

import asyncio
from collections import Counter
from collections.abc import Callable

from sandboxrun.kube.clock import monotonic

TURNS_PER_CORE = 3
LEAST_CORES = 2
OVERBOOKING = 2
# A Pod that takes longer waits for something else than CPU, such as a registry.
LONGEST_TURN_SECONDS = 8
# A line this long would keep the nodes saturated for minutes, and slow every other namespace's sandboxes down with it.
FLOOD = 50
FLOOD_TURNS_PER_CORE = 1
# Slow starts must not let a flood start still more.
LONGEST_FLOOD_TURN_SECONDS = 30
NODE_MEMORY_SECONDS = 600


class Turns:
    """Namespaces take turns, and the runs of each go in order. One that has no turn now need not wait for others."""

    def __init__(self) -> None:
        self._flooding: set[str] = set()
        self._nodes: dict[str, tuple[int, float]] = {}
        self._holders: dict[str, tuple[str, asyncio.TimerHandle]] = {}
        self._waiting: dict[str, dict[str, Callable[[], None]]] = {}

    @property
    def cores(self) -> int:
        return max(LEAST_CORES, sum(cores for cores, _ in self._nodes.values()))

    def note_node(self, name: str, cores: int) -> None:
        """We may not list nodes, so the cluster's size is learnt from where Pods land."""
        clock = monotonic()
        self._nodes = {known: seen for known, seen in self._nodes.items() if clock - seen[1] < NODE_MEMORY_SECONDS}
        self._nodes[name] = cores, clock
        self._admit()

    def take(self, namespace: str, key: str, on_turn: Callable[[], None], line_length: int = 0) -> bool:
        """If it is not yet the key's turn, `on_turn` is called when it is."""
        if key not in self._holders:
            if line_length > FLOOD:
                self._flooding.add(namespace)
            line = self._waiting.setdefault(namespace, {})
            line[key] = lambda: None
            self._admit()
            if key in line:
                line[key] = on_turn
        return key in self._holders

    def end(self, key: str) -> None:
        for waiting in self._waiting.values():
            waiting.pop(key, None)
        if held := self._holders.pop(key, None):
            held[1].cancel()
            self._admit()

    def _next_namespace(self) -> str | None:
        self._waiting = {namespace: line for namespace, line in self._waiting.items() if line}
        self._flooding.intersection_update(self._waiting)
        turns, held = TURNS_PER_CORE * self.cores, Counter(namespace for namespace, _ in self._holders.values())
        for namespace in self._waiting:
            if namespace in self._flooding and held[namespace] >= FLOOD_TURNS_PER_CORE * self.cores:
                continue
            if len(self._holders) < (turns if held[namespace] else OVERBOOKING * turns):
                return namespace
        return None

    def _admit(self) -> None:
        while namespace := self._next_namespace():
            # To the back of the namespaces.
            waiting = self._waiting[namespace] = self._waiting.pop(namespace)
            key = next(iter(waiting))
            seconds = LONGEST_FLOOD_TURN_SECONDS if namespace in self._flooding else LONGEST_TURN_SECONDS
            self._holders[key] = namespace, asyncio.get_running_loop().call_later(seconds, self.end, key)
            waiting.pop(key)()
