"""Creates, observes and deletes sandboxes: Pods with their NetworkPolicy and their runner connection."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus

from sandboxrun import kube
from sandboxrun.api.network import NetworkMode
from sandboxrun.api.run_status import Reason, SandboxInfo
from sandboxrun.common.clashes import policy_name
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.egress.keys import Keys
from sandboxrun.controllers.sandbox.canary import CanaryController
from sandboxrun.controllers.sandbox.runner_connection import RunnerConnection
from sandboxrun.core.sandbox import pod_status, policies
from sandboxrun.core.sandbox.ownership import is_warm, owner_name
from sandboxrun.core.sandbox.pod_builder import PodTemplate, build_pod
from sandboxrun.core.sandbox.sandboxes import Sandbox
from sandboxrun.core.scheduling import tenancy
from sandboxrun.core.spec.shapes import ResolvedShape
from sandboxrun.core.verdicts import Failure, RefusedError, Waiting
from sandboxrun.kube.cache import Cache, namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.exec import ExecClient
from sandboxrun.kube.work_queue import WorkQueue

# How often to ask why a Pod is slow to start. Only its Events say.
WARNING_INTERVAL = timedelta(seconds=5)


@dataclass
class Tracked:
    """What we keep for each sandbox's Pod."""

    runner: RunnerConnection | None = None
    warning: str = ""
    # We have asked for its deletion, which may take effect even after an error.
    is_condemned: bool = False
    warning_due: datetime = field(default_factory=lambda: now() + WARNING_INTERVAL)


def refusal_as_wait(error: kube.ApiError, part: str) -> Waiting:
    """Raises RefusedError for a refusal that will not pass, and any other error again."""
    if not error.is_refusal:
        raise error
    verdict = pod_status.explain_refusal(error.message, part)
    if isinstance(verdict, Failure):
        raise RefusedError(verdict.message, verdict.reason) from None
    return verdict


