"""One request to a sandbox's daemon or interpreter, and the Connect protocol in its JSON form."""

import asyncio
import base64
import json
import posixpath
import struct
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.errors import InvalidRequestError, SandboxError
from sandboxrun.client.runtime.tasks import first_of
from sandboxrun.common.constants import Object
from sandboxrun.gateway import limits
from sandboxrun.gateway.e2b.errors import not_offered
from sandboxrun.gateway.e2b.lives import Lives
from sandboxrun.gateway.e2b.records import HOME, USER, Record
from sandboxrun.gateway.errors import invalid
from sandboxrun.gateway.visits import Visit

# A message's flags and its length.
ENVELOPE = struct.Struct("!BI")
END_OF_STREAM = 2
STREAM = "application/connect+json"
KEEP_ALIVE_SECONDS = 20
Send = Callable[[Object], Awaitable[None]]


class Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


Parsed = TypeVar("Parsed", bound=BaseModel)


def parse(model: type[Parsed], data: bytes) -> Parsed:
    try:
        return model.model_validate_json(data or b"{}")
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise invalid(f"{'.'.join(map(str, first['loc']))[:200] or 'The body'}: {first['msg']}.") from None


@dataclass(frozen=True)
class Call:
    visit: Visit
    lives: Lives
    record: Record
    session: SessionCalls
    query: dict[str, str]
    upload_bytes: int

    @property
    def user(self) -> str:
        """Without root there is only one, and it goes by E2B's default name."""
        scheme, _, login = self.visit.headers.get("authorization", "").partition(" ")
        name = self.query.get("username", "")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                name = base64.b64decode(login).decode().partition(":")[0]
        if name not in ("", USER) and not self.record.settings.has_root:
            raise not_offered(f"the user {name[:100]} in this template", "An admin can give it the privileges Root.")
        return name or USER

    @property
    def account(self) -> str | None:
        """The user, as the runner is told."""
        user = self.user
        return user if self.record.settings.has_root else None

    def resolve(self, path: str) -> str:
        home = {USER: HOME, "root": "/root"}.get(self.user, f"/home/{self.user}")
        return posixpath.normpath(posixpath.join(home, f".{path[1:]}" if f"{path}/".startswith("~/") else path))

    @property
    def timeout_seconds(self) -> float | None:
        text = self.visit.headers.get("connect-timeout-ms", "")
        return int(text) / 1000 if text.isascii() and text.isdecimal() and len(text) <= 10 and int(text) else None

    async def pieces(self) -> AsyncIterator[bytes]:
        has_more = True
        while has_more:
            message = await self.visit.receive()
            has_more = message.get("more_body", False)
            yield message.get("body", b"")

    async def read(self, model: type[Parsed]) -> Parsed:
        return parse(model, b"".join([piece async for piece in self.pieces()]))

    async def messages(self, model: type[Parsed]) -> AsyncGenerator[Parsed, None]:
        pending = bytearray()
        async for piece in self.pieces():
            pending += piece
            while len(pending) >= ENVELOPE.size:
                flags, length = ENVELOPE.unpack_from(pending)
                if flags or length > limits.BODY_BYTES:
                    raise invalid(f"A message is compressed, or over {limits.BODY_BYTES} bytes.")
                if len(pending) < (end := ENVELOPE.size + length):
                    break
                yield parse(model, bytes(pending[ENVELOPE.size : end]))
                del pending[:end]
                # A piece can hold very many messages, and other requests must get their turn.
                await asyncio.sleep(0)
        if pending:
            raise invalid("The last message is cut short.")

    async def only_message(self, model: type[Parsed]) -> Parsed:
        async with aclosing(self.messages(model)) as messages:
            if (first := await anext(messages, None)) is None or await anext(messages, None) is not None:
                raise invalid("The request must have one message.")
        return first

    async def answer(self, body: object, status: int = 200) -> None:
        await self.visit.answer(status, json.dumps(body).encode(), {"content-type": "application/json"})

    async def write(self, media_type: str, data: bytes, *, more: bool = True) -> None:
        """The first write begins the answer."""
        if not self.visit.answered_at:
            headers = [(b"content-type", media_type.encode()), (b"x-accel-buffering", b"no")]
            await self.visit.send({"type": "http.response.start", "status": 200, "headers": headers})
        await self.visit.send({"type": "http.response.body", "body": data, "more_body": more})

    async def stream(self, work: Callable[[Send], Awaitable[object]], keep_alive: Object | None) -> None:
        async def send(message: Object) -> None:
            await self.write(STREAM, _enveloped(message))

        async def beat() -> None:
            while True:
                await asyncio.sleep(KEEP_ALIVE_SECONDS)
                if keep_alive and self.visit.answered_at:
                    await send(keep_alive)

        async def run() -> None:
            try:
                async with asyncio.timeout(self.timeout_seconds):
                    await work(send)
            except TimeoutError:
                raise deadline_exceeded() from None

        # Connect has each error of a stream as its last message. The gate sends that.
        self.visit.last_event = lambda error: _enveloped({"error": error}, END_OF_STREAM)
        try:
            await first_of(run(), beat())
        except SandboxError:
            await self.write(STREAM, b"")
            raise
        await self.write(STREAM, _enveloped({}, END_OF_STREAM), more=False)


def _enveloped(message: Object, flags: int = 0) -> bytes:
    data = json.dumps(message).encode()
    return ENVELOPE.pack(flags, len(data)) + data


def deadline_exceeded() -> SandboxError:
    return InvalidRequestError("DeadlineExceeded", "The call has reached its timeout")
