"""One `pods/exec` to a session's runner. docs/protocol.md describes what travels over it."""

import asyncio
import contextvars
import itertools
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from sandboxrun.client.attach.messages import checked, json_frame, parse_message
from sandboxrun.client.attach.operation import BrokenOffError, Operation
from sandboxrun.client.errors import protocol_error
from sandboxrun.client.kube.cluster import Cluster
from sandboxrun.client.kube.websocket import WebSocket, open_attachment
from sandboxrun.client.runtime.tasks import spawn
from sandboxrun.common.constants import KIB, MIB, Object
from sandboxrun.protocol.frames import Decoder, Frame, Kind, ProtocolError

STDIN, STDOUT = b"\x00", b"\x01"
HELLO_PATIENCE_SECONDS = 30
LONGEST_TIMEOUT_SECONDS = 7 * 24 * 3600
MAX_SENT_MESSAGE_BYTES, BYTES_PER_PING = 128 * KIB, 512 * KIB
# The streams of one attachment may enlarge their output windows by this much in all.
WINDOW_BUDGET = 32 * MIB


class Attachment:
    """Carries many operations at once if the runner multiplexes, and otherwise one at a time.

    One task reads the connection and hands each frame to its operation. It never waits for a multiplexed operation.
    """

    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._decoder, self._received = socket, Decoder(), deque[Frame]()
        self._stream_ids = itertools.count(1)
        self._reader: asyncio.Task[None] | None = None
        self.operations: dict[int, Operation] = {}
        self.multiplexes, self.default_timeout, self.spare_window = False, 0, WINDOW_BUDGET
        # A retired attachment takes no new operation, and closes after its last one.
        self.is_retired = self.is_closed = False
        # Called when the attachment becomes idle, and when it closes.
        self.on_change: Callable[[Attachment], None] = lambda _: None

    @classmethod
    async def open(cls, cluster: Cluster, session: Object) -> Self:
        metadata, pod = session["metadata"], session["status"]["sandbox"]["podName"]
        try:
            attachment = cls(await open_attachment(cluster, metadata["name"], pod))
        except OSError as error:
            raise BrokenOffError(f"pods/exec failed: {str(error) or 'timed out'}") from None
        try:
            await attachment._read_hello(metadata["uid"])
        except BaseException:
            attachment.close()
            raise
        # The reader outlives the call that opened the attachment, so it must not keep that call's context.
        attachment._reader = spawn(attachment._read(), contextvars.Context())
        return attachment

    def start(self, request: Frame) -> Operation:
        stream_id = next(self._stream_ids) if self.multiplexes else 0
        operation = self.operations[stream_id] = Operation(self, stream_id)
        self.send(stream_id, request)
        return operation

    def send(self, stream_id: int, frame: Frame) -> None:
        # Copies of a large payload dominate an upload's cost, so each message is built with a single one.
        head, payload = frame.header(stream_id if self.multiplexes else None), memoryview(frame.payload)
        for start in range(0, max(1, len(payload)), MAX_SENT_MESSAGE_BYTES):
            if start and not start % BYTES_PER_PING:
                # On a slow connection, the pongs show that a large request is making progress.
                self._socket.ping()
            self._socket.send(
                b"".join((STDIN, b"" if start else head, payload[start : start + MAX_SENT_MESSAGE_BYTES]))
            )

    def send_together(self, stream_id: int, frames: list[Frame]) -> None:
        """Sends all but the last frame in one message. Only the last may be large."""
        if small := frames[:-1]:
            address = stream_id if self.multiplexes else None
            self._socket.send(b"".join([STDIN, *(frame.header(address) + frame.payload for frame in small)]))
        self.send(stream_id, frames[-1])

    async def drain(self) -> None:
        with suppress(OSError):
            await self._socket.drain()

    async def answers_within(self, seconds: float) -> bool:
        """Whether a multiplexing runner still reacts. It answers an operation that it does not know at once."""
        if self.is_closed:
            return False
        probe = self.start(json_frame(Kind.REQUEST, {"operation": "probe"}))
        probe.patience = seconds
        try:
            await probe.wait()
        except BrokenOffError:
            return False
        finally:
            probe.close()
        return True

    def forget(self, stream_id: int) -> None:
        del self.operations[stream_id]
        if self.operations or self.is_closed:
            return
        self.close() if self.is_retired else self.on_change(self)

    def close(self, failure: Exception | None = None) -> None:
        """The runner then ends all of the attachment's operations, and their processes."""
        if self.is_closed:
            return
        self.is_retired = self.is_closed = True
        self._socket.close()
        if self._reader:
            self._reader.cancel()
        for operation in list(self.operations.values()):
            operation.end(failure or BrokenOffError("the connection broke off"))
        self.on_change(self)

    async def _read_hello(self, session_uid: str) -> None:
        try:
            async with asyncio.timeout(HELLO_PATIENCE_SECONDS):
                frame = await self._receive()
        except TimeoutError:
            raise BrokenOffError("its runner gave no answer in time") from None
        except ProtocolError as error:
            raise protocol_error(str(error)) from None
        hello = parse_message(frame.payload) if frame.kind == Kind.HELLO else {}
        if checked(hello, "sessionUID", "") != session_uid:
            raise BrokenOffError("the Pod is not this session's")
        self.default_timeout = min(max(1, checked(hello, "timeoutSeconds", 0)), LONGEST_TIMEOUT_SECONDS)
        self.multiplexes = checked(hello, "multiplex", False)

    async def _read(self) -> None:
        try:
            while True:
                frame = await self._receive()
                stream_id, frame = frame.unwrapped() if self.multiplexes else (0, frame)
                if operation := self.operations.get(stream_id):
                    operation.deliver(frame)
                    if not self.multiplexes:
                        # Such a runner knows no output credit. It slows down only if we stop reading.
                        await operation.wait_for_room()
        except ProtocolError as error:
            self.close(protocol_error(str(error)))
        except Exception as error:
            self.close(error)

    async def _receive(self) -> Frame:
        try:
            while not self._received:
                message = await self._socket.receive()
                if message[:1] == STDOUT:
                    self._received.extend(self._decoder.feed(message[1:]))
        except OSError:
            raise BrokenOffError("the connection broke off") from None
        return self._received.popleft()
