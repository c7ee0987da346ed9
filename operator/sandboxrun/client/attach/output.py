"""Hands a sandbox's output to the caller's listeners, or keeps it."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from sandboxrun.client.attach.operation import Operation
from sandboxrun.client.results import RunResult
from sandboxrun.client.runtime.bridge import caller
from sandboxrun.common.constants import MIB, Object
from sandboxrun.protocol.frames import Frame, Kind

# Without a listener, code that prints without end must not fill the caller's memory.
MAX_KEPT_BYTES = 64 * MIB


class Output:
    def __init__(self, options: Object) -> None:
        self._listeners = {Kind.OUT.value: options.get("on_stdout"), Kind.ERR.value: options.get("on_stderr")}
        self._kept = {kind: bytearray() for kind in self._listeners}

    async def read_from(self, operation: Operation) -> None:
        while frames := await operation.read():
            await self.take(frames)

    async def take(self, frames: Iterable[Frame]) -> None:
        # Frames that arrived together are joined, because each call of a listener crosses to the caller's thread.
        for kind, adjacent in groupby(frames, lambda frame: frame.kind):
            data = b"".join(frame.payload for frame in adjacent)
            if listener := self._listeners.get(kind):
                await caller().ask(listener, data)
            elif (kept := self._kept.get(kind)) is not None and len(kept) <= MAX_KEPT_BYTES:
                kept += data

    def added_to(self, result: RunResult) -> RunResult:
        stdout, stderr = self._kept.values()
        return replace(
            result,
            stdout_bytes=bytes(stdout[:MAX_KEPT_BYTES]),
            stderr_bytes=bytes(stderr[:MAX_KEPT_BYTES]),
            stdout_truncated=len(stdout) > MAX_KEPT_BYTES,
            stderr_truncated=len(stderr) > MAX_KEPT_BYTES,
        )
