"""The routes' common parameters, and the checks of a sandbox token. The gate has authenticated the caller."""

import hashlib
import json
from typing import Annotated, Any

from fastapi import Depends, Header, Path, Query
from starlette.requests import HTTPConnection

from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.kube.cluster import REQUEST_ANNOTATION, checked_name
from sandboxrun.client.manifests import new_name
from sandboxrun.common import patterns
from sandboxrun.common.constants import API_VERSION, Object
from sandboxrun.gateway.api.models import Chunk
from sandboxrun.gateway.errors import forbidden, invalid
from sandboxrun.gateway.state import Gateway
from sandboxrun.gateway.tenants.cluster import LARGEST_PAGE
from sandboxrun.gateway.tenants.keys import Tenant
from sandboxrun.gateway.visits import EVENT_STREAM, Visit

BYTES = "application/octet-stream"
BINARY: Object = {"content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}}
UPLOAD: Object = {"requestBody": BINARY}
EVENTS: dict[int | str, Object] = {
    200: {
        "description": f"With `Accept: {EVENT_STREAM}`: the events `stdout` and `stderr`, each a {Chunk.__name__}, and"
        " then `end` with this answer, or `error`.",
        "content": {EVENT_STREAM: {}},
    }
}
Id = Annotated[str, Path(max_length=239, pattern=patterns.OBJECT_NAME, description="The run's or session's name.")]
Name = Annotated[
    str | None, Query(max_length=239, pattern=patterns.OBJECT_NAME, description="Its name. Default: a random one.")
]
Labels = Annotated[list[str] | None, Query(max_length=32, description="A label, as `NAME=VALUE`.")]
Selector = Annotated[str, Query(max_length=1024, description="A label selector, such as `team=a`.")]
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE, description="Most items on the page.")]
Cursor = Annotated[str, Query(max_length=4096, description="The `next` of the page before.")]
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="Makes a repeated request find the first one's object."),
]


async def _visit(connection: HTTPConnection) -> Visit:
    visit: Visit = connection.state.visit
    return visit


async def _gateway(connection: HTTPConnection) -> Gateway:
    gateway: Gateway = connection.state.gateway
    return gateway


async def _key_holder(connection: HTTPConnection) -> Tenant:
    visit: Visit = connection.state.visit
    if visit.grant or not visit.tenant:
        raise forbidden("This needs an API key. A sandbox token cannot do it.")
    return visit.tenant


def _session_for(permission: str) -> Any:
    """The session of the path, for its key or for a token of it that has the permission."""

    async def find(connection: HTTPConnection, id: Id) -> SessionCalls:
        visit: Visit = connection.state.visit
        assert visit.tenant
        if (grant := visit.grant) and (grant.session != id or permission not in grant.permissions):
            needs = f"a token of this session with the permission {permission}" if permission else "an API key"
            raise forbidden(f"This needs {needs}.")
        if "idempotency-key" in visit.headers and permission == "exec":
            raise invalid("This call cannot be repeated safely. POST /v1/runs with a sessionName can.")
        session = await visit.tenant.session(id)
        if grant and grant.uid != session.stored["metadata"]["uid"]:
            raise forbidden("The token is for an earlier session of this name.")
        return SessionCalls(session)

    return Depends(find)


ThisVisit = Annotated[Visit, Depends(_visit)]
ThisGateway = Annotated[Gateway, Depends(_gateway)]
KeyHolder = Annotated[Tenant, Depends(_key_holder)]
OwnSession = Annotated[SessionCalls, _session_for("")]
ToExec = Annotated[SessionCalls, _session_for("exec")]
ToRead = Annotated[SessionCalls, _session_for("read")]
ToWrite = Annotated[SessionCalls, _session_for("write")]


def new_manifest(kind: str, spec: object, name: str | None, labels: list[str] | None, repeatable: str | None) -> Object:
    """With an idempotency key the name follows from it, so that a repeat collides with the first."""
    noun = kind.removeprefix("Sandbox").lower()
    if repeatable and not name:
        name = f"{noun}-{hashlib.sha256(repeatable.encode()).hexdigest()[:24]}"
    if wrong := [each for each in labels or [] if "=" not in each]:
        raise invalid(f"The label {wrong[0][:100]!r} is not NAME=VALUE.")
    pairs = dict(each.split("=", 1) for each in labels or [])
    metadata = {"name": checked_name(name or new_name(noun)), "labels": pairs}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": _without_nulls(spec)}


def marked_by_its_spec(manifest: Object) -> Object:
    """The SDK takes an object that has the same mark for the manifest's own, also if it is stored in another form."""
    mark = hashlib.sha256(json.dumps(manifest["spec"], sort_keys=True).encode()).hexdigest()
    return manifest | {"metadata": manifest["metadata"] | {"annotations": {REQUEST_ANNOTATION: mark}}}


def _without_nulls(value: object) -> object:
    """A null stands for a field that is left out."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
