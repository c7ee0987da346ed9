"""The tools. A text argument is always typed `str` alone, or the library would parse one that looks like JSON."""

import base64
import binascii
import json
import mimetypes
from typing import Annotated, Any, Literal
from urllib.parse import quote

from mcp.server.mcpserver import MCPServer
from mcp.types import BlobResourceContents, CallToolResult, EmbeddedResource, ToolAnnotations
from pydantic import BaseModel, Field, ValidationError

from sandboxrun import SandboxError
from sandboxrun.common.constants import MIB
from sandboxrun.mcp import sqlite
from sandboxrun.mcp.outcomes import Outcome, Report, answer, as_image
from sandboxrun.mcp.workbench import Workbench, caller

MAX_FILE_BYTES = 4 * MIB
MAX_LISTED = 200
READ_ONLY = ToolAnnotations(read_only_hint=True)
SESSION_HELP = "Any name of your choice. Calls with the same name share files and Python's variables."
TABLES_HELP = "CSV, .xlsx or Parquet. sales.csv becomes the table sales, and a workbook's sheet Q1 the table sales_Q1."

Session = Annotated[str, Field(max_length=100, description=f"{SESSION_HELP} Empty: a fresh sandbox.")]
NeededSession = Annotated[str, Field(min_length=1, max_length=100, description=SESSION_HELP)]
Timeout = Annotated[int, Field(ge=0, description="Only to shorten the server's timeout.")]
Files = Annotated[
    dict[str, str], Field(default_factory=dict, description="Text files to write first, by relative path.")
]
Path = Annotated[str, Field(description="Absolute, under /workspace, or under ~.")]


class Table(BaseModel):
    columns: list[str] = Field(default_factory=list)
    rows: list[list[Any]] = Field(default_factory=list)
    truncated: bool = Field(default=False, description="True if there are more rows.")
    rows_changed: int = 0


class QueryOutcome(Table, Outcome):
    """`truncated` is about the rows."""


class FileText(Report):
    content: str = ""
    size: int = Field(default=0, description="In bytes.")
    next_offset: int | None = Field(default=None, description="Set if the content was cut. Pass it as offset to go on.")


class Listing(Report):
    entries: list[dict[str, str | int]] = Field(default_factory=list)
    truncated: bool = False


def add_code_tools(server: MCPServer[Any], bench: Workbench) -> None:
    @server.tool()
    async def execute_python(
        code: str, files: Files, session: Session = "", timeout_seconds: Timeout = 0
    ) -> Annotated[CallToolResult, Outcome]:
        """Run Python as a Jupyter cell, with await, %magics and !commands.

        Returns its output, its last value, what it displays, and up to 20 figures and images.
        """
        done = await bench.run(session, code, timeout_seconds, files=files, display=True)
        return answer(done.outcome, done.figures)

    @server.tool()
    async def run_shell(
        command: str, files: Files, session: Session = "", timeout_seconds: Timeout = 0
    ) -> Annotated[CallToolResult, Outcome]:
        """Run a POSIX shell script in /workspace."""
        return answer(
            (await bench.run(session, None, timeout_seconds, command=["sh", "-c", command], files=files)).outcome
        )

    @server.tool()
    async def run_sqlite_query(
        query: str,
        files: Files,
        csv_files: Annotated[list[str], Field(default_factory=list, description=TABLES_HELP)],
        database: Annotated[str, Field(description="A SQLite file in the sandbox. Empty: one in memory.")] = "",
        session: Session = "",
    ) -> Annotated[CallToolResult, QueryOutcome]:
        """Run SQL over a database, or CSV, Excel or Parquet files. Returns the rows of the last statement."""
        request = {"query": query, "database": database, "csv_files": csv_files, "room": bench.settings.stdout_chars}
        done = await bench.run(session, sqlite.program(), files=files, stdin=json.dumps(request), standalone=True)
        fields = done.outcome.model_dump()
        if done.outcome.ok:
            try:
                fields |= Table.model_validate_json(done.outcome.stdout).model_dump() | {"stdout": "", "stderr": ""}
                fields["message"] = done.outcome.stderr.strip()
            except ValidationError:
                fields |= {"ok": False, "reason": "QueryFailed", "message": "The sandbox gave no table."}
        elif done.outcome.reason == "NonZeroExit":
            fields |= {"reason": "QueryFailed", "message": done.outcome.stderr.strip(), "stderr": ""}
        return answer(QueryOutcome(**fields))

    @server.tool(annotations=READ_ONLY)
    async def render_graphviz(
        source: str,
        layout: Literal["dot", "neato", "fdp", "sfdp", "circo", "twopi"] = "dot",
        session: Session = "",
    ) -> Annotated[CallToolResult, Outcome]:
        """Draw a graph from its DOT source. Returns a PNG image."""
        name = ".sandboxrun-graph.png"
        command = ["dot", f"-K{layout}", "-Tpng", "-Gsize=16,16", f"-o{name}"]
        done = await bench.run(session, None, command=command, stdin=source, working_dir="/tmp", outputs=[name])
        image = done.files.get(name)
        if done.outcome.ok and not image:
            problem = (
                "The image is too large to return. Draw less." if name in done.files else "The source has no graph."
            )
            done.outcome = done.outcome.model_copy(update={"ok": False, "reason": "NoImage", "message": problem})
        return answer(done.outcome, [image] if image else [])


