"""The way in for every request: it finds the caller, applies the limits, and turns each failure into an answer."""

import asyncio
import logging
from contextlib import suppress
from http import HTTPStatus

from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect
from uvicorn.protocols.utils import ClientDisconnected

from sandboxrun.client.errors import ClusterError, SandboxError
from sandboxrun.client.runtime.bridge import call_from_this_loop
from sandboxrun.gateway import telemetry
from sandboxrun.gateway.e2b import entrance as e2b
from sandboxrun.gateway.errors import invalid, unauthorized
from sandboxrun.gateway.ports.access import port_host, serve_port
from sandboxrun.gateway.ports.headers import BEARER_PROTOCOL
from sandboxrun.gateway.state import Gateway
from sandboxrun.gateway.visits import Visit

log = logging.getLogger(__name__)
OPEN_PATHS = ("/", "/docs", "/openapi.json")
PREFLIGHT = {
    "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
    "access-control-allow-headers": "authorization, content-type, idempotency-key",
    "access-control-max-age": "3600",
}


def credential_of(visit: Visit) -> str:
    scheme, _, value = visit.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and value.strip():
        return value.strip()
    for protocol in visit.scope.get("subprotocols", []):
        if protocol.startswith(BEARER_PROTOCOL):
            return str(protocol.removeprefix(BEARER_PROTOCOL))
    raise unauthorized("Send an API key or a sandbox token in the header `Authorization: Bearer`.")


class Gate:
    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._app, self._gateway = app, gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call_from_this_loop()
        visit = Visit(scope, receive, send)
        scope["state"] |= {"visit": visit, "gateway": self._gateway}
        self._gateway.visits.add(visit)
        visit.link.on_loss.add(visit.cut_off)
        try:
            if failure := await self._attempt(visit):
                # A WebSocket's client may have closed it meanwhile.
                with suppress(OSError):
                    await visit.fail(failure)
        finally:
            self._gateway.visits.discard(visit)
            visit.link.on_loss.discard(visit.cut_off)
            telemetry.record(visit)

    async def _attempt(self, visit: Visit) -> SandboxError | None:
        try:
            with visit.holdings:
                await self._serve(visit)
        except asyncio.CancelledError:
            if task := asyncio.current_task():
                task.uncancel()
            if visit.failure or visit.is_cut_off:
                return visit.failure
            return ClusterError("Unreachable", "This replica of the gateway is stopping.")
        except SandboxError as error:
            return error
        except UnicodeError:
            return invalid("The request holds text that is not valid Unicode.")
        except Exception as error:
            # A client that has hung up is no failure of the gateway's.
            if visit.link.is_lost or isinstance(error, WebSocketDisconnect | ClientDisconnected):
                return None
            log.exception("a request failed")
            return SandboxError("Internal", "The gateway has failed. Its log has the cause.")
        finally:
            # Nothing is left to cancel but the answer.
            visit.is_cut_off = True
        return None

    async def _serve(self, visit: Visit) -> None:
        scope, gateway = visit.scope, self._gateway
        if await e2b.serve_if_its(gateway, visit):
            return None
        if place := port_host(visit.headers.get("host", ""), gateway.settings.domain):
            return await serve_port(gateway, visit, *place)
        if scope.get("method") == "OPTIONS" and "access-control-request-method" in visit.headers:
            return await visit.answer(HTTPStatus.OK, b"", PREFLIGHT)
        if scope["path"] not in OPEN_PATHS:
            await gateway.authenticate(visit, credential_of(visit))
            assert visit.tenant
            visit.tenant.rate.take(visit.tenant.cluster.key.requests_per_minute)
            visit.holdings.enter_context(visit.tenant.requests.hold())
        # A body is JSON wherever a route parses it. `curl -d` and a bare fetch call it something else.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        return await self._app(scope, visit.receive, visit.send)
