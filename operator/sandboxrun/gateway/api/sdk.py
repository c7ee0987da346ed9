"""The paths of Kubernetes that the Python SDK uses, so that all of it works with a key as it does with a kubeconfig."""

import json
from contextlib import aclosing, closing, suppress

from fastapi import APIRouter, Request, Response, WebSocket

from sandboxrun.client.errors import NotStartedError
from sandboxrun.client.kube.cluster import BRIEF_PATIENCE_SECONDS, RUNS, SESSIONS
from sandboxrun.client.kube.websocket import EXEC_PROTOCOL, open_attachment
from sandboxrun.client.runtime.tasks import first_of
from sandboxrun.common.constants import API_VERSION
from sandboxrun.gateway.api.answers import Streamed, Write, json_answer
from sandboxrun.gateway.api.callers import KeyHolder, ThisVisit
from sandboxrun.gateway.errors import invalid
from sandboxrun.gateway.tenants.cluster import needs_kubeconfig
from sandboxrun.gateway.tenants.policy import values_at

router = APIRouter(include_in_schema=False)
ROOT = f"/apis/{API_VERSION}/namespaces/{{namespace}}"
METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
STDIN = b"\x00"


@router.api_route(f"{ROOT}/{{plural}}", methods=METHODS)
@router.api_route(f"{ROOT}/{{plural}}/{{id}}", methods=METHODS)
async def pass_on(request: Request, visit: ThisVisit, tenant: KeyHolder, namespace: str, plural: str) -> Response:
    cluster, query = tenant.cluster, request.query_params
    if namespace != cluster.namespace or plural not in (RUNS, SESSIONS):
        raise needs_kubeconfig()
    if request.method == "GET" and "watch" in query:
        name = query.get("fieldSelector", "").removeprefix("metadata.name=")

        async def watch(write: Write) -> None:
            async with aclosing(cluster.watch(plural, name, query.get("resourceVersion", "0"))) as events:
                # The client waits only a moment for an answer to begin.
                await write(b"")
                async for event in events:
                    await write(json.dumps(event).encode() + b"\n")

        return Streamed("application/json", watch)
    try:
        body = json.loads(await request.body() or "null")
    except (ValueError, RecursionError):
        raise invalid("The body is not JSON.") from None
    visit.object = str(next(values_at(body, ["metadata", "name"]), ""))[:253]
    path = f"{cluster.path(plural, request.path_params.get('id'))}?{query}"
    accept, once = request.headers.get("accept", ""), request.method == "POST"
    return json_answer(
        await cluster.request(request.method, path, body, accept=accept, patience=BRIEF_PATIENCE_SECONDS, once=once)
    )


@router.websocket(f"{ROOT}/{SESSIONS}/{{id}}/attach")
async def attach(socket: WebSocket, tenant: KeyHolder, namespace: str, id: str) -> None:
    """The client chooses neither the Pod nor the command."""
    if namespace != tenant.cluster.namespace:
        raise needs_kubeconfig()
    if (status := (await tenant.cluster.get(SESSIONS, id)).get("status", {})).get("phase") != "Ready":
        raise NotStartedError("NotReady", f"The session {id} is not ready.")
    try:
        runner = await open_attachment(tenant.cluster, id, status["sandbox"]["podName"])
    except OSError:
        raise NotStartedError("ConnectionLost", f"The Pod of {id} cannot be reached.") from None

    async def pass_in() -> None:
        while (message := await socket.receive())["type"] == "websocket.receive":
            if (data := message.get("bytes") or b"").startswith(STDIN):
                runner.send(data)
                await runner.drain()

    async def pass_out() -> None:
        with suppress(OSError):
            while True:
                await socket.send_bytes(await runner.receive())
        await socket.close()

    with closing(runner), suppress(OSError):
        await socket.accept(EXEC_PROTOCOL if EXEC_PROTOCOL in socket.scope["subprotocols"] else None)
        await first_of(pass_in(), pass_out())


@router.api_route("/api/{rest:path}", methods=METHODS)
@router.api_route("/apis/{rest:path}", methods=METHODS)
async def refuse() -> None:
    raise needs_kubeconfig()
