"""Code, commands, background processes and the terminal of a session."""

import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response, WebSocket

from sandboxrun.api.base import format_time
from sandboxrun.client.calls.processes import ProcessCalls
from sandboxrun.client.terminal import Terminal
from sandboxrun.common.constants import Object
from sandboxrun.gateway.api import callers, models
from sandboxrun.gateway.api.answers import as_text, json_answer, present, result_answer, result_json
from sandboxrun.gateway.api.callers import ThisVisit, ToExec
from sandboxrun.gateway.errors import invalid

router = APIRouter(prefix="/v1/sessions/{id}", tags=["Work in a session"])
ProcessId = Annotated[str, Path(max_length=64, description="The process's `id`.")]
Size = Annotated[int, Query(ge=1, le=65535)]
PROTOCOL = "sandboxrun"
SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]


@router.post("/run", response_model=models.Result, responses=callers.EVENTS)
async def run_code(visit: ThisVisit, session: ToExec, body: models.Code) -> Response:
    """Run code in its turn, or one isolated case. If the client goes away, it is ended."""
    options = body.options()
    # The SDK judges only output that it has kept.
    is_judged = body.isolated and options.keys() & {"expected_stdout", "checker"}
    return await result_answer(visit, partial(session.run, options.pop("code", None), **options), listens=not is_judged)


@router.post("/exec", response_model=models.Result, responses=callers.EVENTS)
async def run_command(visit: ThisVisit, session: ToExec, body: models.Command) -> Response:
    """Run a command beside all else, with no default timeout. If the client goes away, it is ended."""
    return await result_answer(visit, partial(session.exec, **body.options()))


def _process(process: ProcessCalls) -> Object:
    state = process.state
    ending = {"reason": state.ending.reason, "exitCode": state.ending.exit_code} if state.ending else {}
    own = {"id": state.id, "pid": state.pid, "command": state.command, "startTime": format_time(state.start_time)}
    return present(own | {"running": not ending} | ending)


@router.post("/processes", response_model=models.Process, status_code=201)
async def spawn_process(session: ToExec, body: models.Command) -> Response:
    """Start a command in the background. Without `stdin`, its input stays open."""
    options = body.options()
    return json_answer(_process(await session.spawn(options.pop("command"), options)), 201)  # type: ignore[arg-type]


@router.get("/processes", response_model=models.Processes)
async def list_processes(session: ToExec) -> Response:
    """List the background processes."""
    return json_answer({"items": list(map(_process, await session.processes()))})


@router.get("/processes/{process}", response_model=models.Process)
async def get_process(session: ToExec, process: ProcessId) -> Response:
    """Read a background process's state."""
    return json_answer(_process(await session.get_process(process)))


@router.get("/processes/{process}/output", response_model=models.Output)
async def read_output(session: ToExec, process: ProcessId) -> Response:
    """Read the output that is kept so far."""
    kept = await (await session.get_process(process)).output()
    cut = {"stdoutTruncated": kept.truncated, "stderrTruncated": kept.truncated}
    return json_answer(as_text("stdout", kept.stdout_bytes) | as_text("stderr", kept.stderr_bytes) | cut)


@router.get("/processes/{process}/result", response_model=models.Result, responses=callers.EVENTS)
async def wait_for_process(visit: ThisVisit, session: ToExec, process: ProcessId) -> Response:
    """Wait for its ending, with the output that is kept and the rest. Going away does not end the process."""
    return await result_answer(visit, (await session.get_process(process)).wait)


@router.post("/processes/{process}/input", status_code=204, response_class=Response, openapi_extra=callers.UPLOAD)
async def send_input(
    request: Request,
    visit: ThisVisit,
    gateway: callers.ThisGateway,
    session: ToExec,
    process: ProcessId,
    close: Annotated[bool, Query(description="End its input after this.")] = False,
) -> None:
    """Write the body to its standard input."""
    visit.allow_upload(gateway.settings.upload_bytes)
    await (await session.get_process(process)).send(request.stream(), close=close)


@router.post("/processes/{process}/kill", response_model=models.Process)
async def kill_process(
    session: ToExec,
    process: ProcessId,
    signal: Annotated[str, Query(pattern="^[A-Za-z0-9]{1,10}$", description="Such as `TERM`.")] = "KILL",
) -> Response:
    """Signal it and all that it has started."""
    await (found := await session.get_process(process)).kill(signal)
    return json_answer(_process(found))


async def _typed(socket: WebSocket, visit: ThisVisit, terminal: Terminal) -> AsyncIterator[bytes]:
    while (message := await socket.receive())["type"] == "websocket.receive":
        if message.get("text") is None:
            yield message["bytes"]
            continue
        try:
            size = json.loads(message["text"])
            terminal.resize(size["rows"], size["columns"])
        except (ValueError, LookupError, TypeError, RecursionError):
            raise invalid('A text message must be a size, such as {"rows": 24, "columns": 80}.') from None
    visit.cut_off()


@router.websocket("/terminal")
async def open_terminal(
    socket: WebSocket,
    visit: ThisVisit,
    session: ToExec,
    command: Annotated[list[str] | None, Query()] = None,
    rows: Size = 24,
    columns: Size = 80,
    user: str | None = None,
) -> None:
    accept = partial(socket.accept, PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
    terminal = Terminal(rows, columns, on_open=accept)
    options: Object = {"terminal": terminal, "stdin": _typed(socket, visit, terminal), "user": user}
    result = await session.exec(command or SHELL, on_stdout=socket.send_bytes, **options)
    await socket.send_text(json.dumps(result_json(result)))
    await socket.close()