def add_file_tools(server: MCPServer[Any], bench: Workbench) -> None:
    @server.tool()
    async def write_file(
        path: Path, content: str, session: NeededSession, encoding: Literal["text", "base64"] = "text"
    ) -> Annotated[CallToolResult, Report]:
        """Write a file in a session. Folders are made as needed."""
        notes: list[str] = []
        try:
            data = content.encode() if encoding == "text" else base64.b64decode("".join(content.split()), validate=True)
            await bench.in_session(session, lambda box: box.write(path, data), notes)
        except (binascii.Error, ValueError) as error:
            return answer(Report(ok=False, reason="Invalid", message=f"The content is not {encoding}: {error}."))
        except SandboxError as error:
            return answer(Report(ok=False, reason=error.reason, message=error.message), notes=notes)
        return answer(Report(ok=True, reason="Completed", message=f"Wrote {len(data)} bytes."), notes=notes)

    @server.tool(annotations=READ_ONLY)
    async def read_file(
        path: Path, session: NeededSession, offset: Annotated[int, Field(ge=0, description="In characters.")] = 0
    ) -> Annotated[CallToolResult, FileText]:
        """Read a text file of up to 4 MiB in a session, or look at a PNG or JPEG."""
        notes: list[str] = []
        try:
            data = await bench.in_session(session, lambda box: box.read(path, max_bytes=MAX_FILE_BYTES), notes)
        except SandboxError as error:
            message = (
                "The file is over 4 MiB. Read a part of it with code." if error.reason == "TooLarge" else error.message
            )
            return answer(FileText(ok=False, reason=error.reason, message=message), notes=notes)
        if as_image(data):
            return answer(FileText(ok=True, reason="Completed", size=len(data)), [data])
        text, end = data.decode(errors="replace"), offset + bench.settings.stdout_chars
        if text.encode() != data:
            return answer(
                FileText(
                    ok=False, reason="NotText", message="It is not UTF-8. Use code, or download_file.", size=len(data)
                )
            )
        rest = end if end < len(text) else None
        return answer(FileText(ok=True, reason="Completed", content=text[offset:end], size=len(data), next_offset=rest))


def add_session_tools(server: MCPServer[Any], bench: Workbench) -> None:
    @server.tool(annotations=READ_ONLY)
    async def download_file(path: Path, session: NeededSession) -> Annotated[CallToolResult, Report]:
        """Hand a file of any kind, of up to 4 MiB, to the user. It comes as an embedded resource."""
        notes: list[str] = []
        try:
            data = await bench.in_session(session, lambda box: box.read(path, max_bytes=MAX_FILE_BYTES), notes)
        except SandboxError as error:
            message = "The file is over 4 MiB. Compress or split it." if error.reason == "TooLarge" else error.message
            return answer(Report(ok=False, reason=error.reason, message=message), notes=notes)
        contents = BlobResourceContents(
            uri=f"sandbox:///{quote(path.lstrip('/'))}",
            mime_type=mimetypes.guess_type(path)[0] or "application/octet-stream",
            blob=base64.b64encode(data).decode(),
        )
        result = answer(Report(ok=True, reason="Completed", message=f"Read {len(data)} bytes."), notes=notes)
        result.content.append(EmbeddedResource(resource=contents))
        return result

    @server.tool(annotations=READ_ONLY)
    async def list_files(session: NeededSession, path: Path = ".") -> Annotated[CallToolResult, Listing]:
        """List a folder in a session."""
        notes: list[str] = []
        try:
            found = await bench.in_session(session, lambda box: box.list_files(path), notes)
        except SandboxError as error:
            return answer(Listing(ok=False, reason=error.reason, message=error.message), notes=notes)
        entries = [vars(each) | {"path": each.path[:255]} for each in found[:MAX_LISTED]]
        return answer(
            Listing(ok=True, reason="Completed", entries=entries, truncated=len(found) > MAX_LISTED), notes=notes
        )

    @server.tool()
    async def end_session(session: NeededSession) -> Annotated[CallToolResult, Report]:
        """Delete a session, with its files and processes."""
        try:
            existed = await bench.sandboxes.end(caller(), session)
        except SandboxError as error:
            return answer(Report(ok=False, reason=error.reason, message=error.message))
        return answer(Report(ok=True, reason="Completed", message="" if existed else "There was no such session."))
