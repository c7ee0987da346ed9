"""Calls on single files and folders, which start no process. The runner's session/entries.go has the actions."""

from collections.abc import AsyncGenerator

from sandboxrun.client.attach.inputs import input_frames
from sandboxrun.client.attach.messages import parse_message, raise_for_answer
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.errors import protocol_error
from sandboxrun.client.options import Input
from sandboxrun.common.constants import MIB, Object

MAX_LINE_BYTES = MIB


async def answers(
    remote: RemoteSession, entries: Object, *, content: Input | None = None, **fields: object
) -> AsyncGenerator[tuple[Object, int], None]:
    """Each message of the answer, with its size. `fields` are the request's `path`, `id` and `follow`."""
    rest = b""
    async with remote.operate({"operation": "entries", "entries": entries} | fields) as operation:
        if content is not None:
            operation.feed(input_frames(content))
        while frames := await operation.read():
            *lines, rest = b"".join([rest, *(frame.payload for frame in frames)]).split(b"\n")
            if len(rest) > MAX_LINE_BYTES:
                raise protocol_error("a line that is too long")
            for line in lines:
                yield parse_message(line), len(line)
    raise_for_answer(operation.answer)


async def answer(remote: RemoteSession, entries: Object, *, content: Input | None = None, **fields: object) -> Object:
    """For an action that has at most one message."""
    last: Object = {}
    async for message, _ in answers(remote, entries, content=content, **fields):
        last = message
    return last
