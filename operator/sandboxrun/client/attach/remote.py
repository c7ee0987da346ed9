"""A SandboxSession as one client sees it: its latest state, and the way to start operations in it."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from sandboxrun.client.attach.attachment import Attachment
from sandboxrun.client.attach.messages import json_frame
from sandboxrun.client.attach.operation import BrokenOffError, Operation
from sandboxrun.client.attach.pool import AttachmentPool, Traffic
from sandboxrun.client.errors import (
    InvalidRequestError,
    NotFoundError,
    NotStartedError,
    PermissionDeniedError,
    SandboxError,
    SandboxLostError,
)
from sandboxrun.client.kube.cluster import SESSIONS, Cluster
from sandboxrun.client.options import Progress
from sandboxrun.common.constants import MIB, Object
from sandboxrun.protocol.frames import STREAM_HEADER, Kind

# The kubelet reports a dead container up to two seconds late.
VERDICT_PATIENCE_SECONDS = 4
RESULT_GRACE_SECONDS = 15
# The runner's limit on the start of the template of cases.
TEMPLATE_SECONDS = 60
MAX_REQUEST_BYTES = 16 * MIB - STREAM_HEADER.size


def phase_of(stored: Object) -> str:
    """The session's phase, which counts as Pending until the operator has seen the latest edit."""
    status = stored.get("status", {})
    current = status.get("observedGeneration") == stored["metadata"]["generation"]
    return str(status["phase"]) if current or status.get("phase") == "Ended" else "Pending"


def is_stalled(stored: Object) -> bool:
    status = stored.get("status", {})
    stalled = any((each["type"], each["status"]) == ("Stalled", "True") for each in status.get("conditions", []))
    return stalled and status["observedGeneration"] == stored["metadata"]["generation"]


def _pod_loss(stored: Object) -> str:
    """The reason of a session that the loss of its Pod has suspended, and otherwise nothing."""
    status = stored.get("status", {})
    is_suspended = status.get("phase") == "Suspended"
    return str(status["reason"]) if is_suspended and status["reason"] not in ("Suspended", "IdleTimeout") else ""


def _is_asleep(stored: Object) -> bool:
    """True of a session that was suspended for idleness, and that use should wake."""
    is_idle = phase_of(stored) == "Suspended" and stored["status"]["reason"] == "IdleTimeout"
    return is_idle and not stored["spec"].get("suspend")


