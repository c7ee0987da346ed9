"""The routes that take an API key. Those with `/v2` are the newer forms."""

import hashlib
import time
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NoReturn
from urllib.parse import parse_qsl, unquote, urlsplit

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from sandboxrun.api.key import E2BSettings
from sandboxrun.client.attach.messages import checked
from sandboxrun.client.calls import entries
from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.errors import InvalidRequestError, NotFoundError, SandboxError
from sandboxrun.common.constants import Object
from sandboxrun.gateway.api import callers
from sandboxrun.gateway.api.answers import json_answer
from sandboxrun.gateway.api.app import refuse_fields
from sandboxrun.gateway.e2b import records, requests
from sandboxrun.gateway.e2b.errors import in_http, not_offered
from sandboxrun.gateway.e2b.lives import Lives
from sandboxrun.gateway.e2b.records import Record
from sandboxrun.gateway.errors import invalid
from sandboxrun.gateway.ports.access import port_url

# The SDKs switch features on by this version of E2B's daemon.
DAEMON_VERSION = "0.6.4"
SAMPLE_SLACK_SECONDS = 5
REFUSED = {
    "templates": ("template builds", "An admin maps a template's name to an image, in the key's e2b.templates."),
    "volumes": ("volumes", ""),
    "secrets": ("E2B's secrets", ""),
}
app = FastAPI(openapi_url=None, redirect_slashes=False)
app.add_exception_handler(RequestValidationError, refuse_fields)


def _refuse_route(request: Request, error: Any) -> NoReturn:
    if error.status_code not in (404, 405):
        raise invalid("The body is not JSON in UTF-8.")
    known = [words for name, words in REFUSED.items() if name in request.scope["path"]]
    raise not_offered(*known[0]) if known else not_offered(f"the route {request.scope['path'][:200]}")


def _leave_to_the_gate(_: Request, error: Exception) -> NoReturn:
    """Without this, FastAPI answers each error with a 500 of its own."""
    raise error


app.add_exception_handler(HTTPException, _refuse_route)
app.add_exception_handler(Exception, _leave_to_the_gate)


async def _lives(gateway: callers.ThisGateway, tenant: callers.KeyHolder) -> Lives:
    return Lives(gateway, tenant)


Own = Annotated[Lives, Depends(_lives)]


async def _sandbox(lives: Own, id: str) -> Record:
    return await lives.find(id)


Sandbox = Annotated[Record, Depends(_sandbox)]
Limit = Annotated[int, Query(ge=1, le=1000)]
NextToken = Annotated[str, Query(alias="nextToken")]


def _key(lives: Lives) -> E2BSettings:
    return lives.tenant.cluster.key.e2b or E2BSettings()


def _running(record: Record) -> Record:
    if record.is_paused:
        raise InvalidRequestError("Conflict", f"The sandbox {record.id} is paused.")
    return record


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _listed(record: Record) -> Object:
    settings = record.settings
    return {
        "sandboxID": record.id,
        "templateID": settings.template,
        "alias": settings.template,
        "clientID": "sandboxrun",
        "envdVersion": DAEMON_VERSION,
        "startedAt": _time(record.number("start")),
        "endAt": _time(record.number("end") or record.number("start")),
        "cpuCount": int(record.number("cpus")),
        "memoryMB": int(record.number("memory")),
        "diskSizeMB": int(record.number("disk")),
        "state": "paused" if record.is_paused else "running",
        "metadata": settings.metadata,
        "pausedRetentionSeconds": None,
        "expiresAt": None,
        "lifecycle": {"onTimeout": "pause" if settings.auto_pause else "kill", "autoResume": settings.auto_resume},
    }


def _with_access(request: Request, record: Record) -> Object:
    gateway = request.state.gateway
    try:
        domain = urlsplit(port_url(request.state.visit, gateway.settings.domain, record.id, 1)).netloc.partition(".")[2]
    except SandboxError:
        domain = gateway.settings.domain
    tokens = {f"{purpose}AccessToken": gateway.tokens.derive(purpose, record.id) for purpose in ("envd", "traffic")}
    return _listed(record) | tokens | {"domain": domain}


