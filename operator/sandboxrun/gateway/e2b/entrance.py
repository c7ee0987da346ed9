"""Tells E2B's requests from our own, and decides who may make them."""

import base64
import hashlib
import hmac
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qsl

from starlette.datastructures import Headers

from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.errors import NotFoundError
from sandboxrun.common.keys import parse_key
from sandboxrun.gateway.e2b import contents, control, errors, filesystem, interpreter, processes, records
from sandboxrun.gateway.e2b.calls import Call
from sandboxrun.gateway.e2b.lives import Lives
from sandboxrun.gateway.e2b.records import Record
from sandboxrun.gateway.e2b.requests import DEFAULT_TIMEOUT_SECONDS
from sandboxrun.gateway.errors import forbidden, invalid, unauthorized
from sandboxrun.gateway.ports.access import port_host, port_url
from sandboxrun.gateway.ports.relay import Destination, relay_request, relay_websocket
from sandboxrun.gateway.state import Gateway
from sandboxrun.gateway.visits import Visit

DAEMON_PORT, INTERPRETER_PORT = 49983, 49999
CONTROL_PATH = re.compile(r"(/v[23]|/unstable)?/(sandboxes|snapshots|(default-)?templates|volumes|secrets)(/.*)?")
TOKEN_HEADERS = {"envd": "x-access-token", "traffic": "e2b-traffic-access-token"}
ID_HEADER, PORT_HEADER = "e2b-sandbox-id", "e2b-sandbox-port"
Handler = Callable[[Call], Awaitable[None]]


async def _report_health(call: Call) -> None:
    await call.visit.send({"type": "http.response.start", "status": HTTPStatus.NO_CONTENT})
    await call.visit.send({"type": "http.response.body"})


CONNECT_ROUTES: dict[tuple[str, str], Handler] = {
    ("POST", f"/{service}/{name}"): handler
    for service, module in (("process.Process", processes), ("filesystem.Filesystem", filesystem))
    for name, handler in module.METHODS.items()
}
ROUTES: dict[int, dict[tuple[str, str], Handler]] = {
    DAEMON_PORT: CONNECT_ROUTES
    | {("GET", "/health"): _report_health, ("GET", "/files"): contents.download, ("POST", "/files"): contents.upload},
    INTERPRETER_PORT: {
        ("GET", "/health"): _report_health,
        ("POST", "/execute"): interpreter.execute,
        ("GET", "/contexts"): interpreter.list_contexts,
        ("POST", "/contexts"): interpreter.create_context,
    },
}
CONTEXT_ROUTES = {("DELETE", ""): interpreter.remove_context, ("POST", "/restart"): interpreter.restart_context}


async def serve_if_its(gateway: Gateway, visit: Visit) -> bool:
    fields, path = visit.headers, visit.scope["path"]
    place = port_host(fields.get("host", ""), gateway.settings.domain)
    identifier = uuid.UUID(place[0]).hex if place else fields.get(ID_HEADER)
    if place and not _is_its_host(gateway, *place):
        return False
    if not (identifier or path == "/files" or CONTROL_PATH.fullmatch(path)):
        return False
    visit.word_error, visit.route = errors.in_http, "e2b"
    if not (identifier or path == "/files"):
        await _serve_control(gateway, visit)
        return True
    port = str(place[1] if place else fields.get(PORT_HEADER, DAEMON_PORT))
    if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 2**16):
        raise invalid("The port must be a number from 1 to 65535.")
    if int(port) in ROUTES:
        await _serve_sandbox(gateway, visit, identifier or "", int(port))
    else:
        await _serve_port(gateway, visit, identifier or "", int(port), has_own_origin=bool(place))
    return True


def _is_its_host(gateway: Gateway, uid: str, port: int) -> bool:
    """A host that names nothing may be that of a sandbox which has ended, and the SDKs want a 502 for that."""
    return uuid.UUID(uid).hex in gateway.inventory.by_mark or (port in ROUTES and uid not in gateway.inventory.by_uid)


async def _serve_control(gateway: Gateway, visit: Visit) -> None:
    if not parse_key(key := visit.headers.get("x-api-key", "").strip()):
        raise unauthorized("Send one of this gateway's API keys in the header X-API-Key.")
    await gateway.authenticate(visit, key)
    _count(visit)
    visit.route = ""
    await control.app(visit.scope, visit.receive, visit.send)


def _count(visit: Visit) -> None:
    assert visit.tenant
    visit.tenant.rate.take(visit.tenant.cluster.key.requests_per_minute)
    visit.holdings.enter_context(visit.tenant.requests.hold())


def _has_token(gateway: Gateway, visit: Visit, identifier: str, *purposes: str) -> bool:
    given = ((visit.headers.get(TOKEN_HEADERS[each], ""), gateway.tokens.derive(each, identifier)) for each in purposes)
    return any(hmac.compare_digest(text.encode(), wanted.encode()) for text, wanted in given)


def _signed_for(gateway: Gateway, method: str, query: dict[str, str], identifier: str) -> str:
    """The sandbox that a file's URL was signed for. A URL at the gateway's own host does not name it."""
    expiry = query.get("signature_expiration")
    words = [query.get("path", ""), "read" if method == "GET" else "write", query.get("username", "")]
    for candidate in [identifier] if identifier else gateway.inventory.by_mark:
        signed = ":".join([*words, gateway.tokens.derive("envd", candidate), *filter(None, [expiry])])
        wanted = b"v1_" + base64.b64encode(hashlib.sha256(signed.encode()).digest()).rstrip(b"=")
        if hmac.compare_digest(wanted, query["signature"].encode()):
            if expiry and not (re.fullmatch("[0-9]{1,12}", expiry) and time.time() <= int(expiry)):
                raise unauthorized("signature is already expired")
            return candidate
    raise unauthorized("The signature is not valid.")


