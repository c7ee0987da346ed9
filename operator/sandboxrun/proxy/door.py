"""Takes a sandbox's connection, reads its first request, and answers it or hands it on."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from mitmproxy.http import Request
from mitmproxy.net.http.http1 import assemble_response, read_request_head

from sandboxrun.proxy import tunnels
from sandboxrun.proxy.dialling import Stream
from sandboxrun.proxy.interception import Interception, refusal_response, request_attempt
from sandboxrun.proxy.passes import Passes
from sandboxrun.proxy.policy import Attempt, Range, RefusalError
from sandboxrun.proxy.telemetry import OPEN, Record
from sandboxrun.proxy.visit import Visit

log = logging.getLogger(__name__)
HEAD_SECONDS = 10
# For what is still buffered, and for a refused body: closing on unread bytes would reset away the refusal.
LINGER_SECONDS = 2
FLUSH_SECONDS = 60
# Above any class's own limit. This one binds those that have shown no token, too.
MOST_FROM_ONE_ADDRESS = 1200
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Door:
    def __init__(self, passes: Passes, cluster_ranges: Sequence[Range], most_per_namespace: int) -> None:
        self._passes, self._cluster_ranges, self._most_per_namespace = passes, cluster_ranges, most_per_namespace
        self.open: Counter[str] = Counter()
        OPEN.set_function(self.open.total)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        source = (writer.get_extra_info("peername") or ("",))[0]
        self.open[source] += 1
        try:
            if self.open[source] <= MOST_FROM_ONE_ADDRESS:
                await self._serve((reader, writer), Record(source))
        finally:
            writer.transport.abort()
            self.open[source] -= 1
            if not self.open[source]:
                del self.open[source]

    async def _serve(self, client: Stream, record: Record) -> None:
        try:
            head = await asyncio.wait_for(client[0].readuntil(b"\r\n\r\n"), HEAD_SECONDS)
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
            # Either side may hang up as it likes.
            pass
        except* Exception as errors:
            record.outcome = "error"
            log.error("connection cut after an error", extra={"error": type(errors.exceptions[0]).__name__})
        finally:
            record.close()

    async def _answer(self, client: Stream, head: bytes, record: Record) -> None:
        request = _parse(head)
        holder = self._passes.find(
            request.headers.get("proxy-authorization", "").encode("ascii", "replace"), record.source
        )
        async with Visit(holder, record, self._cluster_ranges) as visit, asyncio.TaskGroup() as tasks:
            await visit.admit()
            if self._passes.visits_from(holder.question.namespace) > self._most_per_namespace:
                message = (
                    f"SandboxRun refused the connection: a namespace may have {self._most_per_namespace} open"
                    " (the chart's proxy.connectionsPerNamespace)."
                )
                raise RefusalError("limit", message, HTTPStatus.TOO_MANY_REQUESTS)
            work, cut = tasks.create_task(_carry_out(visit, client, head, request)), tasks.create_task(visit.cut.wait())
            await asyncio.wait([work, cut], return_when=asyncio.FIRST_COMPLETED)
            work.cancel()
            cut.cancel()


def _parse(head: bytes) -> Request:
    with suppress(ValueError, IndexError):
        if (request := read_request_head(head.split(b"\r\n")[:-2])).host:
            return request
    message = "This is SandboxRun's proxy. Send CONNECT, or a request for a whole URL."
    raise RefusalError("unlisted", message, HTTPStatus.BAD_REQUEST)


async def _carry_out(visit: Visit, client: Stream, head: bytes, request: Request) -> None:
    attempt, is_tunnel = Attempt(request.host, request.port), request.method == "CONNECT"
    if not is_tunnel:
        await visit.permit(request_attempt(attempt, request))
    server = await visit.dial(request.host, request.port)
    if is_tunnel:
        client[1].write(ESTABLISHED)
        await tunnels.carry(visit, attempt, client, server)
    else:
        await Interception(visit, client, head, None, {(request.host, request.port): server}).serve()
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*map(_flush, (client[1], *visit.servers))), FLUSH_SECONDS)


async def _flush(writer: asyncio.StreamWriter) -> None:
    writer.close()
    with suppress(OSError):
        await writer.wait_closed()


async def _refuse(client: Stream, refusal: RefusalError) -> None:
    response = refusal_response(refusal)
    response.headers["Connection"] = "close"
    if refusal.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        response.headers["Proxy-Authenticate"] = 'Basic realm="sandboxrun"'
    with suppress(OSError, RuntimeError):
        client[1].write(assemble_response(response))
        client[1].write_eof()
        async with asyncio.timeout(LINGER_SECONDS):
            while await client[0].read(tunnels.CHUNK_BYTES):
                pass
