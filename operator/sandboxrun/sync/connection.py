"""The line to `runner sync` in the sandbox: JSON, one message on each line, bounded in both directions."""

import json
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from sandboxrun import InvalidRequestError, SandboxError, SandboxLostError, Session
from sandboxrun.common.constants import KIB, MIB, RUNNER, WORKSPACE, Object

MAX_LINE_BYTES = MIB
BATCH_BYTES = 256 * KIB
PATIENCE_SECONDS = 120
POLL_SECONDS = 0.5
USAGE_ERROR = 2
DIRTY = b'{"type":"dirty"}'


def malformed(what: str) -> SandboxError:
    return SandboxLostError("ProtocolError", f"The sandbox sent {what}, so the live folder has stopped.")


class Connection:
    """`on_change` is called when the sandbox has news, and when the line breaks."""

    def __init__(self, session: Session, on_change: Callable[[], object]) -> None:
        self._on_change = on_change
        self._outgoing: queue.Queue[bytes] = queue.Queue(8)
        self._incoming: queue.Queue[list[bytes]] = queue.Queue(32)
        self._unsent, self._partial = bytearray(), b""
        self._lines: Iterator[bytes] = iter(())
        self._failure: SandboxError | None = None
        self._has_answered = False
        threading.Thread(target=self._run, args=[session], daemon=True).start()

    def send(self, message: Object) -> None:
        """A message may wait here until the next `receive`."""
        self._unsent += json.dumps(message).encode() + b"\n"
        if len(self._unsent) >= BATCH_BYTES:
            self._flush()

    def receive(self) -> Object:
        self._flush()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (line := next(self._lines, None)) is None:
            with suppress(queue.Empty):
                self._lines = iter(self._incoming.get(timeout=POLL_SECONDS))
            self._check(deadline)
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(line), dict):
                return message
        raise malformed("a line that is not a message")

    def close(self) -> None:
        self._failure = self._failure or SandboxLostError("ConnectionLost", "The connection was closed.")
        with suppress(queue.Full):
            self._outgoing.put_nowait(b"")
        with suppress(queue.Full):
            self._incoming.put_nowait([])

    def _check(self, deadline: float) -> None:
        if self._failure:
            raise self._failure
        if time.monotonic() > deadline:
            raise SandboxLostError("ConnectionLost", f"The sandbox has not answered for {PATIENCE_SECONDS} s.")

    def _flush(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._unsent:
            self._check(deadline)
            with suppress(queue.Full):
                self._outgoing.put(bytes(self._unsent), timeout=POLL_SECONDS)
                self._unsent.clear()

    def _pieces(self) -> Iterator[bytes]:
        while not self._failure and (piece := self._outgoing.get()):
            yield piece

    def _take(self, piece: bytes) -> None:
        self._has_answered = True
        *lines, self._partial = (self._partial + piece).split(b"\n")
        if len(self._partial) > MAX_LINE_BYTES:
            raise malformed("a line that is too long")
        if DIRTY in lines:
            self._on_change()
        lines = [line for line in lines if line != DIRTY]
        while lines:
            if self._failure:
                raise self._failure
            with suppress(queue.Full):
                self._incoming.put(lines, timeout=POLL_SECONDS)
                return

    def _run(self, session: Session) -> None:
        failure: SandboxError
        try:
            result = session.exec([RUNNER, "sync", WORKSPACE], stdin=self._pieces(), on_stdout=self._take)
            failure = SandboxLostError("ConnectionLost", f"Its helper has ended. {result.message} {result.stderr}")
            if result.exit_code == USAGE_ERROR and not self._has_answered:
                failure = InvalidRequestError("Invalid", "This session's runner is too old for a live folder.")
        except SandboxError as error:
            failure = error
        self._failure = self._failure or failure
        self.close()
        self._on_change()
