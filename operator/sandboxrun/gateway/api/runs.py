"""`/v1/runs`."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from sandboxrun.api.run import RunSpec
from sandboxrun.client.calls import runs
from sandboxrun.client.errors import NotFoundError, SandboxError
from sandboxrun.client.kube.cluster import RUNS
from sandboxrun.client.manifests import streamed_plan
from sandboxrun.common.constants import Object
from sandboxrun.gateway.api import callers, models
from sandboxrun.gateway.api.answers import described, event_stream, json_answer, present, wants_events
from sandboxrun.gateway.api.callers import Id, KeyHolder
from sandboxrun.gateway.errors import invalid
from sandboxrun.gateway.tenants.keys import Tenant

router = APIRouter(prefix="/v1/runs", tags=["Runs"])
LONGEST_WAIT_SECONDS = 3600


async def page_of(tenant: Tenant, plural: str, selector: str, limit: int, cursor: str) -> Response:
    query = urlencode({"labelSelector": selector, "limit": limit, "continue": cursor})
    page = await tenant.cluster.request("GET", f"{tenant.cluster.path(plural)}?{query}")
    fields = {"items": list(map(described, page["items"])), "next": page["metadata"].get("continue") or None}
    return json_answer(present(fields))


@router.post("", response_model=models.Run, responses=callers.EVENTS | {202: {"model": models.Run}})
async def create_run(
    request: Request,
    visit: callers.ThisVisit,
    tenant: KeyHolder,
    spec: RunSpec,
    name: callers.Name = None,
    label: callers.Labels = None,
    background: Annotated[bool, Query(description="Answer at once, with status 202.")] = False,
    idempotency_key: callers.IdempotencyKey = None,
) -> Response:
    """Run code, and answer with its ending. If the client goes away, the run is cancelled.

    A waiting run that has a `name` or an `Idempotency-Key` goes on instead, and the same request then finds it.
    """
    # The model would drop a misspelt field, which the API server refuses.
    manifest = callers.new_manifest("SandboxRun", await request.json(), name, label, idempotency_key)
    cluster, visit.object, is_repeatable = tenant.cluster, manifest["metadata"]["name"], bool(name or idempotency_key)
    manifest = callers.marked_by_its_spec(manifest) if is_repeatable else manifest
    if background and wants_events(visit):
        raise invalid("A run in the background cannot be streamed.")
    if background:
        return json_answer(described(await cluster.create(cluster.path(RUNS), manifest)), 202)

    async def wait() -> Object:
        if is_repeatable:
            return described(await runs.wait_for(cluster, await cluster.create(cluster.path(RUNS), manifest), _ignore))
        return described(await runs.run_to_end(cluster, manifest, _ignore))

    async def stream(listeners: Object) -> Object:
        """Where there is no output to follow, the last event has what the status holds of it."""
        if spec.cases or (is_repeatable and await _exists(tenant, visit.object)):
            return await wait()
        options = listeners | present(
            {"session_name": spec.session_name, "start_timeout_seconds": spec.start_timeout_seconds}
        )
        try:
            stored = (await tenant.calls.run_streamed(streamed_plan(manifest), options)).resource
        except SandboxError as error:
            if not (stored := error.resource):
                raise
        assert stored
        sent = {f"{name}{form}" for name in ("stdout", "stderr") for form in ("", "Base64", "Truncated")}
        return {name: value for name, value in described(dict(stored)).items() if name not in sent}

    return event_stream(stream) if wants_events(visit) else json_answer(await wait())


async def _exists(tenant: Tenant, name: str) -> bool:
    try:
        return bool(await tenant.cluster.get(RUNS, name))
    except NotFoundError:
        return False


def _ignore(_: str) -> None:
    pass


@router.get("", response_model=models.Runs)
async def list_runs(
    tenant: KeyHolder, selector: callers.Selector = "", limit: callers.Limit = 20, cursor: callers.Cursor = ""
) -> Response:
    """List the key's runs."""
    return await page_of(tenant, RUNS, selector, limit, cursor)


@router.get("/{id}", response_model=models.Run)
async def get_run(
    tenant: KeyHolder,
    id: Id,
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT_SECONDS, description="Seconds to wait for its ending.")] = 0,
) -> Response:
    """Read a run. Giving up a wait does not cancel it."""
    stored = await tenant.cluster.get(RUNS, id)
    return json_answer(described(await tenant.cluster.wait(RUNS, stored, runs.has_ended, wait) if wait else stored))


@router.post("/{id}/cancel", status_code=204, response_class=Response)
async def cancel_run(tenant: KeyHolder, id: Id) -> None:
    """End a run, and keep its result."""
    await tenant.calls.cancel_run(id)


@router.delete("/{id}", status_code=204, response_class=Response)
async def delete_run(tenant: KeyHolder, id: Id) -> None:
    """Delete a run with its result. If it is still going, that ends it."""
    await tenant.calls.delete_run(id)
