"""Decides who reaches a published port."""

import html
import re
import time
import uuid
from dataclasses import replace
from http import HTTPStatus
from urllib.parse import unquote

from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.errors import NotFoundError, NotStartedError, SandboxError
from sandboxrun.gateway.errors import forbidden, invalid, unauthorized
from sandboxrun.gateway.ports import headers
from sandboxrun.gateway.ports.relay import Destination, relay_request, relay_websocket
from sandboxrun.gateway.state import Gateway
from sandboxrun.gateway.tenants.inventory import Entry
from sandboxrun.gateway.tokens import PREFIX
from sandboxrun.gateway.visits import Visit

LOCAL_DOMAIN = "localhost"


def port_host(host: str, domain: str) -> tuple[str, int] | None:
    """The session's UID and the port, if a Host header names them."""
    name = re.escape(domain.partition(":")[0])
    match = re.fullmatch(rf"([0-9]{{1,5}})-([0-9a-f]{{32}})\.{name}(?::[0-9]{{1,5}})?", host.lower())
    return (str(uuid.UUID(match[2])), int(match[1])) if match else None


def port_url(visit: Visit, domain: str, uid: str, port: int) -> str:
    """Without a domain, ports are reached as the API was: on this machine, and perhaps by a forwarded port."""
    scheme = "https"
    if domain == LOCAL_DOMAIN:
        own = re.fullmatch(r"(?:127\.0\.0\.1|\[::1\]|(?:.*\.)?localhost)(:[0-9]{1,5})?", visit.headers.get("host", ""))
        if not own:
            raise invalid("This gateway has no domain for ports. An admin sets the chart's gateway.domain.")
        scheme, domain = "https" if visit.scope["scheme"] in ("https", "wss") else "http", domain + (own[1] or "")
    return f"{scheme}://{port}-{uuid.UUID(uid).hex}.{domain}"


async def serve_port(gateway: Gateway, visit: Visit, uid: str, port: int) -> None:
    visit.route, scope = "port", visit.scope
    origin, parts = port_url(visit, gateway.settings.domain, uid, port), scope["query_string"].decode().split("&")
    in_link = [each.partition("=")[2] for each in parts if each.partition("=")[0] == headers.TOKEN_PARAMETER]
    query = "&".join(each for each in parts if each.partition("=")[0] != headers.TOKEN_PARAMETER)
    target = scope["raw_path"].decode() + (f"?{query}" if query else "")
    if not target.startswith("/"):
        raise invalid("The path must begin with '/'.")
    is_public = (known := gateway.inventory.by_uid.get(uid)) and known.ports.get(port)
    if scope.get("method") == "OPTIONS" and "access-control-request-method" in visit.headers and not is_public:
        # A browser sends no token with this question. The request that follows it needs one.
        allowed = {"access-control-allow-methods": "*", "access-control-allow-headers": "*, authorization"}
        return await visit.answer(HTTPStatus.OK, b"", allowed)
    entry = await _admit(gateway, visit, uid, port, unquote(in_link[0]) if in_link else "")
    if "service-worker" in visit.headers:
        raise forbidden("A published port cannot have a service worker, since that would see the tokens in links.")
    if in_link and visit.headers.get("sec-fetch-mode") == "navigate" and visit.grant:
        return await _set_cookie(gateway, visit, origin + target)
    session = await _session(visit, entry)
    visit.added_headers = {}
    visit.allow_upload(gateway.settings.upload_bytes)
    relay = relay_request if scope["type"] == "http" else relay_websocket
    return await relay(visit, Destination(SessionCalls(session), port, origin, target))


async def _admit(gateway: Gateway, visit: Visit, uid: str, port: int, in_link: str) -> Entry:
    def published() -> Entry | None:
        return entry if (entry := gateway.inventory.by_uid.get(uid)) and port in entry.ports else None

    def check() -> Entry:
        if not (entry := published()):
            raise NotFoundError("NotFound", "No port is published here.")
        if visit.is_anonymous and not entry.ports[port]:
            raise refusal
        return entry

    refusal: SandboxError = unauthorized("This port is private. Open its link, or send a token for it.")
    await gateway.inventory.catch_up(published)
    entry, fields = check(), visit.headers
    offered = "".join([*filter(None, map(headers.our_protocol, visit.scope.get("subprotocols", [])))][:1])
    if (
        given := in_link
        or fields.get(headers.TOKEN_HEADER)
        or headers.our_bearer(fields.get("authorization", ""))
        or offered
    ):
        if in_link and not in_link.startswith(PREFIX):
            raise unauthorized("A link takes a sandbox token, and never a key.")
        await _authenticate(gateway, visit, given, entry)
    else:
        try:
            if not (cookie := headers.our_cookie(fields.getlist("cookie"))):
                raise refusal
            if headers.is_from_elsewhere(dict(fields)):
                raise forbidden("This request comes from another origin. Open the port's link instead.")
            await _authenticate(gateway, visit, cookie, entry)
        except SandboxError as error:
            refusal, visit.is_anonymous, visit.grant = error, True, None
            check()
            if not (tenant := await gateway.keys.find(entry.owner)):
                raise NotFoundError("NotFound", "No port is published here.") from None
            gateway.keys.check(tenant)
            visit.tenant, visit.checks = tenant, [lambda: gateway.keys.check(tenant)]
    assert visit.tenant
    visit.checks.append(check)
    room = visit.tenant.public_requests if visit.is_anonymous else visit.tenant.port_requests
    visit.holdings.enter_context(room.hold())
    return entry


async def _authenticate(gateway: Gateway, visit: Visit, credential: str, entry: Entry) -> None:
    await gateway.authenticate(visit, credential)
    is_owner, grant = visit.tenant and visit.tenant.cluster.owner == entry.owner, visit.grant
    if not is_owner or (grant and (grant.uid != entry.uid or "ports" not in grant.permissions)):
        raise forbidden("This needs the session's own key, or a token of it with the permission ports.")


async def _session(visit: Visit, entry: Entry) -> RemoteSession:
    assert visit.tenant
    visit.object = entry.name[1].removeprefix(visit.tenant.cluster.name_prefix)
    if visit.is_anonymous and not entry.is_ready:
        raise NotStartedError("Suspended", "The sandbox is not running. Only a request with a token wakes it.")
    session = await visit.tenant.session(visit.object)
    if session.stored["metadata"]["uid"] != entry.uid:
        raise NotFoundError("NotFound", "No port is published here.")
    return session.without_waking() if visit.is_anonymous else session


async def _set_cookie(gateway: Gateway, visit: Visit, url: str) -> None:
    """The page goes on by itself. After a redirect, the next request would still count as another origin's."""
    assert visit.grant
    token, seconds = gateway.tokens.issue(replace(visit.grant, permissions=["ports"])), visit.grant.expiry - time.time()
    # The last two let it work in a frame of another site's page.
    attributes = f"Max-Age={seconds:.0f}; Path=/; Secure; HttpOnly; SameSite=None; Partitioned"
    fields = {"content-type": "text/html", "cache-control": "no-store", "referrer-policy": "no-referrer"}
    visit.added_headers = {b"set-cookie": f"{headers.COOKIE}={token}; {attributes}".encode()}
    # The next page can read this one's URL, in `navigation.activation`. So the script takes the token out of it.
    page = '<!doctype html><script>history.replaceState(null, "", "?opening")</script>'
    page += f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">'
    await visit.answer(HTTPStatus.OK, page.encode(), fields | {"origin-agent-cluster": "?1"})
