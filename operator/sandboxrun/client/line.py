"""The way into one session: as many attachments as there are operations at once."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from sandboxrun.client.attach.messages import checked
from sandboxrun.client.errors import (
    InvalidRequestError,
    NotFoundError,
    NotStartedError,
    SandboxError,
    SandboxLostError,
    TransferError,
)
from sandboxrun.client.interrupts import scope
from sandboxrun.client.kube.cluster import SESSIONS, Cluster
from sandboxrun.common.constants import Object
from sandboxrun.protocol.frames import Kind

if TYPE_CHECKING:
    from sandboxrun.client.attach.attachment import Attachment, Operation

# The kubelet reports a dead container up to two seconds late.
VERDICT_PATIENCE_SECONDS = 4
# Each one's threads count against the sandbox's process limit.
MAX_IDLE_ATTACHMENTS = 2
RESULT_GRACE_SECONDS = 15
# Linux's numbers, wherever the client runs.
ENOENT, EFBIG, ENOSPC = 2, 27, 28
Progress = Callable[[str], object]


def phase_of(stored: Object) -> str:
    """Pending until the operator has seen the latest edit."""
    status = stored.get("status", {})
    current = status.get("observedGeneration") == stored["metadata"]["generation"]
    return str(status["phase"]) if current or status.get("phase") == "Ended" else "Pending"


def _is_stalled(stored: Object) -> bool:
    status = stored.get("status", {})
    stalled = any((each["type"], each["status"]) == ("Stalled", "True") for each in status.get("conditions", []))
    return stalled and status["observedGeneration"] == stored["metadata"]["generation"]


class Line:
    def __init__(self, cluster: Cluster, stored: Object, progress: Progress) -> None:
        self.cluster, self.stored, self.name = cluster, stored, str(stored["metadata"]["name"])
        self._progress = progress
        self._idle: list[Attachment] = []

    def settle(self, seconds: int | None = None) -> str:
        """Waits until the session is no longer Pending, and returns its phase."""

        def is_settled(stored: Object) -> bool:
            self._progress(stored.get("status", {}).get("message") or "Waiting for the operator.")
            return phase_of(stored) != "Pending" or _is_stalled(stored)

        try:
            self.stored = self.cluster.wait(SESSIONS, self.stored, is_settled, seconds)
        finally:
            self._progress("")
        return phase_of(self.stored)

    def await_ready(self, seconds: int | None = None) -> None:
        if (phase := self.settle(seconds)) == "Suspended":
            message = f"The session is suspended. Resume it with: sandboxrun session resume {self.name}"
            raise NotStartedError(phase, message)
        if phase != "Ready":
            status = self.stored["status"]
            if phase == "Pending" and not _is_stalled(self.stored):
                raise NotStartedError("StartTimedOut", f"Not started within {seconds} s. {status.get('message', '')}")
            ended = f"The session {self.name} has ended: " if status.get("startTime") and phase == "Ended" else ""
            raise NotStartedError(status["reason"], ended + status["message"])

    @contextmanager
    def operate(self, request: Object) -> Iterator["Operation"]:
        """A request is never sent twice. Leaving before the end ends the operation's processes."""
        # Only here, as a plain run has no use for a WebSocket library.
        from sandboxrun.client.attach.attachment import MAX_REQUEST_BYTES, BrokenOffError, Operation, json_frame

        frame = json_frame(Kind.REQUEST, request)
        if len(frame.payload) > MAX_REQUEST_BYTES:
            raise InvalidRequestError("Invalid", "The code, stdin and files are over 12 MiB. Use upload or write.")
        attachment, operation = self._take(), None
        try:
            with scope().waiting(attachment.hang_up):
                operation = Operation(attachment, frame, _patience(request, attachment))
                yield operation
        except BrokenOffError as error:
            raise self._explain(SandboxLostError, error) from None
        finally:
            if operation:
                operation.hang_up()
                operation.finish()
            if operation and operation.answer is not None and len(self._idle) < MAX_IDLE_ATTACHMENTS:
                self._idle.append(attachment)
            else:
                attachment.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self) -> "Attachment":
        from sandboxrun.client.attach.attachment import Attachment, BrokenOffError

        with suppress(IndexError):
            while not (attachment := self._idle.pop()).is_usable():
                attachment.close()
            return attachment
        for is_last_try in (False, True):
            if is_last_try or phase_of(self.stored) != "Ready":
                self._refresh()
            self.await_ready()
            try:
                return Attachment(
                    self.cluster, self.stored["status"]["sandbox"]["podName"], self.stored["metadata"]["uid"]
                )
            except BrokenOffError as error:
                failure = error
        raise self._explain(NotStartedError, failure)

    def _refresh(self) -> None:
        fresh = self.cluster.get(SESSIONS, self.name)
        if fresh["metadata"]["uid"] != self.stored["metadata"]["uid"]:
            raise NotFoundError("NotFound", f"SandboxSession {self.name} was deleted.")
        self.stored = fresh

    def _explain(self, kind: type[SandboxError], error: Exception) -> SandboxError:
        self.close()
        try:
            self._refresh()
            self.stored = self.cluster.wait(
                SESSIONS, self.stored, lambda stored: phase_of(stored) != "Ready", VERDICT_PATIENCE_SECONDS
            )
        except NotFoundError:
            return kind("SandboxLost", f"The session {self.name} was deleted.")
        if self.stored["spec"].get("suspend"):
            return kind("Suspended", f"The session {self.name} was suspended.")
        if phase_of(self.stored) != "Ended":
            return kind("ConnectionLost", f"The session {self.name} lives, but {error}.")
        status = self.stored["status"]
        return kind(status["reason"], f"The session {self.name} has ended: {status['message']}")


def _patience(request: Object, attachment: "Attachment") -> float | None:
    """The code can stop the runner, and its timeout with it. A run may also wait as long for its turn."""
    timeout = request.get("job", {}).get("limits", {}).get("timeoutSeconds")
    if request["operation"] == "run":
        return 2 * int(timeout or attachment.default_timeout) + RESULT_GRACE_SECONDS
    return timeout + RESULT_GRACE_SECONDS if timeout else None


def raise_for_answer(answer: Object | None) -> Object:
    """Returns the answer's result, if it has one."""
    if text := checked(answer, "error", ""):
        number = checked(answer, "errno", 0)
        if number == ENOENT:
            raise NotFoundError("NotFound", f"In the sandbox: {text}.")
        hint = " Ask for more scratch, and memory to hold it, or for more storage." if number in (EFBIG, ENOSPC) else ""
        raise TransferError("TransferFailed", f"In the sandbox: {text}.{hint}")
    return checked(answer, "result", {})


def local_error(error: OSError) -> TransferError:
    place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
    return TransferError("TransferFailed", f"{place}{error.strerror or error}.")
