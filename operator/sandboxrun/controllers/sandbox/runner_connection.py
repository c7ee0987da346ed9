"""Keeps an exec to one runner open, and sends it our requests again after each reconnect."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from sandboxrun import kube
from sandboxrun.api.quantity import millicores
from sandboxrun.api.run_status import Limits
from sandboxrun.common.constants import CONTAINER, KIB, MIB, Object
from sandboxrun.core.egress.proxy_settings import ProxyAccess, Request
from sandboxrun.core.names import BRIDGE_COMMAND
from sandboxrun.core.sandbox.sandboxes import Channel
from sandboxrun.kube.api import LONGEST_RETRY_AFTER_SECONDS
from sandboxrun.kube.clock import monotonic, now
from sandboxrun.kube.exec import ExecClient, ExecError, ExecStream
from sandboxrun.protocol.frames import Decoder, Frame, Kind, ProtocolError
from sandboxrun.protocol.runner import OpenRequest, PrepareRequest, StartRequest
from sandboxrun.protocol.transcript import Transcript

EARLY_TRY_SECONDS = (0.2, 0.1, 0.1, 0.2)
FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 2.0
# A rate well above what an honest runner sends. It bounds code that writes to the bridge itself.
BYTES_PER_SECOND = MIB
BURST_BYTES = 4 * MIB
FRAME_COST_BYTES = KIB
# How often a redial checks that the API server answers, and how long it waits for each answer.
PROBE_INTERVAL_SECONDS = 0.5
PROBE_SECONDS = 2
# While only exec fails and the API server answers, deadlines are postponed for this long at most.
LONGEST_EXEC_OUTAGE = timedelta(minutes=5)


class RateLimiter:
    """Slows the reading of one sandbox, so that it cannot take the operator's CPU from the others."""

    def __init__(self) -> None:
        self._paid_until = 0.0

    async def spend(self, cost: int) -> None:
        clock = monotonic()
        self._paid_until = max(self._paid_until, clock - BURST_BYTES / BYTES_PER_SECOND) + cost / BYTES_PER_SECOND
        if self._paid_until > clock + 0.05:
            await asyncio.sleep(self._paid_until - clock)


