"""Reads a run's output: from its status once it has ended, and before that from its Pod's log or its session."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sandboxrun.client.attach.messages import parse_message
from sandboxrun.client.attach.operation import Operation
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls.run_status import kept_bytes
from sandboxrun.client.calls.runs import wait_for
from sandboxrun.client.errors import InvalidRequestError, NotFoundError, PermissionDeniedError
from sandboxrun.client.kube.cluster import RUNS, Cluster
from sandboxrun.client.options import Listener, Progress
from sandboxrun.client.results import RunInfo
from sandboxrun.client.runtime.bridge import caller
from sandboxrun.common.constants import CONTAINER, MIB, Object
from sandboxrun.common.wording import describe_cut
from sandboxrun.protocol.frames import OFFSET, Frame, Kind

# A session's runner has replayed all the output that it holds by this time.
REPLAY_SECONDS = 0.5
# That output is meant for a status, so it is smaller than etcd's limit.
MAX_REPLAY_BYTES = 2 * MIB


class LogReader:
    def __init__(
        self,
        cluster: Cluster,
        find_session: Callable[[str], Awaitable[RemoteSession]],
        progress: Progress,
        listeners: tuple[Listener, Listener],
        on_notice: Callable[[str], object] | None,
    ) -> None:
        self._cluster, self._find_session, self._progress = cluster, find_session, progress
        self._listeners = dict(zip((Kind.STDOUT.value, Kind.STDERR.value), listeners, strict=True))
        self._on_notice = on_notice
        # The offset up to which each stream has been passed on.
        self._positions = dict.fromkeys(self._listeners, 0)
        self._session_is_on_our_run = False

    async def read(self, run: Object, *, follow: bool) -> None:
        if follow:
            run = await wait_for(self._cluster, run, self._progress, _has_left_the_queue)
        if (info := RunInfo(run)).started and not info.ended:
            await (self._read_session if "sessionName" in run["spec"] else self._read_pod_log)(run, follow)
            if any(self._positions.values()):
                return
            run = await (wait_for(self._cluster, run, self._progress) if follow else self._cluster.get(RUNS, info.name))
        await self._read_status(run.get("status", {}))

    async def _read_status(self, status: Object) -> None:
        streams = {Kind.STDOUT: "stdout", Kind.STDERR: "stderr"}
        for kind, name in streams.items():
            await self._pass_on(kind, kept_bytes(status, name))
        for name in streams.values():
            if status.get(f"{name}Truncated"):
                await self._notice(describe_cut(name, status.get(f"{name}Bytes")))
        if "startTime" not in status:
            await self._notice(f"The code has not started. {status.get('message', '')}")

    async def _read_pod_log(self, run: Object, follow: bool) -> None:
        pod = self._cluster.path("pods", run["status"]["sandbox"]["podName"], "/api/v1")
        try:
            async with self._cluster.stream(f"{pod}/log?container={CONTAINER}&follow={follow}") as log:
                while True:
                    try:
                        piece = await log.read(None)
                    except OSError as error:
                        raise self._cluster.unreachable(error) from None
                    if not piece:
                        return
                    await self._pass_on(Kind.STDOUT, piece)
        except PermissionDeniedError:
            await self._notice("Without the right to get pods/log, output shows only once the run has ended.")
        except (NotFoundError, InvalidRequestError):
            pass  # The Pod has just gone.

    async def _read_session(self, run: Object, follow: bool) -> None:
        session = await self._find_session(run["spec"]["sessionName"])
        async with session.operate({"operation": "watch"}) as operation:
            await self._watch(operation, run["metadata"]["uid"], follow)

    async def _watch(self, operation: Operation, run_uid: str, follow: bool) -> None:
        """The runner reports on whichever run is its latest, so this returns when it is done with ours."""
        deadline, received = time.monotonic() + REPLAY_SECONDS, 0
        while True:
            left = None if follow and self._session_is_on_our_run else deadline - time.monotonic()
            if not (frames := await _read_within(operation, left)):
                return
            began = time.monotonic()
            for frame in frames:
                was_ours = self._session_is_on_our_run
                if frame.kind == Kind.STATE:
                    self._session_is_on_our_run = parse_message(frame.payload).get("runUID") == run_uid
                if was_ours and (frame.kind == Kind.RESULT or not self._session_is_on_our_run):
                    return
                if was_ours and frame.kind in self._listeners:
                    await self._take_output(frame)
            # The replay waits for a slow listener. Output beyond what a runner can hold is new, and gets no such grace.
            if (received := received + sum(len(frame.payload) for frame in frames)) <= MAX_REPLAY_BYTES:
                deadline += time.monotonic() - began

    async def _take_output(self, frame: Frame) -> None:
        offset = int.from_bytes(frame.payload[: OFFSET.size])
        if offset > self._positions[frame.kind]:
            await self._notice(f"{offset - self._positions[frame.kind]} bytes of output were cut here.")
        self._positions[frame.kind] = offset
        await self._pass_on(frame.kind, frame.payload[OFFSET.size :])

    async def _pass_on(self, kind: int, data: bytes) -> None:
        if data:
            self._positions[kind] += len(data)
            await caller().ask(self._listeners[kind], data)

    async def _notice(self, text: str) -> None:
        if self._on_notice:
            await caller().ask(self._on_notice, text)


async def _read_within(operation: Operation, seconds: float | None) -> list[Frame]:
    """Returns nothing once the time is over."""
    if seconds is None or seconds > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await operation.read()
    return []


def _has_left_the_queue(run: Object) -> bool:
    return RunInfo(run).started or RunInfo(run).ended
