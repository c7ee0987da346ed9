"""The routes of E2B's code interpreter. A context is one of the session's Python interpreters."""

import base64
import codecs
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from sandboxrun.client.errors import NotFoundError
from sandboxrun.client.results import RunResult
from sandboxrun.common.constants import KIB, Object
from sandboxrun.gateway.e2b.calls import Call
from sandboxrun.gateway.e2b.errors import not_offered
from sandboxrun.gateway.e2b.records import CONTEXT, HOME
from sandboxrun.gateway.errors import invalid

DEFAULT_CONTEXT = "default"
MAX_CONTEXTS = 32
# The client ends a cell by hanging up.
CELL_SECONDS = 86400
LINE_BYTES = 64 * KIB
# The kernel's details.py writes these formats.
REPORT, VALUE, TABLE, CHART = (f"application/vnd.sandboxrun.{name}" for name in ("report", "value", "table", "chart"))
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    TABLE: "data",
    CHART: "chart",
}


class Cell(BaseModel):
    code: str
    context_id: str | None = None
    language: str | None = None
    env_vars: dict[str, str] | None = None


class NewContext(BaseModel):
    language: str | None = None
    cwd: str | None = None


class Report(BaseModel):
    count: int = 0
    error: tuple[str, str, str] | None = None


def _require_python(language: str | None) -> None:
    if (language or "python").strip().lower() != "python":
        raise not_offered(f"a kernel for {str(language)[:50]}", "Use Python, a ! command in it, or commands.run.")


def _contexts(call: Call) -> dict[str, str]:
    return {DEFAULT_CONTEXT: HOME} | call.record.contexts


async def _folder_of(call: Call, context: str) -> str:
    if folder := _contexts(call).get(context):
        return folder
    # Another replica may have just made it.
    inventory, uid, mark = call.lives.inventory, call.record.entry.uid, CONTEXT + context
    if await inventory.catch_up(lambda: uid in inventory.by_uid and mark in inventory.by_uid[uid].marks):
        return inventory.by_uid[uid].marks[mark]
    raise NotFoundError("NotFound", f"There is no context {context[:100]}.")


def _result(shown: Mapping[str, Any]) -> Object:
    result: Object = {"type": "result", "is_main_result": VALUE in shown}
    for mime_type, content in shown.items():
        if mime_type in (TABLE, CHART):
            text, content = content, None
            with suppress(TypeError, ValueError, RecursionError):
                content = json.loads(text)
        if content is not None and mime_type != VALUE:
            fields = result if mime_type in FORMATS else result.setdefault("extra", {})
            fields[FORMATS.get(mime_type, mime_type)] = (
                base64.b64encode(content).decode() if isinstance(content, bytes) else content
            )
    # E2B gives a string without the quotes of its repr.
    if shown.get(VALUE) == "text" and (text := result.get("text", ""))[:1] in ("'", '"') and text[0] == text[-1]:
        result["text"] = text[1:-1]
    return result


def _ending(result: RunResult) -> list[Object]:
    shown, report = list(result.results), Report()
    if shown and REPORT in shown[0]:
        with suppress(ValueError):
            report = Report.model_validate_json(shown.pop(0)[REPORT] or "")
    lines: list[Object] = [{"type": "number_of_executions", "execution_count": report.count}, *map(_result, shown)]
    if not result.ok:
        name, value, traceback = report.error or (result.reason, result.message, "")
        lines.append({"type": "error", "name": name, "value": value, "traceback": traceback})
    if result.hints and (result.ok or report.error):
        lines.append(_output("stderr", f"{' '.join(result.hints)}\n"))
    return [*lines, {"type": "end_of_execution"}]


def _output(stream: str, text: str) -> Object:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


async def execute(call: Call) -> None:
    cell = await call.read(Cell)
    _require_python(cell.language)
    folder = await _folder_of(call, context := cell.context_id or DEFAULT_CONTEXT)

    async def send(lines: list[Object], *, more: bool = True) -> None:
        await call.write("application/x-ndjson", "".join(f"{json.dumps(each)}\n" for each in lines).encode(), more=more)

    def listener(stream: str) -> Any:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")

        async def pass_on(data: bytes) -> None:
            for start in range(0, len(data), LINE_BYTES):
                if text := decoder.decode(data[start : start + LINE_BYTES]):
                    await send([_output(stream, text)])

        return pass_on

    # The SDKs time the answer's beginning apart from the cell.
    await send([])
    result = await call.session.run_in_context(
        context,
        cell.code,
        language="python",
        working_dir=folder,
        env={"PWD": folder} | call.record.settings.env | (cell.env_vars or {}),
        timeout_seconds=CELL_SECONDS,
        on_stdout=listener("stdout"),
        on_stderr=listener("stderr"),
    )
    await send(_ending(result), more=False)


def _described(context: str, folder: str) -> Object:
    return {"id": context, "language": "python", "cwd": folder}


async def list_contexts(call: Call) -> None:
    await call.answer([_described(*each) for each in _contexts(call).items()])


async def create_context(call: Call) -> None:
    asked = await call.read(NewContext)
    _require_python(asked.language)
    if len(call.record.contexts) >= MAX_CONTEXTS or len(folder := call.resolve(asked.cwd or ".")) > KIB:
        raise invalid(f"A sandbox has at most {MAX_CONTEXTS} contexts, each with a folder of {KIB} characters.")
    # The IDs sort by age.
    await call.lives.set_marks(call.record, **{CONTEXT + (context := f"{time.time_ns():x}"): folder})
    await call.answer(_described(context, folder))


async def restart_context(call: Call, context: str) -> None:
    await _folder_of(call, context)
    await call.session.reset_context(context)
    await call.answer(None)


async def remove_context(call: Call, context: str) -> None:
    """The default context is only restarted."""
    await _folder_of(call, context)
    await call.lives.set_marks(call.record, **{CONTEXT + context: None})
    await call.session.reset_context(context)
    await call.answer(None)
