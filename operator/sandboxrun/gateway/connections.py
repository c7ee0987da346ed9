"""Limits on a connection, which uvicorn lacks: their number, and the size and time of a request's head."""

import asyncio
import json
from collections.abc import Callable
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from sandboxrun.gateway import limits, telemetry

# Longer than clients and common load balancers keep an idle connection, so that they are the ones to close it.
IDLE_SECONDS = 75
# The messages that a client sent before it closed its WebSocket get this long to arrive.
LAST_WORDS_SECONDS = 2


class Link:
    """A client's connection, as its requests see it."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.abort, self.is_lost = transport.abort, False
        self.on_loss: set[Callable[[], None]] = set()

    def lose(self) -> None:
        for tell in list(self.on_loss):
            tell()

    async def break_off(self) -> None:
        self.abort()
        # uvicorn must have noticed, or it would log an answer that was left unfinished.
        while not self.is_lost:  # noqa: ASYNC110 - it takes a turn or two of the loop
            await asyncio.sleep(0.01)


class HttpConnection(HttpToolsProtocol):
    _timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None
    _is_refused = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._is_surplus = len(self.connections) > limits.CONNECTIONS
        self.app_state = {"link": Link(transport)}
        self._close_after(1 if self._is_surplus else limits.HEAD_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._close_after(None)
        self.app_state["link"].is_lost = True
        self.app_state["link"].lose()

    def data_received(self, data: bytes) -> None:
        if self._is_surplus and not self._is_refused:
            telemetry.REFUSED_CONNECTIONS.inc()
            self._refuse(HTTPStatus.TOO_MANY_REQUESTS, "TooManyRequests", "The gateway has too many connections.")
        if self._is_refused:
            return
        # The parser holds a header until its end. Bytes that come with the head's beginning may be an earlier body's.
        was_in_head = self._head_bytes is not None
        super().data_received(data)
        if was_in_head and self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > limits.HEAD_BYTES:
                self._refuse_head()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0
        if not self.cycle or self.cycle.response_complete:
            self._close_after(limits.HEAD_SECONDS)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if len(self.pipeline) >= limits.PIPELINED_REQUESTS:
            self._is_refused = True
            self.transport.abort()
        if (
            self._is_refused
            or len(self.url) + sum(len(name + value) + 4 for name, value in self.headers) > limits.HEAD_BYTES
        ):
            self._refuse_head()
        else:
            self._close_after(None)
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if not self._is_refused:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._is_refused:
            super().on_message_complete()

    def handle_websocket_upgrade(self) -> None:
        if not self._is_refused:
            super().handle_websocket_upgrade()

    def on_response_complete(self) -> None:
        # This also bounds how long the rest of a refused body is read and dropped.
        self._close_after(None if self.pipeline else IDLE_SECONDS)
        super().on_response_complete()

    def _close_after(self, seconds: int | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(seconds, self.transport.abort) if seconds else None

    def _refuse_head(self) -> None:
        error = limits.too_large("The URL with the headers", limits.HEAD_BYTES)
        self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, error.reason, error.message)

    def _refuse(self, status: HTTPStatus, code: str, message: str) -> None:
        """The close comes a moment later, since a reset would keep the client from reading the answer."""
        if not self._is_refused:
            self._is_refused, body = True, json.dumps({"code": code, "message": message, "status": status})
            retry = "retry-after: 1\r\n" if status == HTTPStatus.TOO_MANY_REQUESTS else ""
            fields = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close\r\n{retry}"
            self.transport.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{fields}\r\n{body}".encode())
            self._close_after(1)


class WebSocketConnection(WebSocketsSansIOProtocol):
    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.app_state["link"].is_lost = True
        self.loop.call_later(LAST_WORDS_SECONDS, self.app_state["link"].lose)
