"""Measures what mitmproxy has read and not passed on. It sets no bound on that itself.

This reads its layers' own fields, so the tests of slow peers must pass before its version changes.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from mitmproxy.proxy.layer import Layer
from mitmproxy.proxy.layers.http import HttpLayer
from mitmproxy.proxy.layers.http._http1 import Http1Connection, Http1Server
from mitmproxy.proxy.layers.http._http2 import Http2Client, Http2Connection, Http2Server
from mitmproxy.proxy.tunnel import TunnelLayer

from sandboxrun.proxy.mitm.patches import with_children

# So that many tiny pieces count too.
PIECE_BYTES = 256
LONGEST_HEAD_BYTES = 64 * 1024


@dataclass
class Backlog:
    outward: int = 0
    inward: int = 0
    # Held in HTTP/2 beyond the data, which its windows bound. To stop reading would shut out what opens them.
    overhead: int = 0


def measure(top: Layer, http: HttpLayer) -> Backlog:
    backlog = Backlog()
    roots = (top, *http.connections.values(), *http.streams.values())
    layers = {id(layer): layer for root in roots for layer in with_children(root)}.values()
    lacks_windows = any(isinstance(layer, Http1Connection) for layer in layers)
    for layer in layers:
        # These wait for a hook, a dial or a handshake.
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
            backlog.overhead += sum(
                LONGEST_HEAD_BYTES + PIECE_BYTES * len(each) for each in layer.stream_queue.values()
            )
    return backlog


def _size(pieces: Iterable[object]) -> int:
    return sum(len(getattr(piece, "data", b"")) + PIECE_BYTES for piece in pieces)
