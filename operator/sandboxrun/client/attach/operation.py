"""One request to a session's runner, with its input and output, and flow control in both directions."""

import asyncio
import copy
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Protocol

from sandboxrun.client.attach.messages import ETIMEDOUT, checked, parse_message
from sandboxrun.client.runtime.tasks import spawn
from sandboxrun.common.constants import KIB, MIB, Object
from sandboxrun.protocol.frames import CREDIT, LEAST_FRAME_COST, Frame, Kind, ProtocolError

# The credit that each side starts with. A runner that does not multiplex has the last, and no output window.
OUTPUT_WINDOW, INPUT_WINDOW, UNMULTIPLEXED_INPUT_WINDOW = 256 * KIB, 64 * KIB, 4 * MIB
MAX_OUTPUT_WINDOW = 4 * MIB
ABORT_PATIENCE_SECONDS = PROBE_PATIENCE_SECONDS = 15
PATIENCE_STEP_SECONDS = 1
# A forged runner could otherwise keep a command queued for ever, in spite of its timeout.
LONGEST_QUEUE_SECONDS = 3600
# Each message costs every relay on its way, so small frames that are ready together travel in one of this size.
BATCH_BYTES = 64 * KIB
# A list holds frames that are ready together.
Frames = AsyncGenerator[Frame | list[Frame], None]


class BrokenOffError(Exception):
    """The connection to the runner failed. The session's status may say why."""


class Carrier(Protocol):
    """What an operation needs of its attachment."""

    multiplexes: bool
    is_retired: bool
    spare_window: int

    def send(self, stream_id: int, frame: Frame) -> None: ...
    def send_together(self, stream_id: int, frames: list[Frame]) -> None: ...
    async def drain(self) -> None: ...
    async def answers_within(self, seconds: float) -> bool: ...
    def forget(self, stream_id: int) -> None: ...
    def close(self) -> None: ...


