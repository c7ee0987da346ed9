"""Carries one request or WebSocket to a server in a sandbox, over a connection of its own."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus

import h11
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode

from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.errors import SandboxError, TransferError
from sandboxrun.client.runtime.tasks import first_of
from sandboxrun.gateway import limits
from sandboxrun.gateway.errors import invalid
from sandboxrun.gateway.ports import headers
from sandboxrun.gateway.visits import Visit

WITHOUT_BODY = (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
FIRST_PRIVATE_CLOSE_CODE = 3000


@dataclass(frozen=True)
class Destination:
    session: SessionCalls
    port: int
    # The scheme and host at which the client reaches the port.
    origin: str
    # The path and the query.
    target: str
    # The server's Host header, if that is not to be localhost.
    host: str = ""

    def inward(self, visit: Visit) -> headers.Fields:
        fields = headers.inward(headers.decoded(visit.scope["headers"]), self.origin, self.port)
        return [(name, self.host if name == "host" and self.host else value) for name, value in fields]

    def unreachable(self, cause: str) -> SandboxError:
        return SandboxError("PortUnreachable", f"Port {self.port} of the sandbox gave no valid answer. {cause}")


class _AnsweredError(Exception):
    """Ends the connection without waiting for the server to."""


async def _request_bytes(visit: Visit, http: h11.Connection, head: bytes) -> AsyncIterator[bytes]:
    yield head
    has_more = True
    while has_more:
        message = await visit.receive()
        has_more = message.get("more_body", False)
        if message["body"]:
            yield http.send(h11.Data(message["body"]))
    yield http.send(h11.EndOfMessage())
    # Many servers take the end of the input for a client that has gone.
    await asyncio.Future()


async def relay_request(visit: Visit, to: Destination) -> None:
    http = h11.Connection(h11.CLIENT)
    fields = [*to.inward(visit), ("connection", "close")]
    fields += [("transfer-encoding", "chunked")] if "transfer-encoding" in visit.headers else []
    # The names come in lower case, and simple servers look for the usual spelling.
    fields = [(name.title(), value) for name, value in fields]
    try:
        head = http.send(h11.Request(method=visit.scope["method"], target=to.target, headers=headers.encoded(fields)))
    except h11.LocalProtocolError:
        raise invalid("The URL or a header has characters that HTTP does not allow.") from None

    async def take(data: bytes) -> None:
        http.receive_data(data)
        while not isinstance(event := http.next_event(), type | h11.ConnectionClosed):
            if isinstance(event, h11.Response):
                answer = headers.outward(headers.decoded(event.headers), to.origin, to.port)
                answer = [
                    each for each in answer if each[0] != "content-length" or event.status_code not in WITHOUT_BODY
                ]
                start = {"status": min(event.status_code, 599), "headers": headers.encoded(answer)}
                await visit.send({"type": "http.response.start", **start})
            elif isinstance(event, h11.Data):
                await visit.send({"type": "http.response.body", "body": bytes(event.data), "more_body": True})
            elif isinstance(event, h11.EndOfMessage):
                await visit.send({"type": "http.response.body"})
                raise _AnsweredError

    try:
        with suppress(_AnsweredError):
            await to.session.connect(to.port, send=_request_bytes(visit, http, head), on_data=take)
            await take(b"")
            raise to.unreachable("It closed the connection.")
    except TransferError as error:
        raise to.unreachable(error.message) from None
    except h11.RemoteProtocolError:
        raise to.unreachable("It closed the connection, or does not speak HTTP.") from None


async def relay_websocket(visit: Visit, to: Destination) -> None:
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=theirs)

    async def write(data: bytes) -> None:
        writer.write(data)
        await writer.drain()

    async def tunnel() -> None:
        with closing(writer), suppress(ConnectionError):
            await to.session.connect(to.port, send=reader, on_data=write)
        # The other task passes on what has arrived, and then sees the end.
        await asyncio.Future()

    try:
        with ours, closing(writer):
            await first_of(tunnel(), _converse(visit, to, ours))
    except TransferError as error:
        raise to.unreachable(error.message) from None


async def _converse(visit: Visit, to: Destination, tunnel: socket.socket) -> None:
    fields = to.inward(visit)
    await visit.receive()
    try:
        # With a socket of ours, the library follows no redirect.
        server = await connect(
            f"ws://localhost:{to.port}{to.target}",
            sock=tunnel.dup(),
            proxy=None,
            additional_headers=[
                each for each in fields if each[0] != "host" and not each[0].startswith("sec-websocket")
            ],
            subprotocols=[each for each in visit.scope["subprotocols"] if not headers.our_protocol(each)] or None,
            user_agent_header=None,
            compression=None,
            open_timeout=None,
            ping_interval=None,
            max_size=limits.MESSAGE_BYTES,
            max_queue=1,
        )
    except (WebSocketException, OSError, ValueError, EOFError):
        raise to.unreachable("It did not accept the WebSocket.") from None
    try:
        await visit.send({"type": "websocket.accept", "subprotocol": server.subprotocol})
        await first_of(_pass_in(visit, server), _pass_out(visit, server))
    finally:
        server.transport.abort()


def _sendable(code: int | None) -> int:
    is_valid = code in EXTERNAL_CLOSE_CODES or (code or 0) >= FIRST_PRIVATE_CLOSE_CODE
    return code if code and is_valid else CloseCode.GOING_AWAY


async def _pass_in(visit: Visit, server: ClientConnection) -> None:
    while (message := await visit.receive())["type"] == "websocket.receive":
        with suppress(ConnectionClosed):
            await server.send(message["bytes"] if message.get("text") is None else message["text"])
    await server.close(_sendable(message.get("code")), message.get("reason") or "")


async def _pass_out(visit: Visit, server: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        async for data in server:
            await visit.send({"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data})
    await visit.send({"type": "websocket.close", "code": _sendable(server.close_code), "reason": server.close_reason})