def _page(items: list[tuple[str, Object]], limit: int, token: str, *, descending: bool = True) -> Response:
    """Each item comes with its place in the order, which serves as the token of the page after it."""
    later = [each for each in items if not token or (each[0] < token if descending else each[0] > token)]
    later.sort(key=lambda each: each[0], reverse=descending)
    answer = json_answer([item for _, item in later[:limit]])
    if len(later) > limit:
        answer.headers["x-next-token"] = later[limit - 1][0]
    return answer


def _place(record: Record) -> str:
    return f"{record.number('start'):016.3f}-{record.id}"


def _snapshots(lives: Lives, name: str | None) -> list[Record]:
    """The latest comes first. A name also matches without its tag."""
    found = (each for each in records.owned_by(lives.inventory, lives.tenant.cluster.owner) if each.is_snapshot)
    named = [
        each for each in found if name in (None, each.id, each.settings.name, each.settings.name.partition(":")[0])
    ]
    return sorted(named, key=_place, reverse=True)


def _snapshot(record: Record) -> Object:
    return {"snapshotID": record.id, "names": [record.settings.name] if record.settings.name else []}


@app.post("/sandboxes")
@app.post("/v2/sandboxes")
async def create(
    request: Request, lives: Own, asked: requests.NewSandbox, idempotency_key: callers.IdempotencyKey = None
) -> Response:
    key, source, mark = _key(lives), None, None
    if idempotency_key:
        mark = hashlib.sha256(idempotency_key.encode() + b"\0" + await request.body()).hexdigest()
        for record in records.owned_by(lives.inventory, lives.tenant.cluster.owner):
            if record.entry.marks.get("request") == mark:
                return json_answer(_with_access(request, record), 201)
    try:
        template = requests.template_of(key, asked.template)
        spec, storage = requests.spec_of(template), str(template.storage or requests.DEFAULT_STORAGE)
    except NotFoundError:
        await lives.inventory.catch_up(lambda: _snapshots(lives, asked.template))
        if not (asked.template and (source := next(iter(_snapshots(lives, asked.template)), None))):
            raise
        spec, storage = await lives.spec(source), source.settings.storage
        asked.env_vars = source.settings.env | (asked.env_vars or {})
    spec, settings = requests.plan(key, asked, spec, storage)
    record = await lives.create(spec, settings, asked.timeout, source, mark)
    request.state.visit.object = record.id
    return json_answer(_with_access(request, record), 201)


@app.get("/sandboxes")
@app.get("/v2/sandboxes")
async def list_sandboxes(
    request: Request,
    lives: Own,
    state: Annotated[list[str], Query(default_factory=list)],
    metadata: str = "",
    template: str = "",
    started_after: Annotated[datetime | None, Query(alias="startedAfter")] = None,
    order: Literal["asc", "desc"] = "desc",
    limit: Limit = 100,
    token: NextToken = "",
) -> Response:
    states = ",".join(state).split(",") if state else ["running", "paused"][: 1 + request.url.path.startswith("/v2")]
    wanted = {unquote(name): unquote(value) for name, value in parse_qsl(metadata, keep_blank_values=True)}
    earliest = started_after.replace(tzinfo=started_after.tzinfo or UTC).timestamp() - 0.001 if started_after else 0
    items = [
        (_place(each), described)
        for each in records.owned_by(lives.inventory, lives.tenant.cluster.owner)
        if not each.is_snapshot
        and (described := _listed(each))["state"] in states
        and wanted.items() <= each.settings.metadata.items()
        and template in ("", each.settings.template)
        and each.number("start") >= earliest
    ]
    return _page(items, limit, token, descending=order == "desc")


@app.get("/sandboxes/{id}")
async def describe(request: Request, record: Sandbox) -> Response:
    return json_answer(_with_access(request, record))


@app.delete("/sandboxes/{id}")
async def kill(lives: Own, record: Sandbox) -> Response:
    await lives.kill(record)
    return Response(status_code=204)


@app.post("/sandboxes/{id}/timeout")
async def set_timeout(lives: Own, record: Sandbox, asked: requests.Timeout) -> Response:
    await lives.set_timeout(_running(record), asked.timeout)
    return Response(status_code=204)