class Operation:
    """The caller reads until `read` returns nothing, finds the runner's last message in `answer`, and calls `close`."""

    def __init__(self, carrier: Carrier, stream_id: int) -> None:
        self._carrier, self._id = carrier, stream_id
        self.answer: Object | None = None
        # The seconds for which `read` may still wait. Time spent in a slow listener does not count.
        self.patience: float | None = None
        # True until the runner reports the command's start. The patience counts only from then.
        self.is_queued = False
        # True for a run. The runner gives up on its output if that is read too slowly, as the next run is waiting.
        self.may_drop_output = False
        # Lets the next waiting call start. It is called when the runner is done with the operation or counts as lost.
        self.end_turn: Callable[[], None] = lambda: None
        # True once the caller has left. The operation then only waits for the runner to confirm the abort.
        self.is_abandoned = False
        self._is_ready = self._has_ended = False
        self._failure: Exception | None = None
        self._input_failure: BaseException | None = None
        self._feeder: asyncio.Task[None] | None = None
        self._abort_timer: asyncio.TimerHandle | None = None
        self._unread: list[Frame] = []
        self._unread_cost = self._owed = 0
        self._window = self._output_credit = OUTPUT_WINDOW
        self._input_credit = INPUT_WINDOW if carrier.multiplexes else UNMULTIPLEXED_INPUT_WINDOW
        self._readable, self._writable, self._drained = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def read(self) -> list[Frame]:
        """Return all the output that has arrived, waiting for some if there is none. Returns nothing at the end."""
        had_to_wait = not self._unread
        while not (self._unread or self._has_ended or self._failure):
            await self._wait_for_news()
        frames, self._unread = self._unread, []
        self._grant(self._unread_cost, grow=had_to_wait)
        self._unread_cost = 0
        self._drained.set()
        if not frames and (failure := self._failure or self._input_failure):
            raise failure
        return frames

    async def wait(self) -> None:
        while await self.read():
            pass

    async def wait_until_ready(self) -> None:
        while not (self._is_ready or self._has_ended or self._failure):
            await self._wait_for_news()
        if self._failure:
            raise self._failure

    def send(self, frame: Frame) -> None:
        if not self._has_ended:
            self._carrier.send(self._id, frame)

    def feed(self, frames: Frames) -> None:
        """Send input in the background, so that output can be read meanwhile. A failure of the input aborts."""
        if not self._has_ended:
            self._feeder = spawn(self._feed(frames))

    def break_off(self) -> None:
        """Abort without waiting for the runner. `read` gives what has arrived, and then raises BrokenOffError."""
        if self._has_ended or self.is_abandoned:
            return
        self.is_abandoned, self._failure = True, BrokenOffError("the connection broke off")
        self._readable.set()
        if self._feeder:
            self._feeder.cancel()
        if self._carrier.multiplexes:
            self.send(Frame(Kind.ABORT))
            self._abort_timer = asyncio.get_running_loop().call_later(ABORT_PATIENCE_SECONDS, self._give_up)
        else:
            self._carrier.close()

    def close(self) -> None:
        """Ends the operation's processes, unless it has finished."""
        self.break_off()
        self._carrier.spare_window += self._window - OUTPUT_WINDOW
        self._unread, self._window = [], OUTPUT_WINDOW

    def yield_turn(self) -> None:
        """Let the next call start before this one is over, on a new attachment in case the runner is dead."""
        if not self._has_ended:
            self._carrier.is_retired = True
            self.end_turn()

    def deliver(self, frame: Frame) -> None:
        """Take a frame from the runner. Raises if the runner has broken the protocol."""
        if frame.kind == Kind.CREDIT:
            self._input_credit += int.from_bytes(frame.payload[: CREDIT.size])
            self._writable.set()
            return
        if frame.kind == Kind.DONE:
            answer = parse_message(frame.payload)
            is_cut_short = self.may_drop_output and checked(answer, "errno", 0) == ETIMEDOUT
            self.answer = None if self.is_abandoned or is_cut_short else answer
            self.end(
                BrokenOffError("it dropped output that was still unread after the timeout") if is_cut_short else None
            )
        elif frame.kind == Kind.READY:
            self._is_ready, self.is_queued = True, False
        elif self._carrier.multiplexes and self._output_credit <= 0:
            raise ProtocolError("more output than it had credit for")
        elif not self.is_abandoned:
            self._output_credit -= frame.cost
            self._unread.append(frame)
            self._unread_cost += frame.cost
        self._readable.set()

    async def wait_for_room(self) -> None:
        while self._unread_cost >= MAX_OUTPUT_WINDOW // 4 and not self._has_ended:
            self._drained.clear()
            await self._drained.wait()

    def end(self, failure: Exception | None) -> None:
        if self._has_ended:
            return
        # Each operation of a broken attachment gets a copy, because its caller adds its own output to the error.
        self._has_ended, self._failure = True, self._failure or copy.copy(failure)
        self._readable.set()
        for pending in (self._feeder, self._abort_timer):
            if pending:
                pending.cancel()
        self._carrier.forget(self._id)
        self.end_turn()

    def _give_up(self) -> None:
        self._carrier.is_retired = True
        self.end(BrokenOffError("its runner gave no answer in time"))

    async def _wait_for_news(self) -> None:
        began = time.monotonic()
        self._readable.clear()
        while not self._readable.is_set():
            if self.patience is None:
                await self._readable.wait()
                return
            was_queued = self.is_queued
            left = await self._wait_at_most(self.patience)
            if not was_queued:
                self.patience = left
            if not self._readable.is_set():
                may_wait = was_queued and time.monotonic() - began < LONGEST_QUEUE_SECONDS
                if not (may_wait and await self._carrier.answers_within(PROBE_PATIENCE_SECONDS)):
                    self.send(Frame(Kind.ABORT))
                    self._give_up()

    async def _wait_at_most(self, seconds: float) -> float:
        """Returns the seconds left. They count in steps, as a suspended process has not read what came meanwhile."""
        while seconds > 0 and not self._readable.is_set():
            step, began = min(seconds, PATIENCE_STEP_SECONDS), time.monotonic()
            with suppress(TimeoutError):
                async with asyncio.timeout(step):
                    await self._readable.wait()
            seconds -= min(step, time.monotonic() - began) if self._readable.is_set() else step
        return seconds

    def _grant(self, consumed: int, *, grow: bool) -> None:
        """Return credit to the runner. The window grows while the caller is faster than the connection."""
        self._owed += consumed
        if not self._carrier.multiplexes or self._owed < self._window // 4 or self.is_abandoned:
            return
        growth = min(self._window, MAX_OUTPUT_WINDOW - self._window, self._carrier.spare_window) if grow else 0
        self._carrier.spare_window -= growth
        self._window += growth
        self._output_credit += self._owed + growth
        self.send(Frame(Kind.CREDIT, CREDIT.pack(self._owed + growth)))
        self._owed = 0

    async def _feed(self, frames: Frames) -> None:
        try:
            async with aclosing(frames):
                async for ready in frames:
                    await self._send_input(deque(ready if isinstance(ready, list) else [ready]))
        except BaseException as error:
            if not (self._has_ended or self.is_abandoned):
                self._input_failure = error
                self.send(Frame(Kind.ABORT))
        else:
            self.send(Frame(Kind.INPUT_END))

    async def _send_input(self, unsent: deque[Frame]) -> None:
        while unsent:
            while self._input_credit <= 0:
                self._writable.clear()
                await self._writable.wait()
            batch, size = [], 0
            while unsent and self._input_credit > 0 and size < BATCH_BYTES:
                batch.append(frame := self._take_within_credit(unsent))
                size += len(frame.payload)
            if not self._has_ended:
                self._carrier.send_together(self._id, batch)
            await self._carrier.drain()
            # With enough credit nothing above yields, and a large input would hold up all other calls.
            await asyncio.sleep(0)

    def _take_within_credit(self, unsent: deque[Frame]) -> Frame:
        """As much of the next frame as the credit covers, since the runner holds each frame whole."""
        frame = unsent.popleft()
        if frame.kind == Kind.INPUT and len(frame.payload) > (size := max(self._input_credit, LEAST_FRAME_COST)):
            unsent.appendleft(Frame(frame.kind, frame.payload[size:]))
            frame = Frame(frame.kind, frame.payload[:size])
        self._input_credit -= frame.cost
        return frame
