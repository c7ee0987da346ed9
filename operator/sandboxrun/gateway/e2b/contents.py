"""The route `/files`, which streams a file's content in or out."""

import json
import zlib
from collections import deque
from collections.abc import AsyncIterator
from functools import partial

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from sandboxrun.api.base import MAX_INTEGER
from sandboxrun.client.calls import entries
from sandboxrun.common.constants import KIB, Object
from sandboxrun.gateway import limits
from sandboxrun.gateway.api.callers import BYTES
from sandboxrun.gateway.e2b.calls import Call
from sandboxrun.gateway.e2b.filesystem import action, described
from sandboxrun.gateway.errors import invalid

METADATA_HEADER = "x-metadata-"
PIECE_BYTES = 256 * KIB
MAX_FILES = 10_000
GZIP = 16 + zlib.MAX_WBITS


async def download(call: Call) -> None:
    await call.session.read(
        call.resolve(call.query.get("path", "")), max_bytes=MAX_INTEGER, on_data=partial(call.write, BYTES)
    )
    await call.write(BYTES, b"", more=False)


async def upload(call: Call) -> None:
    call.visit.allow_upload(call.upload_bytes)
    fields = call.visit.headers
    if (encoding := fields.get("content-encoding", "identity")) not in ("identity", "gzip"):
        raise invalid("The body must be plain, or gzip.")
    body = _unzipped(call) if encoding == "gzip" else call.pieces()
    kind, options = parse_options_header(fields.get("content-type", ""))
    if kind != b"multipart/form-data":
        return await call.answer([await _store(call, call.query.get("path", ""), body)])
    form, stored = _Form(options.get(b"boundary", b""), body), list[Object]()
    while (name := await form.next_file()) is not None:
        if len(stored) == MAX_FILES:
            raise invalid(f"An upload holds at most {MAX_FILES} files.")
        stored.append(await _store(call, call.query.get("path") or name, form.content()))
        call.visit.hold(len(json.dumps(stored[-1])))
    return await call.answer(stored)


async def _store(call: Call, path: str, content: AsyncIterator[bytes]) -> Object:
    if not path:
        raise invalid("The upload names no path.")
    named = ((name, value) for name, value in call.visit.headers.items() if name.startswith(METADATA_HEADER))
    asked = action(call, "store", attributes={name.removeprefix(METADATA_HEADER): value for name, value in named})
    entry = described(call, await entries.answer(call.session.remote, asked, content=content, path=call.resolve(path)))
    return {"type": "file"} | {field: entry[field] for field in ("name", "path", "metadata")}


async def _unzipped(call: Call) -> AsyncIterator[bytes]:
    unzip, total = zlib.decompressobj(GZIP), 0
    async for piece in call.pieces():
        try:
            while data := unzip.decompress(piece, PIECE_BYTES):
                if (total := total + len(data)) > call.upload_bytes:
                    raise limits.too_large("The upload", call.upload_bytes)
                piece = unzip.unconsumed_tail
                yield data
        except zlib.error:
            raise invalid("The body is not gzip.") from None
        if unzip.unused_data:
            raise invalid("The body goes on after its gzip stream.")
    if not unzip.eof:
        raise invalid("The body's gzip stream is cut short.")


class _Form:
    """Reads a multipart body as it comes."""

    def __init__(self, boundary: bytes, body: AsyncIterator[bytes]) -> None:
        self._body, self._events = body, deque[tuple[str, bytes]]()

        def note(kind: str, data: bytes = b"", start: int = 0, end: int = 0) -> None:
            self._events.append((kind, data[start:end]))

        kinds = ("header_field", "header_value", "header_end", "headers_finished", "part_data", "part_end", "end")
        try:
            self._parser = MultipartParser(boundary, {f"on_{kind}": partial(note, kind) for kind in kinds})  # type: ignore[arg-type]
        except FormParserError:
            raise invalid("The multipart body's boundary is malformed.") from None

    async def _next(self) -> tuple[str, bytes]:
        while not self._events:
            if (piece := await anext(self._body, None)) is None:
                raise invalid("The multipart body is cut short.")
            try:
                self._parser.write(piece)
            except FormParserError:
                raise invalid("The multipart body is malformed.") from None
        return self._events.popleft()

    async def next_file(self) -> str | None:
        """The name of the next part that is called `file`. Others are passed over."""
        header = {"header_field": b"", "header_value": b""}
        options: dict[bytes, bytes] = {}
        while (event := await self._next())[0] != "end":
            kind, data = event
            if kind in header:
                header[kind] += data
                if len(header[kind]) > limits.HEAD_BYTES:
                    raise limits.too_large("A part's header", limits.HEAD_BYTES)
            elif kind == "header_end":
                if header["header_field"].lower() == b"content-disposition":
                    options = parse_options_header(header["header_value"])[1]
                header = dict.fromkeys(header, b"")
            elif kind == "headers_finished" and options.get(b"name") == b"file":
                return options.get(b"filename", b"").decode().replace("%22", '"')
        return None

    async def content(self) -> AsyncIterator[bytes]:
        while (event := await self._next())[0] == "part_data":
            yield event[1]
