"""What a model is told of a call: enough to correct itself, within its context window."""

import base64
import json
import re
from collections.abc import Iterable

from mcp.types import CallToolResult, ImageContent, TextContent
from pydantic import BaseModel, Field

from sandboxrun import RunResult
from sandboxrun.common.constants import Object
from sandboxrun.common.cutting import cut_to_fit
from sandboxrun.common.display import PNG

TRACEBACK = "Traceback (most recent call last):"
LEAST_RESULT_CHARS = 80
# The plain text of an object whose content is all in another format.
PLACEHOLDER = re.compile(r"<[^\n]*>")
IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


class Limit(BaseModel):
    name: str = Field(description="timeout_seconds, memory, processes, scratch or disk.")
    value: str


class Report(BaseModel):
    ok: bool
    reason: str = Field(description="Completed, or why not, such as NonZeroExit, TimedOut or OutOfMemory.")
    message: str = ""


class Outcome(Report):
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    truncated: bool = Field(default=False, description="True if output was cut. The text has a mark where.")
    value: str | None = Field(default=None, description="The repr of the code's last expression.")
    results: list[dict[str, str]] = Field(
        default_factory=list,
        description="What a cell displayed, in order and by MIME type. image/png has the number of an attached image.",
    )
    traceback: str | None = None
    limit: Limit | None = Field(default=None, description="The limit that the code hit.")
    state_lost: bool = Field(default=False, description="True if the session's variables are gone.")


def find_limit(result: RunResult, timeout: int, resources: Object) -> Limit | None:
    if result.reason == "TimedOut":
        return Limit(name="timeout_seconds", value=str(timeout))
    # Code that outlived a memory kill may have failed at another limit.
    candidates = (
        ["memory"] if result.reason == "OutOfMemory" else ["processes", "scratch", "disk", "fileSize", "memory"]
    )
    name = next((name for name in candidates if name in result.limits_reached), None)
    # The size of scratch, or of the disk, is also the bound on one file.
    name = ("disk" if "disk" in resources else "scratch") if name == "fileSize" else name
    return Limit(name=name, value=str(resources.get(name, "unknown"))) if name else None


def summary(result: RunResult) -> str:
    """The result's message without its advice on cut output, which needs kubectl."""
    if result.reason in ("Completed", "NonZeroExit"):
        return " ".join([f"The code exited with {result.exit_code}.", *result.hints])
    if result.reason == "Signaled":
        return " ".join([f"The code was ended by {result.signal}.", *result.hints])
    return result.message


def advice(limit: Limit) -> str:
    """This replaces the run's own advice to raise the limit, which a model cannot do."""
    remedy = {
        "timeout_seconds": "Do less in each call, and keep what is done in a session.",
        "memory": "Work in smaller pieces, and delete what is not needed. Files count as memory too.",
        "processes": "Start fewer processes and threads.",
        "scratch": "Delete files, or write less.",
        "disk": "Delete files, or write less.",
    }[limit.name]
    return f"The code hit its limit: {limit.name} is {limit.value}. {remedy}"


def find_traceback(stderr: str, limit: int) -> str | None:
    """The traceback of a syntax error has no heading, so it is found by its first frame."""
    start = stderr.rfind(TRACEBACK)
    start = start if start >= 0 else stderr.rfind('  File "<run-')
    return cut_to_fit(stderr[start:], limit) if start >= 0 else None


def fit_results(result: RunResult, room: int) -> tuple[list[dict[str, str]], bool]:
    """A cell's results as text, and whether any was cut. Plain text gets the room first, and other forms fit whole."""
    bundles, images, is_cut = [dict[str, str]() for _ in result.results], 0, False
    for index, (kept, bundle) in enumerate(zip(bundles, result.results, strict=True)):
        if bundle.get(PNG):
            kept[PNG] = f"image {(images := images + 1)}"
        # The last expression's text is in `value` already.
        if (text := bundle.get("text/plain")) and text != result.value:
            kept["text/plain"] = cut_to_fit(text, max(room // (len(bundles) - index), LEAST_RESULT_CHARS))
            room, is_cut = room - len(kept["text/plain"]), is_cut or kept["text/plain"] != text
    for kept, bundle in zip(bundles, result.results, strict=True):
        for mime_type, content in bundle.items():
            if mime_type in ("text/plain", PNG) or isinstance(content, bytes):
                continue
            text = content if isinstance(content, str) else json.dumps(content)
            if content is not None and len(mime_type) + len(text) <= room:
                kept[mime_type] = text
            elif content is not None and PLACEHOLDER.fullmatch(bundle.get("text/plain") or "<>"):
                kept[mime_type], is_cut = cut_to_fit(text, max(room // 2, LEAST_RESULT_CHARS)), True
            else:
                kept[mime_type] = "[left out: too large]"
            room -= len(mime_type) + len(kept[mime_type])
    return list(filter(None, bundles)), is_cut


def as_image(content: bytes) -> ImageContent | None:
    mime_type = next((known for magic, known in IMAGE_TYPES.items() if content.startswith(magic)), None)
    return ImageContent(data=base64.b64encode(content).decode(), mime_type=mime_type) if mime_type else None


def answer(report: Report, images: Iterable[bytes] = (), notes: Iterable[str] = ()) -> CallToolResult:
    report.message = " ".join([*notes, report.message]).strip()
    text = TextContent(text=report.model_dump_json(exclude_defaults=True))
    content = [text, *filter(None, map(as_image, images))]
    return CallToolResult(content=content, structured_content=report.model_dump(mode="json"), is_error=not report.ok)
