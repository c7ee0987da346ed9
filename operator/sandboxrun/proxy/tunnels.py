"""Serves a tunnel after CONNECT. The sandbox's first bytes decide whether it is intercepted or relayed untouched.

The relay is our own, as mitmproxy's closes both directions when one ends, and stalls both while one is full.
"""

import asyncio
import re
from dataclasses import replace

from sandboxrun.proxy.connection import Connection
from sandboxrun.proxy.dialling import CHUNK_BYTES, Stream
from sandboxrun.proxy.mitm.client_hello import TLS_HANDSHAKE, read_opening
from sandboxrun.proxy.mitm.interception import Interception
from sandboxrun.proxy.policy import Attempt, RefusalError

UNRECOGNIZED_NAME_ALERT = b"\x15\x03\x03\x00\x02\x02\x70"
HTTP_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/1\.")
QUIET_SECONDS = 2


async def carry(connection: Connection, attempt: Attempt, client: Stream, server: Stream) -> None:
    """Relay from the server while waiting for the sandbox's first bytes, as a server may speak first, like SSH's."""
    async with asyncio.TaskGroup() as tasks:
        greeting = tasks.create_task(server[0].read(CHUNK_BYTES))

        async def relay_inbound() -> None:
            await _relay(connection, await greeting, server[0], client[1], outward=False)

        inbound = tasks.create_task(relay_inbound())

        async def stop_inbound() -> None:
            greeting.cancel()
            inbound.cancel()
            await asyncio.wait([greeting, inbound])

        opening, server_name = await read_opening(client[0], attempt.port)
        is_tls = opening.startswith(TLS_HANDSHAKE)
        try:
            permit = await connection.permit(attempt := replace(attempt, server_name=server_name))
        except RefusalError:
            client[1].write(UNRECOGNIZED_NAME_ALERT if is_tls else b"")
            await stop_inbound()
            return
        if not greeting.done() and (permit.opens_tls if is_tls else HTTP_REQUEST.match(opening)):
            await stop_inbound()
            tunnel = replace(attempt, host=permit.host, over_our_tls=is_tls)
            await Interception(connection, client, opening, tunnel, {(permit.host, attempt.port): server}).serve()
        else:
            await _relay(connection, opening, client[0], server[1], outward=True)
            if not server[1].can_write_eof():
                # TLS to an upstream proxy cannot pass on our half-close. End the tunnel once the server goes quiet.
                await _await_quiet(connection, inbound, client[1])
                await stop_inbound()


async def _await_quiet(connection: Connection, inbound: asyncio.Task[None], client: asyncio.StreamWriter) -> None:
    received = None
    while not inbound.done() and (received != connection.record.received or client.transport.get_write_buffer_size()):
        received = connection.record.received
        await asyncio.wait([inbound], timeout=QUIET_SECONDS)


async def _relay(
    connection: Connection, data: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, outward: bool
) -> None:
    while data:
        if outward:
            connection.record.sent += len(data)
        else:
            connection.record.received += len(data)
        if writer.is_closing():
            raise ConnectionResetError
        writer.write(data)
        await writer.drain()
        data = await reader.read(CHUNK_BYTES)
    if writer.can_write_eof() and not writer.is_closing():
        writer.write_eof()
