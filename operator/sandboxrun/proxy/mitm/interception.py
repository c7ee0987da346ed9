"""Passes HTTP through mitmproxy's protocol layers, so that we can check each request and insert credentials.

We supply the hooks and the dials, and use no add-on: mitmproxy lets a request go on after an add-on's error.
Here any error cuts the connection.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any, cast

from mitmproxy.connection import ConnectionState
from mitmproxy.flow import Error
from mitmproxy.http import HTTPFlow
from mitmproxy.options import Options
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layers import http, tcp, tls
from mitmproxy.proxy.layers.http._hooks import (
    HttpConnectHook,
    HttpRequestHeadersHook,
    HttpResponseHeadersHook,
    HttpResponseHook,
)
from mitmproxy.proxy.mode_specs import ProxyMode
from mitmproxy.proxy.server import ConnectionIO, LiveConnectionHandler

from sandboxrun.common.hosts import normal_host
from sandboxrun.proxy import headers
from sandboxrun.proxy.connection import Connection
from sandboxrun.proxy.dialling import Stream
from sandboxrun.proxy.mitm import backlog
from sandboxrun.proxy.mitm.messages import refusal_response, request_attempt
from sandboxrun.proxy.mitm.patches import PacedHttpLayer
from sandboxrun.proxy.mitm.tls import HTTP_1, HTTP_2, toward_sandbox, toward_server
from sandboxrun.proxy.policy import Attempt, RefusalError
from sandboxrun.proxy.telemetry import CREDENTIAL_USES

log = logging.getLogger(__name__)
IDLE_SECONDS = 3600
MAX_BACKLOG_BYTES = 256 * 1024
MAX_OVERHEAD_BYTES = 8 * 1024 * 1024
BACKLOG_POLL_SECONDS = 0.005
SWAPS = "swaps"


@cache
def _options() -> Options:
    # Relay an upgraded connection as raw TCP, as mitmproxy's WebSocket layer would buffer whole messages.
    options = Options(websocket=False, rawtcp=True, tcp_timeout=IDLE_SECONDS)
    fixed: dict[str, Any] = {
        "connection_strategy": "lazy",
        "validate_inbound_headers": True,
        "normalize_outbound_headers": True,
        "keep_host_header": True,
        "store_streamed_bodies": False,
        "stream_large_bodies": "",
        "body_size_limit": "",
    }
    for name, value in fixed.items():
        options.add_option(name, type(value), value, "")
    return options


class Interception(LiveConnectionHandler):
    """One intercepted connection. `tunnel` is its CONNECT, or None for plain HTTP, whose requests each name a host."""

    def __init__(
        self,
        connection: Connection,
        client: Stream,
        opening: bytes,
        tunnel: Attempt | None,
        dialled: dict[tuple[str, int], Stream],
    ) -> None:
        self._connection, self._tunnel, self._dialled, self._client = connection, tunnel, dialled, client
        self._opening = opening
        super().__init__(_reader_from(self._read_client), client[1], _options(), ProxyMode.parse("regular"))
        context = self.layer.context
        if tunnel:
            context.server.address = tunnel.host, tunnel.port
        if tunnel and tunnel.over_our_tls:
            connection.record.opened_tls = True
            self.layer = outer = tls.ServerTLSLayer(context)
            outer.child_layer = inner = tls.ClientTLSLayer(context)
            inner.child_layer = self._http = PacedHttpLayer(context, http.HTTPMode.transparent)
        else:
            mode = http.HTTPMode.transparent if tunnel else http.HTTPMode.regular
            self.layer = self._http = PacedHttpLayer(context, mode)

    async def serve(self) -> None:
        """Turn a cancellation into a closed client, as mitmproxy cleans up only after the latter."""
        serving = asyncio.create_task(self.handle_client())
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:
            self._client[1].transport.abort()
            for transport in self.transports.values():
                if transport.handler:
                    transport.handler.cancel()
            raise

    async def handle_hook(self, hook: commands.StartHook) -> None:
        match hook:
            case HttpRequestHeadersHook(flow):
                await self._on_request(flow)
            case HttpResponseHeadersHook(flow) if flow.response:
                flow.response.stream = True
                if swaps := flow.metadata.get(SWAPS):
                    flow.response.headers.fields = headers.without_credentials(flow.response.headers.fields, swaps)
            case HttpResponseHook(flow) if flow.response and (trailers := flow.response.trailers):
                trailers.fields = headers.without_credentials(trailers.fields, flow.metadata.get(SWAPS, {}))
            case HttpConnectHook(flow):
                flow.error = Error(Error.KILLED_MESSAGE)
            case tcp.TcpMessageHook(flow):
                flow.messages.clear()
            case tls.TlsClienthelloHook(data):
                # Shake hands with the server first, so that we can offer the sandbox the server's HTTP version.
                data.establish_server_tls_first = True
            case tls.TlsStartClientHook(data) if self._connection.grant and self._tunnel:
                protocol = data.context.server.alpn or HTTP_1
                data.ssl_conn = toward_sandbox(self._connection.grant.authority, self._tunnel.host, protocol)
            case tls.TlsStartServerHook(data) if self._connection.grant and data.context.server.address:
                offers = [self.client.alpn] if self.client.alpn else self.client.alpn_offers
                protocols = [offer for offer in offers if offer in (HTTP_1, HTTP_2)]
                host = normal_host(data.context.server.address[0]) or ""
                data.ssl_conn = toward_server(self._connection.grant.trusted_cas, host, protocols)
            case tls.TlsFailedServerHook(data) if self._connection.grant and self._tunnel:
                self._connection.record.outcome = "unverified"
                data.conn.error = (
                    f"SandboxRun could not open verified TLS to {self._tunnel.label} ({data.conn.error}). An admin can"
                    f" add a private CA to spec.network.trustedCAs of SandboxClass {self._connection.grant.class_name}."
                )

    async def _on_request(self, flow: HTTPFlow) -> None:
        request = flow.request
        try:
            if self._tunnel and (failure := self._http.context.server.error):
                raise RefusalError("unverified", failure, HTTPStatus.BAD_GATEWAY)
            permit = await self._connection.permit(
                request_attempt(self._tunnel or Attempt(request.host, request.port), request)
            )
        except RefusalError as refusal:
            flow.response = refusal_response(refusal)
            return
        request.headers.fields, flow.metadata[SWAPS], used = headers.with_credentials(
            request.headers.fields, permit.credentials
        )
        request.stream = True
        self._connection.record.credentials |= used
        CREDENTIAL_USES.inc(bool(used))

    async def hook_task(self, hook: commands.StartHook) -> None:
        """Cut the connection if a hook fails. The hook never completes, so its request is not forwarded."""
        try:
            await super().hook_task(hook)
        except Exception as error:
            self._fail(error)

    async def open_connection(self, command: commands.OpenConnection) -> None:
        server = command.connection
        try:
            assert server.address
            is_dialled = server.address in self._dialled
            reader, writer = (
                self._dialled.pop(server.address) if is_dialled else await self._connection.dial(*server.address)
            )
        except Exception as error:
            server.error = str(error) if isinstance(error, RefusalError) else "SandboxRun could not dial."
            await self.server_event(events.OpenConnectionCompleted(command, server.error))
            return
        server.timestamp_start, server.state = time.time(), ConnectionState.OPEN
        paced = _reader_from(lambda size: self._read_server(reader, size))
        self.transports[server] = ConnectionIO(asyncio.current_task(), paced, writer)
        try:
            await self.server_event(events.OpenConnectionCompleted(command, None))
            await self.handle_connection(server)
        finally:
            self._connection.close_server(writer)

    async def drain_writers(self) -> None:
        """Do nothing: each reader drains its own peer. mitmproxy's single lock would stall a full-duplex stream."""

    def log(self, message: str, level: int = logging.INFO, exc_info: object = None) -> None:
        """Drop mitmproxy's messages, which can quote headers. An error cuts the connection."""
        if level >= logging.ERROR:
            self._fail(RuntimeError())

    def _fail(self, error: Exception) -> None:
        log.error("connection cut after an error", extra={"error": type(error).__name__})
        self._connection.record.outcome = "error"
        self._connection.cut.set()

    async def _read_client(self, size: int) -> bytes:
        # Discard the bodies of refused requests, which mitmproxy buffers before it answers. Other bodies are streamed.
        for stream in self._http.streams.values():
            stream.request_body_buf.clear()
        data, self._opening = self._opening, b""
        if not data:
            await self._wait_for_backlog(self._connection.servers, lambda waiting: waiting.outward)
            data = await self._client[0].read(size)
        self._connection.record.sent += len(data)
        return data

    async def _read_server(self, reader: asyncio.StreamReader, size: int) -> bytes:
        await self._wait_for_backlog([self._client[1]], lambda waiting: waiting.inward)
        self._connection.record.received += len(data := await reader.read(size))
        return data

    async def _wait_for_backlog(
        self, writers: list[asyncio.StreamWriter], part: Callable[[backlog.Backlog], int]
    ) -> None:
        for writer in writers:
            with suppress(ConnectionError):
                await writer.drain()
        pause = BACKLOG_POLL_SECONDS
        while part(waiting := backlog.measure(self.layer, self._http)) > MAX_BACKLOG_BYTES:
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.5)
        # Cut a peer that floods us with tiny frames, or with pings whose answers it does not read.
        unsent = sum(each.transport.get_write_buffer_size() for each in (self._client[1], *self._connection.servers))
        if unsent + waiting.overhead > MAX_OVERHEAD_BYTES:
            self._connection.cut.set()
            raise ConnectionResetError


def _reader_from(read: Callable[[int], Awaitable[bytes]]) -> asyncio.StreamReader:
    """Wrap a function as a StreamReader. `read` is the only method that mitmproxy calls."""
    return cast(asyncio.StreamReader, SimpleNamespace(read=read))
