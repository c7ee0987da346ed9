"""Lets one thread interrupt another's wait, once, as Ctrl-C does. The same clean-up then serves both."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Interrupted(BaseException):
    pass


class Scope:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending = False
        self._wakers: list[Callable[[], object]] = []

    def interrupt(self) -> None:
        with self._lock:
            self._pending = True
            for wake in self._wakers:
                wake()

    def check(self) -> None:
        if self._pending:
            self._pending = False
            raise Interrupted

    @contextmanager
    def waiting(self, wake: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self.check()
            self._wakers.append(wake)
        try:
            yield
        finally:
            with self._lock:
                self._wakers.remove(wake)
                self.check()


current_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


def scope() -> Scope:
    return current_scope.get() or Scope()
