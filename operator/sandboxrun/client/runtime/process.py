import os
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class PerProcess(Generic[Value]):
    """A value that is made again after a fork, because threads and connections do not survive one.

    The child keeps the parent's value without using it. Closing that value would disturb the parent's connections.
    """

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._by_pid: dict[int, Value] = {}

    def get(self) -> Value:
        if (pid := os.getpid()) not in self._by_pid:
            self._by_pid.setdefault(pid, self._make())
        return self._by_pid[pid]
