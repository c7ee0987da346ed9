"""`/v1/sessions`: their lives, allow-lists and snapshots."""

import json
import tempfile
from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from sandboxrun.api.session import SessionSpec
from sandboxrun.client.calls import snapshots
from sandboxrun.client.calls.client import mark_as_ours
from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.kube.cluster import SESSIONS
from sandboxrun.client.runtime.workers import run_brief
from sandboxrun.common import patterns
from sandboxrun.common.constants import Object
from sandboxrun.gateway.api import callers, models
from sandboxrun.gateway.api.answers import Streamed, described, json_answer
from sandboxrun.gateway.api.callers import Id, KeyHolder, OwnSession
from sandboxrun.gateway.api.runs import page_of
from sandboxrun.gateway.errors import invalid
from sandboxrun.gateway.tenants.keys import Tenant

router = APIRouter(prefix="/v1", tags=["Sessions"])


async def _start(tenant: Tenant, manifest: Object, options: Object, repeatable: str | None = None) -> Response:
    """A session that does not become ready is removed, unless a repeat of the request may come for it."""
    if "storage" in (spec := manifest["spec"]):
        spec.setdefault("onPodLoss", "Suspend")
    if repeatable:
        session = await tenant.calls.start_session(callers.marked_by_its_spec(manifest), options)
    else:
        session = await tenant.calls.start_or_remove(mark_as_ours(manifest), options)
    return json_answer(described(session.stored), 201)


async def _now(session: SessionCalls) -> Response:
    return json_answer(described(await session.remote.cluster.get_again(SESSIONS, session.remote.stored)))


@router.post("/sessions", response_model=models.Session, status_code=201)
async def create_session(
    request: Request,
    visit: callers.ThisVisit,
    gateway: callers.ThisGateway,
    tenant: KeyHolder,
    spec: SessionSpec | None = None,
    name: callers.Name = None,
    label: callers.Labels = None,
    source: Annotated[
        str | None, Query(pattern=patterns.OBJECT_NAME, description="A session whose files and shape it starts with.")
    ] = None,
    idempotency_key: callers.IdempotencyKey = None,
) -> Response:
    """Make a session, and answer once it is ready. It stays until it is deleted, idle or too old."""
    manifest = callers.new_manifest(
        "SandboxSession", await request.json() if spec else {}, name, label, idempotency_key
    )
    visit.object, options = manifest["metadata"]["name"], {"max_snapshot_bytes": gateway.settings.upload_bytes}
    if source and idempotency_key:
        raise invalid("A copy cannot be repeated safely. Give it a name, and leave Idempotency-Key out.")
    copied = {"source": await tenant.calls.find_session(source)} if source else {}
    with tenant.spools.hold() if source else nullcontext():
        return await _start(tenant, manifest, options | copied, idempotency_key)


@router.post("/snapshots/restore", response_model=models.Session, status_code=201, openapi_extra=callers.UPLOAD)
async def restore_session(
    request: Request,
    visit: callers.ThisVisit,
    gateway: callers.ThisGateway,
    tenant: KeyHolder,
    spec: Annotated[str, Query(description="The new session's spec, as JSON.")] = "{}",
    name: callers.Name = None,
    label: callers.Labels = None,
) -> Response:
    """Make a session from the snapshot in the body."""
    try:
        SessionSpec.model_validate_json(spec)
    except ValueError:
        raise invalid("spec is not a session's spec in JSON.") from None
    manifest = callers.new_manifest("SandboxSession", json.loads(spec), name, label, None)
    visit.object = manifest["metadata"]["name"]
    visit.allow_upload(most := gateway.settings.upload_bytes)
    # Its image and its checksum are at its end, and nothing is made for one that is damaged.
    with tenant.spools.hold(), tempfile.NamedTemporaryFile(prefix="snapshot-") as spool:
        async for piece in request.stream():
            await run_brief(spool.write, piece)
        await run_brief(spool.flush)
        return await _start(tenant, manifest, {"source": spool.name, "max_snapshot_bytes": most})


@router.get("/sessions", response_model=models.Sessions)
async def list_sessions(
    tenant: KeyHolder, selector: callers.Selector = "", limit: callers.Limit = 20, cursor: callers.Cursor = ""
) -> Response:
    """List the key's sessions."""
    return await page_of(tenant, SESSIONS, selector, limit, cursor)


@router.get("/sessions/{id}", response_model=models.Session)
async def get_session(tenant: KeyHolder, id: Id) -> Response:
    """Read a session, with its allow-list and the hosts that were refused."""
    return json_answer(described(await tenant.cluster.get(SESSIONS, id)))


@router.delete("/sessions/{id}", status_code=204, response_class=Response)
async def delete_session(tenant: KeyHolder, id: Id) -> None:
    """End a session, with its processes and files."""
    await tenant.cluster.delete(SESSIONS, id)


@router.post("/sessions/{id}/suspend", response_model=models.Session)
async def suspend_session(session: OwnSession) -> Response:
    """Remove the Pod and keep the files. The session must have `storage`."""
    await session.suspend()
    return await _now(session)


@router.post("/sessions/{id}/resume", response_model=models.Session)
async def resume_session(session: OwnSession) -> Response:
    """Give a suspended session a Pod again, and answer once it is ready."""
    await session.resume()
    return await _now(session)


@router.put("/sessions/{id}/allow", response_model=models.Session)
async def set_allowed_hosts(session: OwnSession, body: models.AllowList) -> Response:
    """Replace the allow-list of a session in network mode Proxy."""
    await session.set_allowed_hosts(body.hosts)
    return await _now(session)


@router.patch("/sessions/{id}/allow", response_model=models.Session)
async def edit_allowed_hosts(session: OwnSession, body: models.AllowListEdit) -> Response:
    """Take hosts off the allow-list and add others, without undoing another client's edit."""
    if body.remove:
        await session.remove_allowed_hosts(body.remove)
    if body.add:
        await session.add_allowed_hosts(body.add)
    return await _now(session)


@router.get("/sessions/{id}/snapshot", response_class=Response, responses={200: callers.BINARY})
async def export_session(session: OwnSession) -> Response:
    """Download a snapshot, as `sandboxrun session export` writes it."""
    return Streamed(callers.BYTES, lambda write: snapshots.export_to(session.remote, write))
