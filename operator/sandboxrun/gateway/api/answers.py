"""Turns the SDK's values into JSON, and its output into streams."""

import asyncio
import base64
import codecs
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sandboxrun.client.results import RunResult
from sandboxrun.client.runtime.tasks import first_of
from sandboxrun.common.constants import KIB, Object
from sandboxrun.common.display import PNG
from sandboxrun.gateway import limits
from sandboxrun.gateway.visits import EVENT_STREAM, Visit, server_sent

STREAMS = ("stdout", "stderr")
# An early failure still gets its own status. After that, the stream begins without an event.
FIRST_HEARTBEAT_SECONDS, HEARTBEAT_SECONDS = 1, 15
# The output in one event. JSON makes it up to eight times as long, and some clients refuse a line of 1 MiB.
EVENT_BYTES = 64 * KIB
Write = Callable[[bytes], Awaitable[None]]


def json_answer(body: Object | list[Object], status: int = 200) -> Response:
    """The models only describe the answers. Checking a MiB of output against one would gain nothing."""
    return Response(json.dumps(body), status, media_type="application/json")


def present(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value is not None}


def described(stored: Object) -> Object:
    """A run or a session: its status, with its name."""
    metadata = stored["metadata"]
    own = {"id": metadata["name"], "labels": metadata.get("labels", {}), "creationTime": metadata["creationTimestamp"]}
    return (
        own | dict(stored.get("status", {})) | ({"spec": stored["spec"]} if stored["kind"] == "SandboxSession" else {})
    )


def in_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def as_text(name: str, data: bytes) -> Object:
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {name: data.decode(errors="replace"), f"{name}Base64": in_base64(data)}


def _file(path: str, content: bytes | None) -> Object:
    if content is None:
        return {"path": path, "bytes": 0, "omitted": True}
    fields = as_text("content", content)
    return {"path": path, "bytes": len(content)} | (
        {"contentBase64": in_base64(content)} if len(fields) > 1 else fields
    )


def _bundle(shown: Object, figures: list[bytes | None]) -> Object:
    def text_of(content: object) -> str:
        return (
            in_base64(content)
            if isinstance(content, bytes)
            else content
            if isinstance(content, str)
            else json.dumps(content)
        )

    shown, omitted = dict(shown), [mime_type for mime_type, content in shown.items() if content is None]
    figure = _figure_name(figures.index(shown.pop(PNG))) if shown.get(PNG) and shown[PNG] in figures else None
    data = {mime_type: text_of(content) for mime_type, content in shown.items() if content is not None}
    return present({"data": data, "omitted": omitted or None, "figure": figure})


def _figure_name(index: int) -> str:
    return f"figure-{index + 1}.png"


def result_json(result: RunResult) -> Object:
    fields = {
        "reason": result.reason,
        "message": result.message,
        "exitCode": result.exit_code,
        "signal": result.signal,
        **as_text("stdout", result.stdout_bytes),
        **as_text("stderr", result.stderr_bytes),
        "stdoutTruncated": result.stdout_truncated,
        "stderrTruncated": result.stderr_truncated,
        "limitsReached": result.limits_reached,
        "outputs": [_file(path, content) for path, content in result.outputs.items()],
        "outputsTruncated": result.outputs_truncated,
        "value": result.value,
        "figures": [_file(_figure_name(index), content) for index, content in enumerate(result.figures)],
        "results": [_bundle(dict(each), list(result.figures)) for each in result.results],
        "stateLost": result.state_lost,
        "runMs": result.run_ms,
        "cpuMs": result.cpu_ms,
        "peakMemoryBytes": result.peak_memory_bytes,
    }
    return present(fields)


class Kept:
    """The beginning of one stream of output."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self.data, self.is_cut = visit, bytearray(), False

    def __call__(self, piece: bytes) -> None:
        if not self.is_cut:
            room = limits.KEPT_OUTPUT_BYTES - len(self.data)
            self.is_cut = True
            with suppress(limits.LimitError):
                self._visit.hold(min(len(piece), room))
                self.data += piece[:room]
                self.is_cut = len(piece) > room


class Streamed(Response):
    """An answer that begins with its first byte, so that an error before that still gets its own status."""

    def __init__(self, media_type: str, produce: Callable[[Write], Awaitable[object]]) -> None:
        self._media_type, self._produce, self.background = media_type, produce, None
        self.raw_headers = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def write(data: bytes, *, more: bool = True) -> None:
            nonlocal has_begun
            if not has_begun:
                has_begun = True
                # The second header keeps nginx from holding events back.
                headers = [(b"content-type", self._media_type.encode()), (b"x-accel-buffering", b"no")]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": data, "more_body": more})

        await self._produce(write)
        await write(b"", more=False)


class Chunks:
    """Sends one stream of output as events, and holds half a character back."""

    def __init__(self, name: str, write: Write) -> None:
        self._name, self._write, self._rest = name, write, b""

    async def __call__(self, piece: bytes, *, is_last: bool = False) -> None:
        for start in range(0, len(piece) or 1, EVENT_BYTES):
            await self._send(piece[start : start + EVENT_BYTES], is_last=is_last)

    async def _send(self, piece: bytes, *, is_last: bool) -> None:
        data = self._rest + piece
        text, used = codecs.utf_8_decode(data, "replace", is_last)
        self._rest = data[used:]
        if used:
            exact = {} if text.encode() == data[:used] else {"base64": in_base64(data[:used])}
            await self._write(server_sent(self._name, {"text": text} | exact))


def wants_events(visit: Visit) -> bool:
    return EVENT_STREAM in visit.headers.get("accept", "")


def event_stream(work: Callable[[Object], Awaitable[Object]]) -> Response:
    """`work` gets the SDK's listeners, and returns the data of the last event."""

    async def produce(write: Write) -> None:
        async def beat() -> None:
            await asyncio.sleep(FIRST_HEARTBEAT_SECONDS)
            while True:
                await write(b":\n\n")
                await asyncio.sleep(HEARTBEAT_SECONDS)

        async def run() -> None:
            listeners = {f"on_{name}": Chunks(name, write) for name in STREAMS}
            ending = await work(listeners)
            for listener in listeners.values():
                await listener(b"", is_last=True)
            await write(server_sent("end", ending))

        await first_of(run(), beat())

    return Streamed(EVENT_STREAM, produce)


async def result_answer(visit: Visit, call: Callable[..., Awaitable[RunResult]], *, listens: bool = True) -> Response:
    """Streams the call's output if the client accepts events, and otherwise keeps its beginning."""

    async def ending(listeners: Object) -> Object:
        result = await (call(**listeners) if listens else call())
        for name in STREAMS if not listens else ():
            if (told := listeners[f"on_{name}"](getattr(result, f"{name}_bytes"))) is not None:
                await told
        return result_json(replace(result, stdout_bytes=b"", stderr_bytes=b""))

    if wants_events(visit):
        return event_stream(ending)
    kept = {name: Kept(visit) for name in STREAMS}
    body = await ending({f"on_{name}": each for name, each in kept.items()})
    for name, each in kept.items():
        body |= as_text(name, bytes(each.data)) | {f"{name}Truncated": each.is_cut or body[f"{name}Truncated"]}
    return json_answer(body)
