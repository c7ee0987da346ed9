"""The operator's only source of time, so that a test can inject its own."""

import time
from contextvars import ContextVar
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()


SYSTEM_CLOCK = Clock()
current_clock: ContextVar[Clock] = ContextVar("clock", default=SYSTEM_CLOCK)


def now() -> datetime:
    return current_clock.get().now()


def monotonic() -> float:
    return current_clock.get().monotonic()
