"""The service `process.Process`. Each command or terminal is a background process of the session."""

import base64
import json
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, Field

from sandboxrun.client.calls.processes import ProcessCalls
from sandboxrun.client.errors import NotFoundError, NotStartedError, TransferError
from sandboxrun.client.options import SpawnOptions
from sandboxrun.client.results import RunResult
from sandboxrun.common.constants import KIB, Object
from sandboxrun.gateway import limits
from sandboxrun.gateway.e2b.calls import Call, Message, Send, deadline_exceeded
from sandboxrun.gateway.errors import invalid

EVENT_BYTES, NOTE_BYTES = 64 * KIB, 8 * KIB
KEEP_ALIVE: Object = {"event": {"keepalive": {}}}
SIGNALS: dict[str | int, str] = {"SIGNAL_SIGTERM": "TERM", 15: "TERM", "SIGNAL_SIGKILL": "KILL", 9: "KILL"}
# Protobuf's JSON allows either alphabet, and no padding.
Data = Annotated[bytes, BeforeValidator(lambda text: base64.urlsafe_b64decode(f"{text or ''}=="))]
Cells = Annotated[int, Field(ge=0, lt=2**16)]


class Size(Message):
    rows: Cells = 24
    cols: Cells = 80


class Terminal(Message):
    size: Size = Size()


class Config(Message):
    cmd: str
    args: list[str] = Field(default_factory=list)
    envs: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None


class Start(Message):
    process: Config
    pty: Terminal | None = None
    tag: Annotated[str, Field(max_length=256)] | None = None
    stdin: bool = True


class Selector(Message):
    pid: int = 0
    tag: str | None = None


class Input(Message):
    stdin: Data = b""
    pty: Data = b""


class OnProcess(Message):
    process: Selector = Selector()
    pty: Terminal | None = None
    input: Input = Input()
    signal: str | int = ""


class InputEvent(Message):
    start: OnProcess | None = None
    data: OnProcess | None = None


class Note(Message):
    """What the runner keeps beside a process."""

    envs: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None
    tag: str | None = None
    is_terminal: bool = False


def _note_of(process: ProcessCalls) -> Note:
    with suppress(ValueError):
        return Note.model_validate_json(process.state.note)
    return Note()


async def _running(call: Call) -> list[ProcessCalls]:
    return [each for each in await call.session.processes() if not each.state.ending]


async def _find(call: Call, selector: Selector) -> ProcessCalls:
    if selector.tag is None:
        return await call.session.get_process(f"pid:{selector.pid}")
    for process in await _running(call):
        if _note_of(process).tag == selector.tag:
            return process
    raise NotFoundError("NotFound", "No process has that tag.")


def _ending(result: RunResult) -> Object:
    has_exited, code = result.signal is None, result.exit_code
    status = f"exit status {code}" if result.reason in ("Completed", "NonZeroExit") else result.message
    end = {"exitCode": code if has_exited else -1, "exited": has_exited, "status": status}
    return {"event": {"end": end | ({} if result.ok else {"error": " ".join([status, *result.hints])})}}


async def _follow(process: ProcessCalls, send: Send, *, from_start: bool) -> None:
    def listener(name: str) -> Callable[[bytes], Awaitable[None]]:
        async def pass_on(data: bytes) -> None:
            for start in range(0, len(data), EVENT_BYTES):
                await send({"event": {"data": {name: base64.b64encode(data[start : start + EVENT_BYTES]).decode()}}})

        return pass_on

    async def announce() -> None:
        await send({"event": {"start": {"pid": process.state.pid}}})

    if from_start:
        await announce()
    first = "pty" if _note_of(process).is_terminal else "stdout"
    listeners = {"on_stdout": listener(first), "on_stderr": listener("stderr")}
    result = await process.follow(listeners, None if from_start else announce)
    if result.reason == "TimedOut":
        raise deadline_exceeded()
    if result.stdout_truncated:
        raise TransferError("TransferFailed", "The beginning of the output was lost.")
    await send(_ending(result))


async def start(call: Call) -> None:
    async def work(send: Send) -> None:
        asked = await call.only_message(Start)
        config, folder = asked.process, call.resolve(asked.process.cwd or ".")
        # Through PWD, a shell keeps the name of a folder that is a link.
        options: SpawnOptions = {"working_dir": folder, "env": {"PWD": folder} | call.record.settings.env | config.envs}
        if user := call.account:
            options["user"] = user
        if call.timeout_seconds:
            options["timeout_seconds"] = math.ceil(call.timeout_seconds)
        if not (asked.stdin or asked.pty):
            options["stdin"] = b""
        note = Note(envs=config.envs, cwd=config.cwd, tag=asked.tag, is_terminal=bool(asked.pty))
        if len(text := json.dumps(note.model_dump())) > NOTE_BYTES:
            text = json.dumps(note.model_dump(exclude={"envs", "cwd"}))
        fields: Object = (
            {"terminal": {"rows": asked.pty.size.rows, "columns": asked.pty.size.cols}} if asked.pty else {}
        )
        try:
            process = await call.session.spawn([config.cmd, *config.args], options, paced=True, note=text, **fields)
        except NotStartedError as error:
            if error.reason == "CommandNotFound":
                raise invalid(f"Either {config.cmd[:200]} or the folder {folder[:200]} is missing.") from None
            raise
        await _follow(process, send, from_start=True)

    await call.stream(work, KEEP_ALIVE)


async def connect(call: Call) -> None:
    async def work(send: Send) -> None:
        await _follow(await _find(call, (await call.only_message(OnProcess)).process), send, from_start=False)

    await call.stream(work, KEEP_ALIVE)


async def list_processes(call: Call) -> None:
    described = []
    for process in await _running(call):
        note, (program, *arguments) = _note_of(process), process.state.command or ("",)
        config = {"cmd": program, "args": arguments, "envs": note.envs, "cwd": note.cwd}
        described.append({"pid": process.state.pid, "config": config, "tag": note.tag})
    await call.answer({"processes": described})


async def update(call: Call) -> None:
    process = await _find(call, (asked := await call.read(OnProcess)).process)
    if asked.pty:
        await process.resize(asked.pty.size.rows, asked.pty.size.cols)
    await call.answer({})


async def send_input(call: Call) -> None:
    process = await _find(call, (asked := await call.read(OnProcess)).process)
    await process.send(asked.input.stdin + asked.input.pty)
    await call.answer({})


async def stream_input(call: Call) -> None:
    async def work(send: Send) -> None:
        process = None
        async for event in call.messages(InputEvent):
            if event.start:
                process = await _find(call, event.start.process)
            elif event.data and not process:
                raise invalid("The input names no process.")
            elif event.data and process:
                await process.send(event.data.input.stdin + event.data.input.pty)
        await send({})

    call.visit.allow_upload(call.upload_bytes)
    # It holds up to a whole message at a time.
    call.visit.hold(limits.BODY_BYTES)
    await call.stream(work, None)


async def close_stdin(call: Call) -> None:
    await (await _find(call, (await call.read(OnProcess)).process)).send(close=True)
    await call.answer({})


async def send_signal(call: Call) -> None:
    if (asked := await call.read(OnProcess)).signal not in SIGNALS:
        raise invalid("The signal must be SIGTERM or SIGKILL.")
    await (await _find(call, asked.process)).kill(SIGNALS[asked.signal])
    await call.answer({})


METHODS = {
    "Start": start,
    "Connect": connect,
    "List": list_processes,
    "Update": update,
    "SendInput": send_input,
    "StreamInput": stream_input,
    "CloseStdin": close_stdin,
    "SendSignal": send_signal,
}
