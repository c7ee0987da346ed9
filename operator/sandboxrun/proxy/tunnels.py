"""What follows a CONNECT: its first bytes decide between mitmproxy and a plain relay.

mitmproxy's own tunnel closes both directions when one ends, and stalls both while one is full.
"""

import asyncio
import re
from dataclasses import replace

from mitmproxy.proxy.layers.tls import parse_client_hello

from sandboxrun.proxy.dialling import Stream
from sandboxrun.proxy.interception import Interception
from sandboxrun.proxy.policy import Attempt, RefusalError
from sandboxrun.proxy.visit import Visit

CHUNK_BYTES = 256 * 1024
LONGEST_HELLO_BYTES = 64 * 1024
TLS_HANDSHAKE = b"\x16\x03"
# Some servers take a hello after an alert, or under any version. Only on this port can such bytes be nothing but TLS.
TLS_RECORD, TLS_PORT = re.compile(rb"[\x14-\x18]"), 443
SERVER_NAME_EXTENSION = 0
UNRECOGNIZED_NAME_ALERT = b"\x15\x03\x03\x00\x02\x02\x70"
HTTP_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/1\.")
# No host is spelt so.
UNREADABLE = "?"
QUIET_SECONDS = 2


async def carry(visit: Visit, attempt: Attempt, client: Stream, server: Stream) -> None:
    """The server may be the first to speak, as in SSH."""
    async with asyncio.TaskGroup() as tasks:
        greeting = tasks.create_task(server[0].read(CHUNK_BYTES))

        async def bring_back() -> None:
            await _relay(visit, await greeting, server[0], client[1], outward=False)

        returning = tasks.create_task(bring_back())

        async def stop_bringing_back() -> None:
            greeting.cancel()
            returning.cancel()
            await asyncio.wait([greeting, returning])

        opening, server_name = await _read_opening(client[0], attempt.port)
        is_tls = opening.startswith(TLS_HANDSHAKE)
        try:
            permit = await visit.permit(attempt := replace(attempt, server_name=server_name))
        except RefusalError:
            client[1].write(UNRECOGNIZED_NAME_ALERT if is_tls else b"")
            await stop_bringing_back()
            return
        if not greeting.done() and (permit.opens_tls if is_tls else HTTP_REQUEST.match(opening)):
            await stop_bringing_back()
            tunnel = replace(attempt, host=permit.host, over_our_tls=is_tls)
            await Interception(visit, client, opening, tunnel, {(permit.host, attempt.port): server}).serve()
        else:
            await _relay(visit, opening, client[0], server[1], outward=True)
            if not server[1].can_write_eof():
                # TLS to an upstream proxy has no half-close, so the server would never learn that we are done.
                await _await_quiet(visit, returning, client[1])
                await stop_bringing_back()


async def _await_quiet(visit: Visit, returning: asyncio.Task[None], client: asyncio.StreamWriter) -> None:
    received = None
    while not returning.done() and (received != visit.record.received or client.transport.get_write_buffer_size()):
        received = visit.record.received
        await asyncio.wait([returning], timeout=QUIET_SECONDS)


async def _read_opening(reader: asyncio.StreamReader, port: int) -> tuple[bytes, str | None]:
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


async def _relay(
    visit: Visit, data: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, outward: bool
) -> None:
    while data:
        if outward:
            visit.record.sent += len(data)
        else:
            visit.record.received += len(data)
        if writer.is_closing():
            raise ConnectionResetError
        writer.write(data)
        await writer.drain()
        data = await reader.read(CHUNK_BYTES)
    if writer.can_write_eof() and not writer.is_closing():
        writer.write_eof()
