import os
import sys
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class PerProcess(Generic[Value]):
    """A value that is made again after a fork, because threads and connections do not survive one.

    The child keeps the parent's value without using it. Closing that value would disturb the parent's connections.
    It is also made again once the interpreter shuts down, which stops the SDK's threads wherever they are.
    """

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._values: dict[tuple[int, bool], Value] = {}

    def get(self) -> Value:
        if (key := (os.getpid(), sys.is_finalizing())) not in self._values:
            self._values.setdefault(key, self._make())
        return self._values[key]
