"""Reads the first bytes that a sandbox sends into a tunnel, and finds the TLS server name in them."""

import asyncio
import re

from mitmproxy.proxy.layers.tls import parse_client_hello

from sandboxrun.proxy.dialling import CHUNK_BYTES

MAX_HELLO_BYTES = 64 * 1024
TLS_HANDSHAKE = b"\x16\x03"
# Any TLS record. Some servers accept a ClientHello after an alert or under any version, which would hide its name from
# us. Such bytes are refused only on port 443: on other ports they may belong to another protocol.
TLS_RECORD, TLS_PORT = re.compile(rb"[\x14-\x18]"), 443
SERVER_NAME_EXTENSION = 0
# Stands for a server name that we cannot read. It matches no host, so the policy refuses it.
UNREADABLE = "?"


async def read_opening(reader: asyncio.StreamReader, port: int) -> tuple[bytes, str | None]:
    """Returns the first bytes, and the server name if they are a TLS ClientHello that has one."""
    data = await reader.read(CHUNK_BYTES)
    while data and TLS_HANDSHAKE.startswith(data[:2]):
        try:
            hello = parse_client_hello(data)
        except ValueError:
            return data, UNREADABLE
        if hello:
            has_name = any(kind == SERVER_NAME_EXTENSION for kind, _ in hello.extensions)
            return data, (hello.sni or UNREADABLE) if has_name else None
        if len(data) > MAX_HELLO_BYTES or not (more := await reader.read(CHUNK_BYTES)):
            return data, UNREADABLE
        data += more
    return data, UNREADABLE if port == TLS_PORT and TLS_RECORD.match(data) else None
