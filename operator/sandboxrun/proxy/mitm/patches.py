"""Patches mitmproxy's HTTP layers where it offers no hook or option.

This module uses mitmproxy's private fields. Run the tests of slow peers and odd answers before changing its version.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

import h11
from h2.config import H2Configuration
from h2.connection import H2Connection
from h11._readers import ChunkedReader
from mitmproxy.connection import ConnectionState
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http1, _http2
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection
from mitmproxy.proxy.tunnel import TunnelLayer

from sandboxrun.common.constants import KIB, MIB

STREAM_WINDOW_BYTES, CONNECTION_WINDOW_BYTES = 256 * KIB, 2 * MIB
INTERIM_STATUS = re.compile(rb"HTTP/1\.[01] 1(?!01)[0-9]{2}")


def install() -> None:
    """Replace three of mitmproxy's classes with our subclasses. Its layers look them up by these module-level names."""
    vars(http)["Http1Client"] = _Http1ClientSkippingInterim
    vars(_http1)["ChunkedReader"] = _ReaderDroppingTrailers
    vars(_http2)["BufferedH2Connection"] = _WindowedConnection


def with_children(layer: Layer | None) -> Iterator[Layer]:
    while layer:
        yield layer
        layer = getattr(layer, "child_layer", None)


class _Http1ClientSkippingInterim(_http1.Http1Client):
    """Drops interim responses such as 103. mitmproxy would take one for the final response, and lose the real one."""

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        while INTERIM_STATUS.match(bytes(self.buf)) and self.buf.maybe_extract_lines():
            pass
        yield from super().read_headers(event)


class _ReaderDroppingTrailers(ChunkedReader):
    """Drops the trailers of HTTP/1, on which mitmproxy fails."""

    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        piece = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(piece, h11.EndOfMessage) else piece


class _WindowedConnection(BufferedH2Connection):
    """Real flow control for HTTP/2. mitmproxy lets a peer send 2 GiB ahead, and acknowledges data it only buffered."""

    def __init__(self, config: H2Configuration) -> None:
        super().__init__(config)
        self.local_settings.initial_window_size = STREAM_WINDOW_BYTES
        self.local_settings.acknowledge()
        self._unacknowledged: Counter[int] = Counter()

    def initiate_connection(self) -> None:
        H2Connection.initiate_connection(self)
        self.increment_flow_control_window(CONNECTION_WINDOW_BYTES - self.inbound_flow_control_window)

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        self._unacknowledged[stream_id] += acknowledged_size

    def acknowledge_all_but(self, held: Container[int | None]) -> None:
        for stream_id in [each for each in self._unacknowledged if each not in held]:
            super().acknowledge_received_data(self._unacknowledged.pop(stream_id), stream_id)


class PacedHttpLayer(http.HttpLayer):
    """Acknowledges an HTTP/2 stream's data only once it is sent on, so that a stalled stream holds up no other."""

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        yield from super()._handle_event(event)
        sandbox = self.connections.get(self.context.client)
        if not isinstance(sandbox, _http2.Http2Server):
            return
        held_inward, held_outward = _buffered(sandbox), set[int | None]()
        for root in list(self.connections.values()):
            *between, server = with_children(root)
            if isinstance(server, _http2.Http2Client) and server.conn.state & ConnectionState.CAN_WRITE:
                held_outward |= {*server.stream_queue, *map(server.their_stream_id.get, _buffered(server))}
                yield from _acknowledge(server, set(map(server.our_stream_id.get, held_inward)), between)
        yield from _acknowledge(sandbox, held_outward, [])


def _buffered(side: _http2.Http2Connection) -> list[int]:
    return [stream_id for stream_id, pieces in side.h2_conn.stream_buffers.items() if pieces]


def _acknowledge(
    side: _http2.Http2Connection, held: Container[int | None], between: list[Layer]
) -> CommandGenerator[None]:
    """Send a peer its window updates. For a redialled server they must pass through the TLS layer in `between`."""
    assert isinstance(side.h2_conn, _WindowedConnection)
    side.h2_conn.acknowledge_all_but(held)
    if data := side.h2_conn.data_to_send():
        tunnel = next((layer for layer in between if isinstance(layer, TunnelLayer)), None)
        yield from tunnel.send_data(data) if tunnel else [commands.SendData(side.conn, data)]