class Sandboxes:
    def __init__(
        self,
        api: kube.Api,
        execs: ExecClient,
        caches: Caches,
        keys: Keys,
        canary: CanaryController,
        operator_namespace: str,
        on_node: Callable[[str, int], None],
    ) -> None:
        """`on_node` is told the name and the cores of each node on which a sandbox lands."""
        self._api, self._execs, self._caches, self._operator_namespace = api, execs, caches, operator_namespace
        self._keys, self._canary, self._on_node = keys, canary, on_node
        self._tracked: dict[str, Tracked] = {}
        self._strays: dict[str, Object] = {}
        self._stray_queue = WorkQueue(self._delete_stray)
        self._being_made: Counter[tuple[str, str]] = Counter()
        self._policy_lock = asyncio.Lock()

    def count(self, namespace: str, class_name: str) -> int:
        """The Pods that count against the class's `maxPods`, with those that are being created."""
        return len(self._caches.counted_pods(namespace, class_name)) + self._being_made[namespace, class_name]

    async def create(
        self, namespace: str, shape: ResolvedShape, template: PodTemplate, metadata: Object, backstop_seconds: int
    ) -> Object | Waiting:
        """Creates the NetworkPolicy and then the Pod, so that no Pod exists without it. Raises RefusedError."""
        if lack := tenancy.lack_of_room(
            namespace, shape.sandbox_class, self.count(namespace, shape.sandbox_class.name)
        ):
            return lack
        one = Counter([(namespace, shape.sandbox_class.name)])
        self._being_made += one
        try:
            return await self._create(namespace, template, shape.network, metadata, backstop_seconds)
        except kube.ApiError as error:
            if error.status == HTTPStatus.CONFLICT:
                # An earlier attempt got through, although its answer did not. The next reconcile finds the Pod.
                await self._caches.pods.reload(namespace)
            return refusal_as_wait(error, "Pod")
        finally:
            self._being_made -= one

    async def _create(
        self, namespace: str, template: PodTemplate, mode: NetworkMode, metadata: Object, backstop_seconds: int
    ) -> Object:
        policy = await self._ensure_policy(namespace, mode)
        pod = build_pod(template, metadata, policies.stamp(policy, mode), backstop_seconds)
        if mode != NetworkMode.NONE and (
            clash := policies.describe_clashes(self._policies(namespace), pod["metadata"]["labels"], mode)
        ):
            raise RefusedError(clash, Reason.ISOLATION_UNVERIFIED)
        created = await self._api.create(kube.PODS, namespace, pod)
        return self._caches.pods.put(created) or created

    async def delete(self, pod: Object, *, unchanged: bool = False) -> None:
        if unchanged and self._caches.pods.get(uid_of(pod)) is not pod:
            # It may have been lent since, which the API server's precondition would not notice.
            return
        if tracked := self._tracked.get(uid_of(pod)):
            tracked.is_condemned = True
        try:
            deleting = await self._api.delete(kube.PODS, pod, unchanged=unchanged)
        except kube.ApiError as error:
            if not error.is_stale:
                raise
            await self._caches.pods.refresh(pod)
        else:
            if self._caches.pods.get(uid_of(pod)):
                self._caches.pods.put(deleting)

    def was_condemned(self, pod: Object) -> bool:
        return uid_of(pod) not in self._tracked or self._tracked[uid_of(pod)].is_condemned

    async def delete_orphans(self, owners: Cache, uid: str, pods: list[Object]) -> None:
        """Deletes the Pods of an owner that is not cached, unless it exists and our watch has yet to deliver it."""
        for pod in pods:
            if pod_status.is_deleting(pod):
                continue
            if await owners.discover(uid, namespace_of(pod), owner_name(pod, uid)):
                return
            await self.delete(pod)

    def delete_soon(self, pod: Object) -> None:
        self._strays[uid_of(pod)] = pod
        self._stray_queue.add(uid_of(pod))

    @contextmanager
    def giving_up(self, pod: Object) -> Iterator[None]:
        """Deletes the Pod if the block succeeds. `is_given_up` holds from its start, so no new work goes to the Pod."""
        self._strays[uid_of(pod)] = pod
        try:
            yield
        except BaseException:
            self._strays.pop(uid_of(pod), None)
            raise
        self.delete_soon(pod)

    def is_given_up(self, pod: Object) -> bool:
        return uid_of(pod) in self._strays

    async def _delete_stray(self, uid: str) -> None:
        if pod := self._strays.get(uid):
            await self.delete(pod)
            self._strays.pop(uid, None)

    async def find(self, namespace: str, owned: list[Object], recorded: SandboxInfo | None) -> Object | None:
        """The Pod that a status names, or without one any that its owner has."""
        if not recorded:
            # A warm Pod that was given up may linger on a dead node. Only a cold one holds a name that we need.
            useful = (pod for pod in owned if not (is_warm(pod) and pod_status.is_deleting(pod)))
            return next((pod for pod in useful if namespace_of(pod) == namespace), None)
        # Our watch also loses a Pod that has merely lost its label.
        pod = self._caches.pods.get(recorded.pod_uid) or await self._api.get(kube.PODS, namespace, recorded.pod_name)
        return self._caches.pods.slim(pod) if pod and uid_of(pod) == recorded.pod_uid else None

    def runner(self, pod_uid: str) -> RunnerConnection | None:
        tracked = self._tracked.get(pod_uid)
        return tracked.runner if tracked else None

    def connect(self, pod: Object, on_change: Callable[[], None]) -> RunnerConnection | None:
        """Opens a runner connection if the Pod can take one and has none."""
        tracked = self._tracked.setdefault(uid_of(pod), Tracked())
        running = pod_status.is_running(pod)
        if not tracked.runner and (running or pod_status.is_about_to_run(pod)):
            tracked.runner = RunnerConnection(
                self._api, self._execs, self._on_node, pod, partial(self._keys.access_for, pod), on_change
            )
        if not tracked.runner:
            return None
        # An adoption hands the connection from the pool to the workload.
        tracked.runner.on_change = on_change
        if running:
            tracked.runner.note_running()
        elif pod_status.has_stopped(pod):
            tracked.runner.close()
        return tracked.runner

    def connect_shared(self, pod: Object, on_change: Callable[[], None] | None = None) -> RunnerConnection | None:
        """Connects to a session's Pod. A run passes no `on_change`, so that the session keeps getting the changes."""
        known = self.runner(uid_of(pod))
        runner = self.connect(pod, on_change or (known.on_change if known else lambda: None))
        if runner:
            runner.transcript.shared = True
        return runner

    def forget(self, pod_uid: str) -> None:
        if (tracked := self._tracked.pop(pod_uid, None)) and tracked.runner:
            tracked.runner.close()

    def observe(self, pod: Object) -> Sandbox:
        tracked = self._tracked.get(uid_of(pod)) or Tracked()
        channel = tracked.runner.channel if tracked.runner else None
        return Sandbox(pod, self._policies(namespace_of(pod)), channel, tracked.warning, self._canary.state)

    async def read_warning(self, pod: Object) -> datetime | None:
        """Look at the Events of a Pod that is not running yet, and return when to look again."""
        tracked = self._tracked.get(uid_of(pod))
        if not tracked or pod_status.is_running(pod) or not pod["spec"].get("nodeName"):
            return None
        if now() < tracked.warning_due:
            return tracked.warning_due
        tracked.warning_due = now() + WARNING_INTERVAL
        selector = f"involvedObject.uid={uid_of(pod)},type=Warning,reason!=FailedScheduling"
        with suppress(kube.ApiError):
            async for event in self._api.each(kube.EVENTS, namespace_of(pod), fieldSelector=selector):
                # The first is the cause. Later ones repeat it with other IDs, and each change would be a write.
                tracked.warning = tracked.warning or event.get("message", "")
        return now()

    def _policies(self, namespace: str) -> list[Object]:
        return self._caches.policies.group(namespace)

    async def _ensure_policy(self, namespace: str, mode: NetworkMode) -> Object:
        cache, wanted = self._caches.policies, policies.build_policy(mode, self._operator_namespace)

        def current() -> Object | None:
            name = policy_name(mode)
            return next((policy for policy in cache.group(namespace) if policy["metadata"]["name"] == name), None)

        def intact() -> Object | None:
            return found if (found := current()) and found["spec"] == wanted["spec"] else None

        # List the policies afresh for a sandbox with sockets: one that our watch has yet to deliver could open it.
        if mode != NetworkMode.NONE or not intact():
            await cache.reload(namespace)
        if found := intact():
            return found
        async with self._policy_lock:
            if not (found := current()):
                found = await self._api.create(kube.POLICIES, namespace, wanted)
            elif found["spec"] != wanted["spec"]:
                found = await self._api.patch(kube.POLICIES, found, {"/spec": wanted["spec"]})
            cache.put(found)
        if found["spec"] != wanted["spec"]:
            message = (
                f"An admission controller changes NetworkPolicy {wanted['metadata']['name']}. An admin must exempt it."
            )
            raise RefusedError(message, Reason.ISOLATION_UNVERIFIED)
        return found
