"""Shares a few attachments among all the calls that one client makes to one session.

Every attachment is a process in the sandbox, and every request in flight takes some of its memory. So calls beyond
the limits below wait here. Each kind of operation has its own limit, so that no kind can starve another.
"""

import asyncio
import copy
import enum
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from sandboxrun.client.attach.attachment import Attachment
from sandboxrun.client.attach.limiter import Limiter
from sandboxrun.client.attach.operation import Operation
from sandboxrun.client.errors import SandboxError
from sandboxrun.client.kube.connections import TRUSTED_IDLE_SECONDS
from sandboxrun.common.constants import KIB, MIB, Object
from sandboxrun.protocol.frames import Frame


class Traffic(enum.Enum):
    RUN = enum.auto()
    FOLLOW = enum.auto()
    COMMAND = enum.auto()
    FILES = enum.auto()
    # These four can last for hours.
    TERMINAL = enum.auto()
    PORT = enum.auto()
    WATCH = enum.auto()
    PROCESS = enum.auto()

    @classmethod
    def of(cls, request: Object) -> "Traffic":
        if request["operation"] in ("output", "entries") and request.get("follow"):
            return cls.PROCESS
        named = {"run": cls.RUN, "case": cls.RUN, "follow": cls.FOLLOW, "exec": cls.COMMAND, "spawn": cls.COMMAND}
        named |= {"connect": cls.PORT, "watch": cls.WATCH, "send": cls.PROCESS}
        return cls.TERMINAL if "terminal" in request else named.get(request["operation"], cls.FILES)

    @property
    def is_lasting(self) -> bool:
        return self in (Traffic.TERMINAL, Traffic.PORT, Traffic.WATCH, Traffic.PROCESS)


# Operations in flight: with a runner that multiplexes, and with one that needs an attachment for each.
# Only one run is sent at a time, because the runner refuses a run that has queued for as long as its timeout.
LIMITS = {
    Traffic.RUN: (1, 1),
    Traffic.FOLLOW: (16, 2),
    Traffic.COMMAND: (256, 6),
    Traffic.FILES: (64, 3),
    Traffic.TERMINAL: (64, 4),
    Traffic.PORT: (256, 8),
    Traffic.WATCH: (64, 2),
    Traffic.PROCESS: (256, 2),
}
# Larger requests share a budget. Runs are exempt, since only one is in flight.
SMALL_REQUEST_BYTES, LARGE_REQUESTS_BUDGET = 32 * KIB, 8 * MIB
# An idle attachment's threads count against the sandbox's process limit, so any beyond the first few close soon.
MAX_IDLE_ATTACHMENTS, SURPLUS_IDLE_SECONDS = 2, 1
Opener = Callable[[], Awaitable[Attachment]]


class AttachmentPool:
    """With multiplexing, calls share one attachment and lasting operations another, so keys wait for no download."""

    def __init__(self) -> None:
        # The value says whether the attachment carries lasting operations.
        self._attachments: dict[Attachment, bool] = {}
        self._idle_timers: dict[Attachment, asyncio.TimerHandle] = {}
        # None until a runner has said hello.
        self._multiplexes: bool | None = None
        self._limiters: dict[tuple[Traffic, bool], Limiter] = {}
        self._large_requests = Limiter(LARGE_REQUESTS_BUDGET)
        self._opening = defaultdict[bool, asyncio.Lock](asyncio.Lock)
        self._last_failure: tuple[float, SandboxError] | None = None

    async def start(self, traffic: Traffic, request: Frame, attach: Opener) -> tuple[Attachment, Operation]:
        """Wait for the request's turn, and send it. Its turn lasts until the runner is done with it."""
        arrival = time.monotonic()
        if self._multiplexes is None:
            await self._find_or_open(traffic, attach, arrival)
        with ExitStack() as turn:
            await (limiter := self._limiter(traffic)).acquire()
            turn.callback(limiter.release)
            if traffic is not Traffic.RUN and (size := len(request.payload)) > SMALL_REQUEST_BYTES:
                await self._large_requests.acquire(size)
                turn.callback(self._large_requests.release, size)
            attachment = await self._find_or_open(traffic, attach, arrival)
            self._stop_idle_timer(attachment)
            operation = attachment.start(request)
            operation.end_turn = turn.pop_all().close
        return attachment, operation

    def close_idle(self) -> None:
        """An attachment also counts as idle if its callers have all left, and it only waits for their aborts."""
        for attachment in list(self._attachments):
            if all(operation.is_abandoned for operation in attachment.operations.values()):
                attachment.close()

    def _limiter(self, traffic: Traffic) -> Limiter:
        key = traffic, bool(self._multiplexes)
        if key not in self._limiters:
            self._limiters[key] = Limiter(LIMITS[traffic][0 if self._multiplexes else 1])
        return self._limiters[key]

    def _find(self, traffic: Traffic) -> Attachment | None:
        for attachment, is_lasting in self._attachments.items():
            fits = is_lasting == traffic.is_lasting if attachment.multiplexes else not attachment.operations
            if fits and not attachment.is_retired:
                return attachment
        return None

    async def _find_or_open(self, traffic: Traffic, attach: Opener, arrival: float) -> Attachment:
        if found := self._find(traffic):
            return found
        async with self._opening[traffic.is_lasting]:
            if found := self._find(traffic):
                return found
            # Calls that were waiting share a failure. Otherwise each would in turn wait for the same dead runner.
            if self._last_failure and self._last_failure[0] > arrival:
                raise copy.copy(self._last_failure[1])
            try:
                attachment = await attach()
            except SandboxError as error:
                self._last_failure = time.monotonic(), copy.copy(error)
                raise
            self._last_failure = None
            self._attachments[attachment], self._multiplexes = traffic.is_lasting, attachment.multiplexes
            attachment.on_change = self._note_change
            self._note_change(attachment)
            return attachment

    def _note_change(self, attachment: Attachment) -> None:
        self._stop_idle_timer(attachment)
        if attachment.is_closed:
            del self._attachments[attachment]
            return
        seconds = TRUSTED_IDLE_SECONDS if len(self._idle_timers) < MAX_IDLE_ATTACHMENTS else SURPLUS_IDLE_SECONDS
        self._idle_timers[attachment] = asyncio.get_running_loop().call_later(seconds, attachment.close)

    def _stop_idle_timer(self, attachment: Attachment) -> None:
        if timer := self._idle_timers.pop(attachment, None):
            timer.cancel()