@app.post("/sandboxes/{id}/connect")
@app.post("/v2/sandboxes/{id}/connect")
@app.post("/sandboxes/{id}/resume")
async def connect(request: Request, lives: Own, record: Sandbox, asked: requests.Timeout | None = None) -> Response:
    """It never shortens a timeout."""
    seconds = (asked or requests.Timeout()).timeout
    if record.is_paused:
        return json_answer(_with_access(request, await lives.resume(record, seconds)), 201)
    if time.time() + seconds > record.number("end"):
        record = await lives.set_timeout(record, seconds, may_shorten=True)
    return json_answer(_with_access(request, record))


@app.post("/sandboxes/{id}/pause")
async def pause(lives: Own, record: Sandbox, asked: requests.Pause | None = None) -> Response:
    await lives.pause(_running(record))
    return Response(status_code=204)


@app.put("/sandboxes/{id}/network")
async def set_network(lives: Own, record: Sandbox, asked: requests.Egress) -> Response:
    hosts = requests.allow_list(_key(lives), asked)
    session = await lives.session(record)
    if session.stored["spec"]["network"]["mode"] == "Proxy":
        await SessionCalls(session).set_allowed_hosts(hosts)
    elif hosts:
        raise invalid("This sandbox was made before its key had hosts, so it has no network.")
    return Response(status_code=204)


@app.get("/sandboxes/{id}/metrics")
async def read_metrics(lives: Own, record: Sandbox, start: int = 0, end: int | None = None) -> Response:
    """No history is kept, so there is one sample: of now."""
    samples, now = [], time.time()
    if not record.is_paused and start - SAMPLE_SLACK_SECONDS <= now <= (end or now) + SAMPLE_SLACK_SECONDS:
        used = await entries.answer(await lives.session(record), {"action": "usage"}, path=records.HOME)
        names = {"cpuCount": "cpus", "memUsed": "usedMemoryBytes", "memTotal": "memoryBytes"}
        names |= {"diskUsed": "usedDiskBytes", "diskTotal": "diskBytes"}
        sample: Object = {theirs: checked(used, ours, 0) for theirs, ours in names.items()}
        sample["cpuUsedPct"] = min(checked(used, "cpuPercent", 0), 10**6) / max(sample["cpuCount"], 1)
        samples.append(sample | {"memCache": 0, "timestamp": _time(now), "timestampUnix": int(now)})
    return json_answer(samples)


@app.post("/sandboxes/{id}/fork")
async def fork(request: Request, lives: Own, record: Sandbox, asked: requests.Fork | None = None) -> Response:
    asked, spec, forks = asked or requests.Fork(), await lives.spec(_running(record)), list[Object]()
    settings = record.settings.model_copy(update={"has_storage": record.settings.auto_pause, "generation": 0})
    if hosts := spec["network"].get("allow"):
        spec["network"]["allow"] = [each for each in hosts if requests.may_reach(_key(lives), each)]
    for _ in range(asked.count):
        try:
            forks.append({"sandbox": _with_access(request, await lives.create(spec, settings, asked.timeout, record))})
        except SandboxError as error:
            forks.append({"error": in_http(error)[1]})
    return json_answer(forks, 201)


@app.post("/sandboxes/{id}/snapshots")
async def take_snapshot(lives: Own, record: Sandbox, asked: requests.NewSnapshot | None = None) -> Response:
    return json_answer(_snapshot(await lives.snapshot(_running(record), (asked and asked.name) or "")), 201)


@app.get("/snapshots")
async def list_snapshots(
    lives: Own,
    source: Annotated[str, Query(alias="sandboxID")] = "",
    name: str | None = None,
    limit: Limit = 100,
    token: NextToken = "",
) -> Response:
    found = (each for each in _snapshots(lives, name) if source in ("", each.settings.source))
    return _page([(_place(each), _snapshot(each)) for each in found], limit, token)


@app.delete("/templates/{id:path}")
async def delete_snapshot(lives: Own, id: str) -> Response:
    if not (found := _snapshots(lives, id) if id else []):
        raise NotFoundError("NotFound", f"There is no snapshot {id[:200]}.")
    for record in found:
        await lives.kill(record)
    return Response(status_code=204)
