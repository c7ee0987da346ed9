"""One request or WebSocket, from its head to its end. It holds the client to the limits, and can be cut off."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from sandboxrun.client.errors import InvalidRequestError, SandboxError
from sandboxrun.gateway import limits
from sandboxrun.gateway.connections import Link
from sandboxrun.gateway.errors import error_json, status_of
from sandboxrun.gateway.tenants.keys import Tenant
from sandboxrun.gateway.tokens import Grant

EVENT_STREAM = "text/event-stream"
# nginx's status for a client that went away before the answer.
CLIENT_GONE = 499
POLICY_VIOLATION = 1008
# The answer carries no page that could act on the API's origin. No cookie counts there, so any origin may call it.
API_HEADERS = {
    b"content-security-policy": b"sandbox; default-src 'none'; style-src 'unsafe-inline'",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-store",
    b"access-control-allow-origin": b"*",
    b"access-control-expose-headers": b"retry-after",
}


def server_sent(event: str, data: object) -> bytes:
    return f"event: {event}\ndata: {json.dumps(data)}\n\n".encode()


class Visit:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.headers, self._receive, self._send = scope, Headers(scope=scope), receive, send
        self.link: Link = scope["state"]["link"]
        self.tenant: Tenant | None = None
        # Set if the caller has a sandbox token, and not the key itself.
        self.grant: Grant | None = None
        self.is_anonymous = self.has_e2b_token = False
        # Each raises once the caller has lost its right.
        self.checks: list[Callable[[], object]] = []
        self.holdings, self._held_bytes = ExitStack(), 0
        self.added_headers = API_HEADERS
        self.route = self.object = ""
        # The status and body of an error, in the words of the protocol.
        self.word_error: Callable[[SandboxError], tuple[int, object]] = lambda error: (
            status_of(error),
            error_json(error),
        )
        self.began, self.answered_at, self.status = time.monotonic(), 0.0, CLIENT_GONE
        self.failure: SandboxError | None = None
        self._task, self.is_cut_off = asyncio.current_task(), False
        self._upload_bytes: int | None = None
        self._received = 0
        # When the client must have sent its next piece, and read ours.
        self._deadlines = {"send": float("inf"), "read": float("inf")}
        self._is_complete = False
        # For a stream that can end with an error: its last bytes, from that error's body.
        self.last_event: Callable[[object], bytes] | None = None
        self._has_body = scope["type"] == "http"

    def allow_upload(self, most: int) -> None:
        """The route passes the body on as it comes, so the body may be large and slow."""
        self._upload_bytes = most
        if int(self.headers.get("content-length", 0)) > most:
            raise limits.too_large("The upload", most)

    def hold(self, size: int, *, may_refuse: bool = True) -> None:
        """Counts bytes that stay in memory until the request's end."""
        self._held_bytes += size
        if (excess := min(size, self._held_bytes - limits.FREE_BYTES)) > 0:
            room = self.tenant.memory if self.tenant else limits.MEMORY
            self.holdings.enter_context(room.hold(excess, may_refuse=may_refuse))

    def cut_off(self, failure: SandboxError | None = None) -> None:
        """Cancels the work. The SDK then ends what it has started."""
        if not (self.is_cut_off or self._is_complete) and self._task:
            self.is_cut_off, self.failure = True, failure
            self._task.cancel()

    def review(self) -> None:
        try:
            for check in self.checks:
                check()
        except SandboxError as error:
            self.cut_off(error)
        if time.monotonic() > self._deadlines["send"]:
            self.cut_off(InvalidRequestError("TooSlow", "The body did not come in time."))
        if time.monotonic() > self._deadlines["read"]:
            self.link.abort()

    async def receive(self) -> Message:
        if not self._has_body:
            return await self._receive()
        is_upload = self._upload_bytes is not None
        most = limits.BODY_BYTES if self._upload_bytes is None else self._upload_bytes
        try:
            if int(self.headers.get("content-length", 0)) > most:
                raise limits.too_large("The body", most)
            self._deadlines["send"] = (
                time.monotonic() + limits.STALL_SECONDS if is_upload else self.began + limits.BODY_SECONDS
            )
            message = await self._receive()
            self._deadlines["send"], self._has_body = float("inf"), message.get("more_body", False)
            self._received += (size := len(message.get("body", b"")))
            if self._received > most:
                raise limits.too_large("The body", most)
            self.hold(0 if is_upload else size)
            if message["type"] != "http.disconnect":
                return message
            self.cut_off()
        except SandboxError as error:
            # FastAPI would turn an exception into an error of its own.
            self.cut_off(error)
        return await asyncio.Future[Message]()

    async def send(self, message: Message) -> None:
        kind = message["type"]
        if kind.endswith((".start", ".accept")):
            headers = list(message.get("headers", []))
            if self.added_headers is API_HEADERS and not self.failure:
                # Work that has been done cannot be refused any more, but it keeps other work from starting.
                self.hold(int(dict(headers).get(b"content-length", 0)), may_refuse=self.scope.get("method") == "GET")
            if self.added_headers is API_HEADERS and EVENT_STREAM.encode() in dict(headers).values():
                self.last_event = partial(server_sent, "error")
            message["headers"] = [*headers, *self.added_headers.items()]
            self.status, self.answered_at = int(message.get("status", HTTPStatus.SWITCHING_PROTOCOLS)), time.monotonic()
        # uvicorn would buffer a last piece whole, and then the visit would be over.
        body, is_last = message.get("body", b""), kind == "http.response.body" and not message.get("more_body")
        while is_last and len(body) > limits.FREE_BYTES:
            await self._send_in_time({"type": kind, "body": bytes(body[: limits.FREE_BYTES]), "more_body": True})
            body = memoryview(body)[limits.FREE_BYTES :]
        await self._send_in_time({**message, "body": bytes(body)} if is_last else message)
        self._is_complete |= kind == "websocket.close" or (kind.endswith(".body") and not message.get("more_body"))

    async def _send_in_time(self, message: Message) -> None:
        self._deadlines["read"] = time.monotonic() + limits.STALL_SECONDS
        await self._send(message)
        self._deadlines["read"] = float("inf")

    async def answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        kind = "http" if self.scope["type"] == "http" else "websocket.http"
        fields = [(name.encode(), value.encode()) for name, value in headers.items()]
        fields.append((b"content-length", b"%d" % len(body)))
        await self.send({"type": f"{kind}.response.start", "status": status, "headers": fields})
        await self.send({"type": f"{kind}.response.body", "body": body})

    async def fail(self, error: SandboxError) -> None:
        """Tells the client, as well as what has been sent allows. A body that is cut short never looks whole."""
        self.failure, (status, body) = error, self.word_error(error)
        if self._is_complete or self.link.is_lost:
            return
        if not self.answered_at:
            headers = {"content-type": "application/json"}
            if isinstance(error, limits.LimitError):
                headers["retry-after"] = str(error.retry_seconds)
            if error.reason == "Unauthorized":
                headers["www-authenticate"] = "Bearer"
            self.added_headers = API_HEADERS
            await self.answer(status, json.dumps(body).encode(), headers)
        elif self.scope["type"] == "websocket":
            await self.send({"type": "websocket.close", "code": POLICY_VIOLATION, "reason": error.reason[:100]})
        elif self.last_event:
            await self.send({"type": "http.response.body", "body": self.last_event(body)})
        else:
            await self.link.break_off()
