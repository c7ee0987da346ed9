"""What a model is told of a call: enough to correct itself, within its context window."""

import base64
from collections.abc import Iterable

from mcp.types import CallToolResult, ImageContent, TextContent
from pydantic import BaseModel, Field

from sandboxrun import RunResult
from sandboxrun.common.constants import Object
from sandboxrun.common.cutting import cut_to_fit

TRACEBACK = "Traceback (most recent call last):"
IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


class Limit(BaseModel):
    name: str = Field(description="timeout_seconds, memory, processes or scratch.")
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
    traceback: str | None = None
    limit: Limit | None = Field(default=None, description="The limit that the code hit.")
    state_lost: bool = Field(default=False, description="True if the session's variables are gone.")


def find_limit(result: RunResult, timeout: int, resources: Object) -> Limit | None:
    if result.reason == "TimedOut":
        return Limit(name="timeout_seconds", value=str(timeout))
    # Code that outlived a memory kill may have failed at another limit.
    candidates = ["memory"] if result.reason == "OutOfMemory" else ["processes", "scratch", "fileSize", "memory"]
    name = next((name for name in candidates if name in result.limits_reached), None)
    # The size of scratch is also the bound on one file.
    name = "scratch" if name == "fileSize" else name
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
        "memory": "Work in smaller pieces. Files count as memory too.",
        "processes": "Start fewer processes and threads.",
        "scratch": "Delete files, or write less.",
    }[limit.name]
    return f"The code hit its limit: {limit.name} is {limit.value}. {remedy}"


def find_traceback(stderr: str, limit: int) -> str | None:
    """The traceback of a syntax error has no heading, so it is found by its first frame."""
    start = stderr.rfind(TRACEBACK)
    start = start if start >= 0 else stderr.rfind('  File "<run-')
    return cut_to_fit(stderr[start:], limit) if start >= 0 else None


def as_image(content: bytes) -> ImageContent | None:
    mime_type = next((known for magic, known in IMAGE_TYPES.items() if content.startswith(magic)), None)
    return ImageContent(data=base64.b64encode(content).decode(), mime_type=mime_type) if mime_type else None


def answer(report: Report, images: Iterable[bytes] = (), notes: Iterable[str] = ()) -> CallToolResult:
    report.message = " ".join([*notes, report.message]).strip()
    text = TextContent(text=report.model_dump_json(exclude_defaults=True))
    content = [text, *filter(None, map(as_image, images))]
    return CallToolResult(content=content, structured_content=report.model_dump(mode="json"), is_error=not report.ok)
