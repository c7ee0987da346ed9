"""What follows a CONNECT: its first bytes decide between mitmproxy and a plain relay.

mitmproxy's own tunnel closes both directions when one ends, and stalls both while one is full.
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
    """The server may be the first to speak, as in SSH."""
    async with asyncio.TaskGroup() as tasks:
        greeting = tasks.create_task(server[0].read(CHUNK_BYTES))

        async def bring_back() -> None:
            await _relay(connection, await greeting, server[0], client[1], outward=False)

        returning = tasks.create_task(bring_back())

        async def stop_bringing_back() -> None:
            greeting.cancel()
            returning.cancel()
            await asyncio.wait([greeting, returning])

        opening, server_name = await read_opening(client[0], attempt.port)
        is_tls = opening.startswith(TLS_HANDSHAKE)
        try:
            permit = await connection.permit(attempt := replace(attempt, server_name=server_name))
        except RefusalError:
            client[1].write(UNRECOGNIZED_NAME_ALERT if is_tls else b"")
            await stop_bringing_back()
            return
        if not greeting.done() and (permit.opens_tls if is_tls else HTTP_REQUEST.match(opening)):
            await stop_bringing_back()
            tunnel = replace(attempt, host=permit.host, over_our_tls=is_tls)
            await Interception(connection, client, opening, tunnel, {(permit.host, attempt.port): server}).serve()
        else:
            await _relay(connection, opening, client[0], server[1], outward=True)
            if not server[1].can_write_eof():
                # TLS to an upstream proxy has no half-close, so the server would never learn that we are done.
                await _await_quiet(connection, returning, client[1])
                await stop_bringing_back()


async def _await_quiet(connection: Connection, returning: asyncio.Task[None], client: asyncio.StreamWriter) -> None:
    received = None
    while not returning.done() and (received != connection.record.received or client.transport.get_write_buffer_size()):
        received = connection.record.received
        await asyncio.wait([returning], timeout=QUIET_SECONDS)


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
