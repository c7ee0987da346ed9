"""HTTP/1.1 connections, and a pool of the idle ones."""

import asyncio
import ssl
import time

import h11

from sandboxrun.client.kube import connections
from sandboxrun.client.kube.connections import READ_BYTES, Streams, hang_up
from sandboxrun.client.kube.credentials import Headers

MAX_IDLE_CONNECTIONS = 25


class Connection:
    """Carries one request at a time. Every failure is an OSError, and each timeout is for one read of the socket."""

    def __init__(self, streams: Streams, tls: ssl.SSLContext) -> None:
        self._reader, self._writer = streams
        # The connection keeps the client certificate that it was opened with.
        self.tls = tls
        self._http = h11.Connection(h11.CLIENT)
        self._headers: dict[bytes, bytes] = {}
        self._unread = bytearray()

    def send(self, method: str, target: str, headers: Headers, payload: bytes) -> None:
        if self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        try:
            fields = [(name.encode(), value.encode("latin-1")) for name, value in headers]
            head = h11.Request(
                method=method, target=target, headers=[*fields, (b"Content-Length", b"%d" % len(payload))]
            )
        except (h11.LocalProtocolError, UnicodeError):
            # The library's message could quote a token.
            raise OSError("the URL or a header has characters that HTTP does not allow") from None
        parts = (self._http.send(head), self._http.send(h11.Data(payload)), self._http.send(h11.EndOfMessage()))
        self._writer.write(b"".join(parts))

    async def read_head(self, timeout: float) -> int:
        """Returns the answer's status."""
        while not isinstance(event := await self._next_event(timeout), h11.Response):
            pass
        self._headers = dict(event.headers)
        return event.status_code

    def header(self, name: str) -> str:
        return self._headers.get(name.encode(), b"").decode("latin-1")

    async def read(self, timeout: float | None) -> bytes:
        """Returns the next piece of the body, or nothing at its end."""
        if self._http.their_state is h11.SEND_BODY and isinstance(event := await self._next_event(timeout), h11.Data):
            return bytes(event.data)
        return b""

    async def read_all(self, timeout: float) -> bytes:
        pieces = []
        while piece := await self.read(timeout):
            pieces.append(piece)
        return b"".join(pieces)

    async def read_line(self, timeout: float) -> bytes:
        while b"\n" not in self._unread and (piece := await self.read(timeout)):
            self._unread += piece
        line, _, self._unread = self._unread.partition(b"\n")
        return bytes(line)

    @property
    def is_reusable(self) -> bool:
        is_open = not (self._reader.at_eof() or self._writer.is_closing())
        return is_open and self._http.our_state is self._http.their_state is h11.DONE

    def close(self) -> None:
        hang_up(self._writer)

    async def _next_event(self, timeout: float | None) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                async with asyncio.timeout(timeout):
                    self._http.receive_data(await self._reader.read(READ_BYTES))
        except h11.RemoteProtocolError:
            problem = "the connection closed before the answer was complete" if self._reader.at_eof() else None
            raise ConnectionAbortedError(problem or "the answer is not HTTP") from None
        return event


class Pool:
    """Idle connections, oldest first. A timer closes each one, so that a client that is never closed leaks none."""

    def __init__(self) -> None:
        self._idle: dict[Connection, tuple[float, asyncio.TimerHandle]] = {}

    def take(self, tls: ssl.SSLContext) -> Connection | None:
        while self._idle:
            connection, (since, timer) = self._idle.popitem()
            timer.cancel()
            is_fresh = time.monotonic() - since < connections.TRUSTED_IDLE_SECONDS
            if connection.tls is tls and is_fresh and connection.is_reusable:
                return connection
            connection.close()
        return None

    def put(self, connection: Connection) -> None:
        if not connection.is_reusable:
            connection.close()
            return
        timer = asyncio.get_running_loop().call_later(connections.TRUSTED_IDLE_SECONDS, self._drop, connection)
        self._idle[connection] = time.monotonic(), timer
        if len(self._idle) > MAX_IDLE_CONNECTIONS:
            self._drop(next(iter(self._idle)))

    def close(self) -> None:
        for connection in list(self._idle):
            self._drop(connection)

    def _drop(self, connection: Connection) -> None:
        self._idle.pop(connection)[1].cancel()
        connection.close()
