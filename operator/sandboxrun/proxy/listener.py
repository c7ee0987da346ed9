"""Accepts a sandbox's connection, reads its first request, and refuses or forwards it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from sandboxrun.proxy import lookups, tunnels
from sandboxrun.proxy.connection import Connection
from sandboxrun.proxy.dialling import CHUNK_BYTES, Stream
from sandboxrun.proxy.grant_cache import GrantCache
from sandboxrun.proxy.mitm.interception import Interception
from sandboxrun.proxy.mitm.messages import FirstRequest, closing_refusal, parse_first_request
from sandboxrun.proxy.policy import Attempt, Range, RefusalError
from sandboxrun.proxy.telemetry import OPEN, Record

log = logging.getLogger(__name__)
REQUEST_HEAD_SECONDS = 10
# How long to keep reading after a refusal. Closing with unread bytes sends a TCP reset, which can discard the refusal.
LINGER_SECONDS = 2
FLUSH_SECONDS = 60
# This limit also covers clients that have shown no token yet. It is higher than any class's maxConnections can be.
MAX_CONNECTIONS_PER_ADDRESS = 1200
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Listener:
    def __init__(self, grants: GrantCache, cluster_ranges: Sequence[Range], max_per_namespace: int) -> None:
        self._grants, self._cluster_ranges, self._max_per_namespace = grants, cluster_ranges, max_per_namespace
        # The number of open connections from each source address.
        self.open: Counter[str] = Counter()
        OPEN.set_function(self.open.total)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        source = (writer.get_extra_info("peername") or ("",))[0]
        self.open[source] += 1
        try:
            if self.open[source] <= MAX_CONNECTIONS_PER_ADDRESS:
                await self._serve((reader, writer), Record(source))
        finally:
            writer.transport.abort()
            self.open[source] -= 1
            if not self.open[source]:
                del self.open[source]

    async def _serve(self, client: Stream, record: Record) -> None:
        try:
            head = await asyncio.wait_for(client[0].readuntil(b"\r\n\r\n"), REQUEST_HEAD_SECONDS)
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            return
        try:
            await self._answer(client, head, record)
        except* RefusalError as refusals:
            refusal = refusals.exceptions[0]
            assert isinstance(refusal, RefusalError)
            record.outcome = refusal.outcome
            await _refuse(client, refusal)
        except* OSError:
            # The sandbox or the server closed the connection, which is no error of ours.
            pass
        except* Exception as errors:
            record.outcome = "error"
            log.error("connection cut after an error", extra={"error": type(errors.exceptions[0]).__name__})
        finally:
            record.close()

    async def _answer(self, client: Stream, head: bytes, record: Record) -> None:
        request = lookups.parse(head) or parse_first_request(head)
        cached = self._grants.find(request.proxy_authorization, record.source)
        async with Connection(cached, record, self._cluster_ranges) as connection, asyncio.TaskGroup() as tasks:
            await connection.authorize()
            if self._grants.connections_from(cached.question.namespace) > self._max_per_namespace:
                message = (
                    f"SandboxRun refused the connection: a namespace may have {self._max_per_namespace} open"
                    " (the chart's proxy.connectionsPerNamespace)."
                )
                raise RefusalError("limit", message, HTTPStatus.TOO_MANY_REQUESTS)
            if isinstance(request, lookups.Lookup):
                client[1].write(await lookups.answer(connection, request))
                await _flush(client[1])
                return
            work = tasks.create_task(_forward(connection, client, request))
            cut = tasks.create_task(connection.cut.wait())
            await asyncio.wait([work, cut], return_when=asyncio.FIRST_COMPLETED)
            work.cancel()
            cut.cancel()


async def _forward(connection: Connection, client: Stream, request: FirstRequest) -> None:
    host, port, is_tunnel = request.attempt.host, request.attempt.port, request.attempt.method == "CONNECT"
    if not is_tunnel:
        await connection.permit(request.attempt)
    server = await connection.dial(host, port)
    if is_tunnel:
        client[1].write(ESTABLISHED)
        await tunnels.carry(connection, Attempt(host, port), client, server)
    else:
        await Interception(connection, client, request.head, None, {(host, port): server}).serve()
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*map(_flush, (client[1], *connection.servers))), FLUSH_SECONDS)


async def _flush(writer: asyncio.StreamWriter) -> None:
    writer.close()
    with suppress(OSError):
        await writer.wait_closed()


async def _refuse(client: Stream, refusal: RefusalError) -> None:
    with suppress(OSError, RuntimeError):
        client[1].write(closing_refusal(refusal))
        client[1].write_eof()
        async with asyncio.timeout(LINGER_SECONDS):
            while await client[0].read(CHUNK_BYTES):
                pass
