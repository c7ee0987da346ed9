"""Reads the first bytes that a sandbox sends into a tunnel, and finds the TLS server name in them."""

import asyncio
import re

from mitmproxy.proxy.layers.tls import parse_client_hello

from sandboxrun.proxy.dialling import CHUNK_BYTES

LONGEST_HELLO_BYTES = 64 * 1024
TLS_HANDSHAKE = b"\x16\x03"
# Some servers take a hello after an alert, or under any version. Only on this port can such bytes be nothing but TLS.
TLS_RECORD, TLS_PORT = re.compile(rb"[\x14-\x18]"), 443
SERVER_NAME_EXTENSION = 0
# No host is spelt so.
UNREADABLE = "?"


async def read_opening(reader: asyncio.StreamReader, port: int) -> tuple[bytes, str | None]:
    """With the server name, if the bytes begin TLS and have one."""
    data = await reader.read(CHUNK_BYTES)
    while data and TLS_HANDSHAKE.startswith(data[:2]):
        try:
            hello = parse_client_hello(data)
        except ValueError:
            return data, UNREADABLE
        if hello:
            has_name = any(kind == SERVER_NAME_EXTENSION for kind, _ in hello.extensions)
            return data, (hello.sni or UNREADABLE) if has_name else None
        if len(data) > LONGEST_HELLO_BYTES or not (more := await reader.read(CHUNK_BYTES)):
            return data, UNREADABLE
        data += more
    return data, UNREADABLE if port == TLS_PORT and TLS_RECORD.match(data) else None