def _runs(gateway: Gateway, identifier: str) -> bool:
    return bool((found := records.find(gateway.inventory, identifier)) and not found.is_paused)


async def _enter(gateway: Gateway, visit: Visit, identifier: str, *, may_resume: bool) -> tuple[Lives, Record]:
    """The caller has shown its right to this sandbox. The visit is cut off once that or its key is gone."""

    def check() -> None:
        if not _runs(gateway, identifier):
            raise errors.not_running()

    # Another replica may have just made or resumed it.
    await gateway.inventory.catch_up(lambda: _runs(gateway, identifier))
    record = records.find(gateway.inventory, identifier)
    if not record or record.is_snapshot or not (tenant := await gateway.keys.find(record.entry.owner)):
        raise errors.not_running()
    gateway.keys.check(tenant)
    visit.tenant, visit.object, lives = tenant, identifier, Lives(gateway, tenant)
    if record.is_paused and record.settings.auto_resume and may_resume:
        record = await lives.resume(await lives.find(identifier), DEFAULT_TIMEOUT_SECONDS)
    check()
    visit.checks += [check, lambda: gateway.keys.check(tenant)]
    return lives, record


def _handler_for(port: int, method: str, path: str) -> Handler:
    if handler := ROUTES[port].get((method, path)):
        return handler
    parts = re.fullmatch("/contexts/([^/]+)(.*)", path) if port == INTERPRETER_PORT else None
    if parts and (on_context := CONTEXT_ROUTES.get((method, parts[2]))):
        return partial(on_context, context=parts[1])
    raise errors.not_offered(f"the route {path[:200]}")


async def _serve_sandbox(gateway: Gateway, visit: Visit, identifier: str, port: int) -> None:
    method, path = visit.scope.get("method", ""), visit.scope["path"]
    query = dict(parse_qsl(visit.scope["query_string"].decode()))
    if (method, path) in CONNECT_ROUTES:
        visit.word_error = errors.in_connect
    # The interpreter's calls on contexts have only the second token.
    purposes = ("envd", "traffic") if port == INTERPRETER_PORT and path.startswith("/contexts") else ("envd",)
    if path == "/files" and "signature" in query:
        identifier = _signed_for(gateway, method, query, identifier)
        # The user of a signed URL is the one that it names.
        visit.headers = Headers(raw=[each for each in visit.headers.raw if each[0] != b"authorization"])
    elif not (identifier and _has_token(gateway, visit, identifier, *purposes)):
        raise unauthorized("This needs the sandbox's own access token.")
    handler, visit.has_e2b_token = _handler_for(port, method, path), True
    visit.route = path if (method, path) in ROUTES[port] else "/contexts/{id}"
    lives, record = await _enter(gateway, visit, identifier, may_resume=path != "/health")
    _count(visit)
    if "proto" in visit.headers.get("content-type", "") and (method, path) in CONNECT_ROUTES:
        raise errors.not_offered("Protobuf's binary form", "Send JSON.")
    try:
        session = SessionCalls(await lives.session(record))
        await handler(Call(visit, lives, record, session, query, gateway.settings.upload_bytes))
    except NotFoundError as error:
        # The SDKs would take a deleted session for a missing file or process.
        if error.errno is None and await gateway.inventory.catch_up(lambda: not _runs(gateway, identifier)):
            raise errors.not_running() from None
        raise


async def _serve_port(gateway: Gateway, visit: Visit, identifier: str, port: int, *, has_own_origin: bool) -> None:
    def check() -> None:
        record = records.find(gateway.inventory, identifier)
        settings = visit.tenant and visit.tenant.cluster.key.e2b
        is_allowed = not visit.tenant or (settings and settings.public_ports)
        if not (visit.has_e2b_token or (record and record.settings.is_public and is_allowed)):
            raise forbidden("This port is private. Send the sandbox's token in the header E2B-Traffic-Access-Token.")

    visit.has_e2b_token, scope = _has_token(gateway, visit, identifier, "traffic"), visit.scope
    visit.route, visit.is_anonymous = "port", not visit.has_e2b_token
    check()
    lives, record = await _enter(gateway, visit, identifier, may_resume=visit.has_e2b_token)
    check()
    visit.checks.append(check)
    tenant, target = lives.tenant, (scope["raw_path"] + b"?" + scope["query_string"]).decode().removesuffix("?")
    visit.holdings.enter_context((tenant.public_requests if visit.is_anonymous else tenant.port_requests).hold())
    if not target.startswith("/") or "service-worker" in visit.headers:
        raise invalid("The path must begin with '/', and a port cannot have a service worker.")
    # The server sees none of our tokens.
    ours = {gateway.tokens.derive(purpose, identifier).encode() for purpose in TOKEN_HEADERS}
    scope["headers"] = [each for each in scope["headers"] if each[1] not in ours and not each[0].startswith(b"e2b-")]
    origin = f"{scope['scheme']}://{visit.headers.get('host', '')}"
    if has_own_origin:
        origin, visit.added_headers = port_url(visit, gateway.settings.domain, identifier, port), {}
    visit.allow_upload(gateway.settings.upload_bytes)
    session, host = SessionCalls(await lives.session(record)), record.settings.masked_host.replace("${PORT}", str(port))
    relay = relay_request if scope["type"] == "http" else relay_websocket
    await relay(visit, Destination(session, port, origin, target, host))
