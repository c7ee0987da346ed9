"""Paces the deletion of expired runs."""

import asyncio
import math
from contextlib import AbstractAsyncContextManager

from sandboxrun.kube.clock import monotonic

PROMPT_AT_ONCE = 8
# An ending earns the right to one prompt deletion, which lapses after about this long.
CREDIT_SECONDS = 5


class Expiries:
    """Thousands of runs can expire in one moment, and must leave the API server time for new ones. So they go one at
    a time. Beside those, as many go at once as runs have ended lately, so that steady traffic builds no backlog."""

    def __init__(self) -> None:
        self._backlog, self._prompt = asyncio.Semaphore(1), asyncio.Semaphore(PROMPT_AT_ONCE)
        self._credit, self._counted_at = 0.0, monotonic()

    def note_ending(self) -> None:
        self._credit = self._current_credit() + 1

    def turn(self) -> AbstractAsyncContextManager[None]:
        if (credit := self._current_credit()) >= 1 and self._backlog.locked():
            self._credit = credit - 1
            return self._prompt
        return self._backlog

    def _current_credit(self) -> float:
        elapsed, self._counted_at = monotonic() - self._counted_at, monotonic()
        self._credit *= math.pow(0.5, elapsed / CREDIT_SECONDS)
        return self._credit
