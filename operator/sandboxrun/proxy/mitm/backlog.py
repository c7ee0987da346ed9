"""Measures the data that mitmproxy has read and not yet sent on, as mitmproxy itself buffers without a limit.

This module reads private fields of mitmproxy's layers. Run the tests of slow peers before changing its version.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from mitmproxy.proxy.layer import Layer
from mitmproxy.proxy.layers.http import HttpLayer
from mitmproxy.proxy.layers.http._http1 import Http1Connection, Http1Server
from mitmproxy.proxy.layers.http._http2 import Http2Client, Http2Connection, Http2Server
from mitmproxy.proxy.tunnel import TunnelLayer

from sandboxrun.proxy.mitm.patches import with_children

# Each buffered piece counts this much on top of its data, so that a flood of tiny pieces reaches the limit too.
PIECE_BYTES = 256
MAX_HEAD_BYTES = 64 * 1024


@dataclass
class Backlog:
    # Bytes on their way to the server, and on their way to the sandbox.
    outward: int = 0
    inward: int = 0
    # Memory that HTTP/2 holds besides the data, which flow control bounds. It is counted apart, because pausing
    # reads is no remedy for it: that would also block the WINDOW_UPDATE frames that let it drain.
    overhead: int = 0


def measure(top: Layer, http: HttpLayer) -> Backlog:
    backlog = Backlog()
    roots = (top, *http.connections.values(), *http.streams.values())
    layers = {id(layer): layer for root in roots for layer in with_children(root)}.values()
    lacks_windows = any(isinstance(layer, Http1Connection) for layer in layers)
    for layer in layers:
        # A layer queues events while it waits for a hook, a dial or a handshake.
        backlog.outward += _size(layer._paused_event_queue)
        if isinstance(layer, TunnelLayer):
            backlog.outward += _size(layer._event_queue)
        elif isinstance(layer, Http1Server):
            backlog.outward += len(layer.buf)
        elif isinstance(layer, Http1Connection):
            backlog.inward += len(layer.buf)
        elif isinstance(layer, Http2Connection):
            backlog.overhead += PIECE_BYTES * sum(map(len, layer.h2_conn.stream_buffers.values()))
        if isinstance(layer, Http2Server) and lacks_windows:
            backlog.inward += sum(map(_size, layer.h2_conn.stream_buffers.values()))
        elif isinstance(layer, Http2Client):
            backlog.overhead += sum(MAX_HEAD_BYTES + PIECE_BYTES * len(each) for each in layer.stream_queue.values())
    return backlog


def _size(pieces: Iterable[object]) -> int:
    return sum(len(getattr(piece, "data", b"")) + PIECE_BYTES for piece in pieces)
