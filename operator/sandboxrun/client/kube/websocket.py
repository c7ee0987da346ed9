"""A WebSocket that one thread reads while others write.

The library's own threaded client uses a TLS socket from two threads at once, which OpenSSL does not allow. Its
handshake then hangs now and again. So this drives the library's protocol over a socket that never blocks.
"""

import selectors
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, Frame
from websockets.http11 import Response
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from sandboxrun.client.kube.credentials import Headers
from sandboxrun.common.constants import KIB

# Pings keep proxies from cutting a quiet connection. One that brings no pong, nor anything else, is dead.
PING_SECONDS, SILENCE_SECONDS = 5, 60
READ_BYTES, LARGE_RECORD_BYTES, MAX_RECORDS = 16 * KIB, 4 * KIB, 16
MAX_MESSAGE_BYTES = 1024 * KIB
Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
Returned = TypeVar("Returned")


class WebSocket:
    """Every failure is an OSError."""

    def __init__(self, connected: socket.socket, url: str, subprotocol: str) -> None:
        self._socket = connected
        self._socket.setblocking(False)
        self._protocol = ClientProtocol(parse_uri(url), subprotocols=[Subprotocol(subprotocol)])
        # The first is held for moments. The second keeps each message in one piece.
        self._lock, self._writing = threading.Lock(), threading.RLock()
        self._messages: deque[bytes] = deque()
        self._pieces = b""
        self._response: Response | None = None

    def handshake(self, headers: Headers, timeout: float) -> Response:
        request = self._protocol.connect()
        for name, value in headers:
            request.headers[name] = value
        self._write(lambda: self._protocol.send_request(request))
        while not self._response:
            self._read(timeout)
        return self._response

    def is_open(self) -> bool:
        with suppress(OSError):
            self._read(0)
        return self._protocol.state is State.OPEN and not self._messages

    def send(self, message: bytes, *, bounded: bool = False) -> None:
        """`bounded` gives up on a connection that takes nothing. Without it, a reader must notice that."""
        self._write(lambda: self._protocol.send_binary(message), SILENCE_SECONDS if bounded else None)

    def receive(self, timeout: float | None) -> bytes:
        """Silence is counted in pings, since a caller that was busy or suspended has sent none."""
        deadline, unanswered = time.monotonic() + (timeout or float("inf")), 0
        while not self._messages:
            try:
                self._read(min(PING_SECONDS, deadline - time.monotonic()))
                unanswered = 0
            except TimeoutError:
                if time.monotonic() >= deadline:
                    raise
                if unanswered * PING_SECONDS >= SILENCE_SECONDS:
                    self.hang_up()
                    raise ConnectionAbortedError("no answer to pings") from None
                unanswered += 1
                self._ping()
        return self._messages.popleft()

    def _ping(self) -> None:
        """Not behind another writer, which a dead connection would hold for ever."""
        if self._writing.acquire(blocking=False):
            try:
                self._write(lambda: self._protocol.send_ping(b""), SILENCE_SECONDS)
            finally:
                self._writing.release()

    def hang_up(self) -> None:
        """Wakes every thread that waits."""
        with self._lock, suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        with self._writing, self._lock:
            self._socket.close()

    def _read(self, timeout: float) -> None:
        if self._protocol.close_expected() and self._response:
            raise ConnectionResetError("closed by the other side")
        data = self._patiently(self._receive_all, selectors.EVENT_READ, timeout)
        with self._lock:
            self._protocol.receive_data(data) if data else self._protocol.receive_eof()
            events, owes_answer = self._protocol.events_received(), any(self._protocol.writes)
        for event in events:
            if isinstance(event, Response):
                self._response = event
            elif isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                self._pieces += event.data
                if len(self._pieces) > MAX_MESSAGE_BYTES:
                    raise ConnectionAbortedError("a message is too large")
                if event.fin:
                    self._messages.append(self._pieces)
                    self._pieces = b""
        if owes_answer:
            with suppress(OSError):
                self._write(lambda: None)
        if not data and not events:
            raise ConnectionResetError("closed by the other side")

    def _receive_all(self) -> bytes:
        """TLS gives one record at a time, and parsing costs by the call."""
        records = [self._socket.recv(READ_BYTES)]
        with suppress(OSError):
            while len(records[-1]) >= LARGE_RECORD_BYTES and len(records) < MAX_RECORDS:
                records.append(self._socket.recv(READ_BYTES))
        return b"".join(records)

    def _write(self, enqueue: Callable[[], None], timeout: float | None = None) -> None:
        with self._writing:
            with self._lock:
                if self._response and self._protocol.state is not State.OPEN:
                    raise BrokenPipeError("closed")
                enqueue()
                unsent = memoryview(b"".join(self._protocol.data_to_send()))
            try:
                while unsent:
                    sent = self._patiently(partial(self._socket.send, unsent), selectors.EVENT_WRITE, timeout)
                    unsent = unsent[sent:]
            except TimeoutError:
                self.hang_up()
                raise ConnectionAbortedError("the other side takes no data") from None

    def _patiently(self, call: Callable[[], Returned], event: int, timeout: float | None) -> Returned:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            with self._lock, suppress(BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                return call()
            with Selector() as selector:
                selector.register(self._socket, event)
                if not selector.select(deadline and deadline - time.monotonic()):
                    raise TimeoutError("timed out")
