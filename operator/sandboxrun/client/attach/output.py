"""Hands a sandbox's output to the caller's listeners, or keeps it."""

from collections.abc import Iterable
from dataclasses import replace

from sandboxrun.client.results import RunResult
from sandboxrun.common.constants import MIB, Object
from sandboxrun.protocol.frames import Frame, Kind

# Without a listener, code that prints without end must not fill the caller's memory.
MAX_KEPT_BYTES = 64 * MIB


class Output:
    def __init__(self, options: Object) -> None:
        self._listeners = {Kind.OUT.value: options.get("on_stdout"), Kind.ERR.value: options.get("on_stderr")}
        self._kept = {kind: bytearray() for kind in self._listeners}

    def take(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            if listener := self._listeners.get(frame.kind):
                listener(frame.payload)
            elif (kept := self._kept.get(frame.kind)) is not None and len(kept) <= MAX_KEPT_BYTES:
                kept += frame.payload

    def added_to(self, result: RunResult) -> RunResult:
        stdout, stderr = self._kept.values()
        return replace(
            result,
            stdout_bytes=bytes(stdout[:MAX_KEPT_BYTES]),
            stderr_bytes=bytes(stderr[:MAX_KEPT_BYTES]),
            stdout_truncated=len(stdout) > MAX_KEPT_BYTES,
            stderr_truncated=len(stderr) > MAX_KEPT_BYTES,
        )
