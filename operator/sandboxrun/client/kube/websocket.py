"""A WebSocket over a connection that we have opened, and the handshake of `pods/exec`.

This drives the library's sans-I/O protocol. Its asyncio client would drop a connection whose pong waits behind
unread output, which is normal here when a listener is slow.
"""

import asyncio
from collections import deque
from http import HTTPStatus

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, Frame
from websockets.http11 import Response
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from sandboxrun.client.kube.cluster import BRIEF_PATIENCE_SECONDS, REQUEST_TIMEOUT_SECONDS, Cluster
from sandboxrun.client.kube.connections import READ_BYTES, Streams, hang_up
from sandboxrun.client.kube.credentials import Headers, Identity
from sandboxrun.client.kube.retries import Backoff, requested_delay
from sandboxrun.common.constants import KIB

# Pings keep proxies from cutting a quiet connection. A connection that stays silent despite them is dead.
PING_SECONDS, SILENCE_SECONDS = 5, 60
EXEC_PROTOCOL = "v4.channel.k8s.io"
MAX_MESSAGE_BYTES = 1024 * KIB


class WebSocket:
    """One task receives, and any task may send. Every failure is an OSError."""

    def __init__(self, streams: Streams, url: str) -> None:
        self._reader, self._writer = streams
        self._protocol = ClientProtocol(parse_uri(url), subprotocols=[Subprotocol(EXEC_PROTOCOL)])
        self._messages: deque[bytes] = deque()
        self._fragments = b""
        self._response: Response | None = None

    async def handshake(self, headers: Headers) -> Response:
        request = self._protocol.connect()
        for name, value in headers:
            request.headers[name] = value
        self._protocol.send_request(request)
        self._flush()
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            while not self._response:
                await self._read()
        return self._response

    def send(self, message: bytes) -> None:
        """Queue a message without waiting. A broken connection shows in `receive`."""
        if self._protocol.state is State.OPEN:
            self._protocol.send_binary(message)
            self._flush()

    def ping(self) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_ping(b"")
            self._flush()

    async def drain(self) -> None:
        """Wait until the queue of unsent messages is short."""
        await self._writer.drain()

    async def receive(self) -> bytes:
        """Silence is counted in unanswered pings, because a process that was suspended has sent none."""
        unanswered = 0
        while not self._messages:
            try:
                async with asyncio.timeout(PING_SECONDS) as quiet:
                    await self._read()
                unanswered = 0
            except TimeoutError:
                if not quiet.expired() or unanswered * PING_SECONDS >= SILENCE_SECONDS:
                    raise ConnectionAbortedError("no answer to pings") from None
                unanswered += 1
                self.ping()
        return self._messages.popleft()

    def close(self) -> None:
        hang_up(self._writer)

    async def _read(self) -> None:
        if self._response and (self._protocol.state is not State.OPEN or self._protocol.close_expected()):
            raise ConnectionResetError("closed by the other side")
        data = await self._reader.read(READ_BYTES)
        self._protocol.receive_data(data) if data else self._protocol.receive_eof()
        events = self._protocol.events_received()
        for event in events:
            if isinstance(event, Response):
                self._response = event
            elif isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                self._fragments += event.data
                if len(self._fragments) > MAX_MESSAGE_BYTES:
                    raise ConnectionAbortedError("a message is too large")
                if event.fin:
                    self._messages.append(self._fragments)
                    self._fragments = b""
        self._flush()
        if not data and not events:
            raise ConnectionResetError("closed by the other side")

    def _flush(self) -> None:
        if (data := b"".join(self._protocol.data_to_send())) and not self._writer.is_closing():
            self._writer.write(data)


async def open_attachment(cluster: Cluster, session: str, pod: str) -> WebSocket:
    """Raises OSError if the Pod cannot be reached. A refused handshake has started nothing, so it can be repeated."""
    path = cluster.attach_path(session, pod)
    backoff, renewed = Backoff(BRIEF_PATIENCE_SECONDS), False
    while True:
        identity = await cluster.credentials.current()
        websocket, response = await _handshake(cluster, identity, path)
        if (status := response.status_code) == HTTPStatus.SWITCHING_PROTOCOLS:
            return websocket
        websocket.close()
        if status == HTTPStatus.UNAUTHORIZED and not renewed and await cluster.credentials.renew(identity):
            renewed = True
            continue
        delay = requested_delay(status, next(iter(response.headers.get_all("Retry-After")), None))
        if delay is not None and await backoff.wait(delay):
            continue
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
            raise cluster.refusal(status, bytes(response.body))
        raise ConnectionRefusedError(f"status {status}")


async def _handshake(cluster: Cluster, identity: Identity, path: str) -> tuple[WebSocket, Response]:
    server = cluster.server
    url = f"{'wss' if server.secure else 'ws'}://{server.authority}{server.prefix}{path}"
    try:
        websocket = WebSocket(await server.dial(identity.tls), url)
    except OSError as error:
        raise cluster.unreachable(error) from None
    try:
        return websocket, await websocket.handshake(identity.headers)
    except BaseException:
        websocket.close()
        raise