class RunnerConnection:
    def __init__(
        self,
        api: kube.Api,
        execs: ExecClient,
        on_node: Callable[[str, int], None],
        pod: Object,
        proxy_access: Callable[[], ProxyAccess | None],
        on_change: Callable[[], None],
    ) -> None:
        self.transcript = Transcript()
        self.channel = Channel(last_outage_at=now())
        self.on_change = on_change
        self._api, self._execs, self._on_node = api, execs, on_node
        self._namespace, self._pod_name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        self._node_name = pod["spec"]["nodeName"]
        self._limiter, self._proxy_access = RateLimiter(), proxy_access
        # Our requests. They are sent in this order, once on each connection, and the runner acts on each only once.
        self._requests: dict[Kind, Frame] = {}
        self._has_requests = asyncio.Event()
        self._running = asyncio.Event()
        # The exec, the read of the node, and after a redial the probe of the API server. Empty once closed.
        self._tasks = [asyncio.create_task(self._stay_connected()), asyncio.create_task(self._read_node())]

    def prepare(self, request: PrepareRequest) -> None:
        self._queue_request(Frame.of(Kind.PREPARE, self._addressed(request)))

    def open_session(self, request: OpenRequest) -> None:
        self._queue_request(Frame.of(Kind.OPEN, self._addressed(request)))

    def save(self, save_id: str) -> None:
        self._queue_request(Frame(Kind.SAVE, save_id.encode()))

    def start(self, request: StartRequest) -> None:
        self._expect(
            request.run_uid, self.transcript.instance, request.limits, len(request.batch.cases) if request.batch else 0
        )
        self._queue_request(Frame.of(Kind.START, self._addressed(request)))
        self.channel = replace(self.channel, requested_at=now())

    def resume(self, run_uid: str, instance: str, limits: Limits, case_count: int) -> None:
        """Follows a run that an earlier leader began. It reconnects, since only a new connection replays the output."""
        self._expect(run_uid, instance, limits, case_count)
        self.channel = replace(self.channel, state=None, connected=False, last_outage_at=now())
        self._reconnect()

    def _addressed(self, request: Request) -> Request:
        """Adds the ID of the runner instance that was proven. Any other instance refuses the request."""
        fields: Object = {"instance": self.transcript.instance}
        if request.trust and (access := self._proxy_access()):
            request = access.added_to(request)
            # A warm Pod has had these 200 KiB with its preparation.
            fields |= {"trust": None} if self.channel.was_warm else {}
        return request.model_copy(update=fields)

    def _expect(self, run_uid: str, instance: str, limits: Limits, case_count: int) -> None:
        self.transcript.expect(run_uid, instance, limits, case_count)
        self._requests.clear()
        self.channel = replace(
            self.channel, result=None, requested_at=None, started_at=None, cancelled_at=None, redialled_at=None
        )

    def note_running(self) -> None:
        """Notes that the kubelet reports the container as running. Until then, a failure to connect means nothing."""
        if not self._running.is_set():
            self._running.set()
            if not self.channel.state:
                self.channel = replace(self.channel, last_outage_at=now())

    def cancel(self, run_uid: str) -> None:
        self._queue_request(Frame(Kind.CANCEL, run_uid.encode()))
        if run_uid == self.transcript.run_uid:
            self.channel = replace(self.channel, cancelled_at=now())

    def redial(self) -> None:
        self._reconnect()
        self.channel = replace(self.channel, redialled_at=now(), redialling=True)
        if self._tasks and all(probe.done() for probe in self._tasks[2:]):
            self._tasks[2:] = [asyncio.create_task(self._probe_while_redialling())]

    async def _probe_while_redialling(self) -> None:
        """An exec that does not open can mean a dead node, or an outage of the API. Only the first may end a run."""
        await asyncio.sleep(PROBE_INTERVAL_SECONDS)
        while self.channel.redialling or not self.channel.connected:
            if not await self._api_answers():
                self._publish(replace(self.channel, last_outage_at=now()))
            await asyncio.sleep(PROBE_INTERVAL_SECONDS)

    async def _api_answers(self) -> bool:
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await self._api.get(kube.PODS, self._namespace, self._pod_name)
        except TimeoutError:
            return False
        except kube.ApiError as error:
            return error.is_refusal
        return True

    def _reconnect(self) -> None:
        if self._tasks:
            self._tasks[0].cancel()
            self._tasks[0] = asyncio.create_task(self._stay_connected())

    def stop_runner(self) -> None:
        self._queue_request(Frame(Kind.EXIT))

    def close(self) -> None:
        """Closes the connection. The transcript stays readable."""
        while self._tasks:
            self._tasks.pop().cancel()

    def _queue_request(self, frame: Frame) -> None:
        self._requests[Kind(frame.kind)] = frame
        self._has_requests.set()

    def _publish(self, channel: Channel) -> None:
        if channel != self.channel:
            self.channel = channel
            self.on_change()

    async def _read_node(self) -> None:
        """Reads the node's boot ID for each Pod. After a reboot, a cached one would let a runc Pod pass the proof."""
        while self.channel.node_boot_id is None:
            try:
                node = await self._api.get(kube.NODES, "", self._node_name) or {}
                status = node.get("status", {})
                self._on_node(self._node_name, math.ceil(millicores(status.get("capacity", {}).get("cpu", "2")) / 1000))
                boot_id = status.get("nodeInfo", {}).get("bootID", "")
                self._publish(replace(self.channel, node_boot_id=boot_id))
            except kube.ApiError as error:
                self._publish(replace(self.channel, error=str(error)))
                await asyncio.sleep(LONGEST_RETRY_SECONDS)

    async def _stay_connected(self) -> None:
        for pause in EARLY_TRY_SECONDS:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._running.wait(), pause)
            if self._running.is_set() or self.channel.fault:
                break
            await self._connect()
        await self._running.wait()
        pause = FIRST_RETRY_SECONDS
        while not self.channel.fault:
            await self._connect()
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, LONGEST_RETRY_SECONDS)

    async def _connect(self) -> None:
        try:
            async with self._execs.open(self._namespace, self._pod_name, CONTAINER, BRIDGE_COMMAND) as stream:
                if self.channel.redialling:
                    # The runner's time to answer counts from the opening of the exec, however long that took.
                    self._publish(replace(self.channel, redialling=False, redialled_at=now()))
                await self._read(stream)
            raise ExecError("the channel closed")
        except ExecError as error:
            since = self.channel.disconnected_at or now()
            if error.api_unreachable and now() - since < LONGEST_EXEC_OUTAGE:
                is_outage = True
            else:
                is_outage = (error.api_unreachable or error.is_unanswered) and not await self._api_answers()
            last_outage_at = now() if is_outage else self.channel.last_outage_at
            self._publish(
                replace(
                    self.channel,
                    connected=False,
                    disconnected_at=since,
                    error=str(error),
                    last_outage_at=last_outage_at,
                )
            )
            await asyncio.sleep(min(error.retry_after, LONGEST_RETRY_AFTER_SECONDS))

    async def _read(self, stream: ExecStream) -> None:
        decoder, writer = Decoder(), asyncio.create_task(self._write(stream))
        try:
            async for data in stream:
                await self._limiter.spend(len(data) + FRAME_COST_BYTES)
                for frame in decoder.feed(data):
                    self._take_frame(frame)
                    await self._limiter.spend(FRAME_COST_BYTES)
        except ProtocolError as error:
            self._publish(replace(self.channel, fault=str(error)))
        finally:
            writer.cancel()

    def _take_frame(self, frame: Frame) -> None:
        heard, before = self.transcript, self.channel
        heard.take(frame)
        if frame.kind not in (Kind.STATE, Kind.RESULT):
            return
        if heard.started or heard.result:
            # Drop the start request: it may hold secrets and megabytes, and is never needed again.
            self._requests.pop(Kind.START, None)
            self._has_requests.set()
        self._publish(
            replace(
                before,
                connected=True,
                disconnected_at=None,
                was_warm=before.was_warm or bool(heard.state and heard.state.warmup == "ready"),
                first_heard_at=before.first_heard_at or now(),
                proven_at=before.proven_at or (now() if heard.state and heard.state.network == "proven" else None),
                started_at=before.started_at or (now() if heard.started else None),
                state=heard.state,
                result=heard.result,
            )
        )

    async def _write(self, stream: ExecStream) -> None:
        sent: list[Frame] = []
        # The listening side notices a broken connection, and reconnects.
        with suppress(ConnectionError):
            while True:
                if not self._api.may_write():
                    await asyncio.sleep(FIRST_RETRY_SECONDS)
                    self._note_pause()
                    continue
                self._has_requests.clear()
                unsent = b"".join(frame.encode() for frame in self._requests.values() if frame not in sent)
                sent = list(self._requests.values())
                if unsent:
                    await stream.send(unsent)
                else:
                    await self._has_requests.wait()

    def _note_pause(self) -> None:
        """Without the Lease we send nothing. That time must not count against code that is still to be sent."""
        requested_at = now() if Kind.START in self._requests else self.channel.requested_at
        self.channel = replace(self.channel, last_outage_at=now(), requested_at=requested_at)
