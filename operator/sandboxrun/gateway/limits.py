"""What the gateway takes from a client at most. docs/gateway.md states each figure."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from sandboxrun.client.errors import InvalidRequestError, NotStartedError
from sandboxrun.common.constants import KIB, MIB

HEAD_BYTES, HEAD_SECONDS = 32 * KIB, 10
BODY_BYTES, BODY_SECONDS = 4 * MIB, 30
MESSAGE_BYTES = MIB
# Of each stream, in an answer that is not streamed.
KEPT_OUTPUT_BYTES = MIB
# How long a client may neither send what it has announced, nor read what it has asked for.
STALL_SECONDS = 60
CONNECTIONS, PIPELINED_REQUESTS = 2000, 8
# The open requests of one key: to the API, to its ports, and to its public ports without a token.
REQUESTS_OF_A_KEY, PORT_REQUESTS_OF_A_KEY, PUBLIC_REQUESTS_OF_A_KEY = 1000, 250, 100
# Each request may hold a little in memory. What it holds beyond that comes from its key's share of one budget.
FREE_BYTES, SHARE_BYTES, BUDGET_BYTES = 64 * KIB, 24 * MIB, 96 * MIB
# Snapshots on the gateway's disk.
SPOOLS, SPOOLS_OF_A_KEY = 4, 1


class LimitError(NotStartedError):
    """Nothing was done, and the same request may work later."""

    def __init__(self, reason: str, message: str, retry_seconds: int = 1) -> None:
        super().__init__(reason, message)
        self.retry_seconds = retry_seconds


def too_large(what: str, most: int) -> InvalidRequestError:
    return InvalidRequestError("TooLarge", f"{what} is over the limit of {most} bytes.")


class Rate:
    """A token bucket that holds a minute's requests."""

    def __init__(self) -> None:
        self._used, self._time = 0.0, time.monotonic()

    def take(self, per_minute: int) -> None:
        before, self._time = self._time, time.monotonic()
        self._used = max(0.0, min(self._used, per_minute) - (self._time - before) * per_minute / 60)
        if (excess := self._used + 1 - per_minute) > 0:
            message = f"The key may make {per_minute} requests a minute."
            raise LimitError("TooManyRequests", message, math.ceil(excess * 60 / per_minute))
        self._used += 1


class Room:
    """A number of things that may be held at once. They also count in the room that this one is a share of."""

    def __init__(self, most: int, refusal: str, whole: "Room | None" = None) -> None:
        self._most, self._refusal, self._whole, self.used = most, refusal, whole, 0

    @contextmanager
    def hold(self, amount: int = 1, *, may_refuse: bool = True) -> Iterator[None]:
        if may_refuse and self.used + amount > self._most:
            raise LimitError("TooManyRequests", self._refusal)
        self.used += amount
        try:
            with self._whole.hold(amount, may_refuse=may_refuse) if self._whole else nullcontext():
                yield
        finally:
            self.used -= amount


MEMORY = Room(BUDGET_BYTES, "The gateway holds too many large requests and answers.")
DISK = Room(SPOOLS, "The gateway is copying too many snapshots.")
