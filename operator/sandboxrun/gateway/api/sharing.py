"""The key's own facts, sandbox tokens, and the publishing of ports."""

import math
import time
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Response

from sandboxrun.api.base import format_time
from sandboxrun.client.errors import NotFoundError
from sandboxrun.client.kube.cluster import SESSIONS
from sandboxrun.common.constants import Object
from sandboxrun.common.hosts import has_sockets
from sandboxrun.gateway.api import models
from sandboxrun.gateway.api.answers import json_answer
from sandboxrun.gateway.api.callers import Id, KeyHolder, ThisGateway, ThisVisit
from sandboxrun.gateway.errors import invalid
from sandboxrun.gateway.ports.access import port_url
from sandboxrun.gateway.ports.headers import TOKEN_PARAMETER
from sandboxrun.gateway.tenants.inventory import PORT_ANNOTATION, published_ports
from sandboxrun.gateway.tenants.keys import Tenant
from sandboxrun.gateway.tokens import Grant

router = APIRouter(prefix="/v1", tags=["Tokens and ports"])
PortNumber = Annotated[int, Path(ge=1, le=65535, description="The port in the sandbox.")]
MAX_PORTS = 32


def _grant(tenant: Tenant, session: Object, permissions: Collection[str], seconds: int) -> Grant:
    metadata = session["metadata"]
    return Grant(
        tenant.cluster.owner, metadata["name"], metadata["uid"], set(permissions), math.ceil(time.time() + seconds)
    )


@router.get("/key", response_model=models.Key)
async def get_key(tenant: KeyHolder) -> Response:
    """Read what the caller's key may do."""
    limits = {name: value for name, value in tenant.cluster.key.to_object().items() if name not in ("id", "hash")}
    return json_answer({"name": tenant.name, "namespace": tenant.cluster.namespace} | limits)


@router.post("/sessions/{id}/tokens", response_model=models.Token, status_code=201)
async def create_token(gateway: ThisGateway, tenant: KeyHolder, id: Id, body: models.TokenRequest) -> Response:
    """Make a token for this one session, which is safe to hand to a browser. It dies with the session or the key."""
    grant = _grant(tenant, await tenant.cluster.get(SESSIONS, id), body.permissions, body.seconds)
    expiry = format_time(datetime.fromtimestamp(grant.expiry, UTC))
    return json_answer({"token": gateway.tokens.issue(grant), "expiryTime": expiry}, 201)


@router.get("/sessions/{id}/ports", response_model=models.Ports)
async def list_ports(visit: ThisVisit, gateway: ThisGateway, tenant: KeyHolder, id: Id) -> Response:
    """List the published ports."""
    metadata = (await tenant.cluster.get(SESSIONS, id))["metadata"]
    items = [
        {"port": port, "public": is_public, "url": port_url(visit, gateway.settings.domain, metadata["uid"], port)}
        for port, is_public in sorted(published_ports(metadata).items())
    ]
    return json_answer({"items": items})


@router.put("/sessions/{id}/ports/{port}", response_model=models.Port)
async def publish_port(
    visit: ThisVisit,
    gateway: ThisGateway,
    tenant: KeyHolder,
    id: Id,
    port: PortNumber,
    body: models.PortRequest | None = None,
) -> Response:
    """Serve a port at a URL of its own, with HTTP and WebSocket. Each call gives a new link."""
    session, body = await tenant.cluster.get(SESSIONS, id), body or models.PortRequest()
    url = port_url(visit, gateway.settings.domain, uid := session["metadata"]["uid"], port)
    if not has_sockets(session["spec"]):
        raise invalid(f"The session {id} has no sockets. Create one in network mode Loopback or Proxy.")
    if len(published_ports(session["metadata"]).keys() | {port}) > MAX_PORTS:
        raise invalid(f"A session may publish {MAX_PORTS} ports.")
    await tenant.cluster.annotate(session, {f"{PORT_ANNOTATION}{port}": "public" if body.public else "private"})
    known = gateway.inventory.by_uid
    await gateway.inventory.catch_up(lambda: uid in known and known[uid].ports.get(port) == body.public)
    token = gateway.tokens.issue(_grant(tenant, session, ["ports"], body.seconds))
    link = f"{url}/" + ("" if body.public else f"?{TOKEN_PARAMETER}={token}")
    return json_answer({"port": port, "public": body.public, "url": url, "link": link})


@router.delete("/sessions/{id}/ports/{port}", status_code=204, response_class=Response)
async def unpublish_port(gateway: ThisGateway, tenant: KeyHolder, id: Id, port: PortNumber) -> None:
    """Stop serving a port. Its open connections are cut."""
    session, known = await tenant.cluster.get(SESSIONS, id), gateway.inventory.by_uid
    if port not in published_ports(session["metadata"]):
        raise NotFoundError("NotFound", f"Port {port} of {id} is not published.")
    await tenant.cluster.annotate(session, {f"{PORT_ANNOTATION}{port}": None})
    uid = session["metadata"]["uid"]
    await gateway.inventory.catch_up(lambda: uid not in known or port not in known[uid].ports)