class RemoteSession:
    """`pool` returns the attachments that the client shares among all its handles to this session."""

    def __init__(
        self, cluster: Cluster, stored: Object, progress: Progress, pool: Callable[[], AttachmentPool]
    ) -> None:
        self.cluster, self.stored, self.name = cluster, stored, str(stored["metadata"]["name"])
        self.progress, self._pool, self._wakes = progress, pool, True

    def without_waking(self) -> "RemoteSession":
        """A handle whose use leaves a session that was suspended for idleness as it is."""
        other = copy.copy(self)
        other._wakes = False
        return other

    async def settle(self, seconds: int | None = None) -> str:
        """Wait until the session is no longer Pending, and return its phase."""

        def is_settled(stored: Object) -> bool:
            if not (settled := phase_of(stored) != "Pending" or is_stalled(stored)):
                self.progress(stored.get("status", {}).get("message") or "Waiting for the operator.")
            return settled

        try:
            self.stored = await self.cluster.wait(SESSIONS, self.stored, is_settled, seconds or None)
        finally:
            self.progress("")
        return phase_of(self.stored)

    async def await_ready(self, seconds: int | None = None) -> None:
        if await self.settle(seconds) == "Suspended" and _is_asleep(self.stored) and self._wakes:
            await self._wake()
            await self.settle(seconds)
        if (phase := phase_of(self.stored)) == "Suspended":
            cause = f" after the loss of its Pod ({loss})" if (loss := _pod_loss(self.stored)) else ""
            message = f"The session is suspended{cause}. Resume it with: sandboxrun session resume {self.name}"
            raise NotStartedError(phase, message)
        if phase != "Ready":
            status = self.stored.get("status", {})
            if phase == "Pending" and not is_stalled(self.stored):
                raise NotStartedError("StartTimedOut", f"Not started within {seconds} s. {status.get('message', '')}")
            ended = f"The session {self.name} has ended: " if status.get("startTime") and phase == "Ended" else ""
            raise NotStartedError(status["reason"], ended + status["message"])

    async def refresh(self) -> None:
        """Read the session again, and wait until it is ready."""
        self.stored = await self.cluster.get_again(SESSIONS, self.stored)
        await self.await_ready()

    async def _wake(self) -> None:
        """Any edit of the spec wakes it. The precondition keeps ours from undoing another client's."""
        version = {"resourceVersion": self.stored["metadata"]["resourceVersion"]}
        edit = {"metadata": version, "spec": {"suspend": None if "suspend" in self.stored["spec"] else False}}
        try:
            self.stored = await self.cluster.request("PATCH", self.cluster.path(SESSIONS, self.name), edit)
        except PermissionDeniedError:
            # A session's token cannot edit it. The caller is told how to resume it.
            return
        except InvalidRequestError:
            self.stored = await self.cluster.get_again(SESSIONS, self.stored)

    @asynccontextmanager
    async def operate(self, request: Object) -> AsyncIterator[Operation]:
        """Send a request, exactly once. Leaving the block before the operation's end kills its processes."""
        frame = json_frame(Kind.REQUEST, request)
        if len(frame.payload) > MAX_REQUEST_BYTES:
            raise InvalidRequestError("Invalid", "The code, stdin and files are over 12 MiB. Use upload or write.")
        attachment, operation = await self._pool().start(Traffic.of(request), frame, self._attach)
        operation.patience = _patience(request, attachment)
        operation.is_queued = attachment.multiplexes and request.get("reportStart", False)
        operation.may_drop_output = request["operation"] in ("run", "case", "follow")
        overdue = None
        if request["operation"] in ("run", "case") and operation.patience:
            # By then the runner has moved on. A stuck listener could keep us from noticing, and block all later runs.
            overdue = asyncio.get_running_loop().call_later(operation.patience, operation.yield_turn)
        try:
            yield operation
        except BrokenOffError as error:
            raise await self._explain(SandboxLostError, error) from None
        finally:
            operation.close()
            if overdue:
                overdue.cancel()

    def close(self) -> None:
        self._pool().close_idle()

    async def _attach(self) -> Attachment:
        for is_last_try in (False, True):
            if is_last_try or phase_of(self.stored) != "Ready":
                self.stored = await self.cluster.get_again(SESSIONS, self.stored)
            await self.await_ready()
            try:
                return await Attachment.open(self.cluster, self.stored)
            except BrokenOffError as error:
                failure = error
        raise await self._explain(NotStartedError, failure)

    async def _explain(self, kind: type[SandboxError], error: BrokenOffError) -> SandboxError:
        """Ask the session's status why a connection failed."""
        self.close()
        try:
            self.stored = await self.cluster.get_again(SESSIONS, self.stored)
            self.stored = await self.cluster.wait(
                SESSIONS, self.stored, lambda stored: phase_of(stored) != "Ready", VERDICT_PATIENCE_SECONDS
            )
        except NotFoundError:
            return kind("SandboxLost", f"The session {self.name} was deleted.")
        if self.stored["spec"].get("suspend") or _is_asleep(self.stored):
            return kind("Suspended", f"The session {self.name} was suspended.")
        if loss := _pod_loss(self.stored):
            return kind(loss, f"The session {self.name} has lost its Pod: {self.stored['status']['message']}")
        if phase_of(self.stored) != "Ended":
            return kind("ConnectionLost", f"The session {self.name} lives, but {error}.")
        status = self.stored["status"]
        return kind(status["reason"], f"The session {self.name} has ended: {status['message']}")


def _patience(request: Object, attachment: Attachment) -> float | None:
    """How long to wait for the runner, which enforces the timeout but can be stopped by the code.

    A run gets twice its timeout, because it may first wait that long behind another client's run.
    """
    timeout = request.get("job", {}).get("limits", {}).get("timeoutSeconds")
    if request["operation"] == "run":
        return 2 * int(timeout or attachment.default_timeout) + RESULT_GRACE_SECONDS
    if request["operation"] == "case":
        # The wait for its turn, and a compiler, may each take the session's timeout.
        before = 2 * attachment.default_timeout + TEMPLATE_SECONDS
        return before + int(request["case"]["limits"]["wallMs"]) / 1000 + RESULT_GRACE_SECONDS
    # A spawn answers at its start, which its timeout says nothing about.
    return timeout + RESULT_GRACE_SECONDS if timeout and request["operation"] != "spawn" else None
