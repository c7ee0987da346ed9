"""Hands the pools' ready Pods to runs and sessions."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from sandboxrun import kube
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.core.pool.plans import Demand, PoolPlan, misfit, preference
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import adoption_fields, pool_uid_of
from sandboxrun.core.workloads import Workload
from sandboxrun.kube.cache import uid_of
from sandboxrun.kube.clock import now

log = logging.getLogger(__name__)
# What a Pod's own deadline must leave beyond a run's timeout or a session's lifetime.
SPARE = timedelta(minutes=5)


@dataclass
class Shelf:
    """What one pool has to give."""

    name: str
    plan: PoolPlan | None = None
    # Pod UIDs, oldest first.
    ready: list[str] = field(default_factory=list)
    starting: int = 0


class Stock:
    def __init__(self, api: kube.Api, caches: Caches, sandboxes: Sandboxes, *, spare_busy_pods: bool = True) -> None:
        self.spare_busy_pods = spare_busy_pods
        self._api, self._caches, self._sandboxes = api, caches, sandboxes
        self._shelves: dict[str, dict[str, Shelf]] = {}
        self._waiting: dict[tuple[str, str], dict[str, Callable[[], None]]] = {}
        # Pods whose claim is on its way. Neither another run nor their pool may touch them.
        self.claiming: set[str] = set()
        # Each is told the namespace and the shape of a pool whose ready Pods have changed.
        self.listeners: list[Callable[[str, str], None]] = []

    def offer(self, namespace: str, pool_uid: str, shelf: Shelf | None) -> None:
        shelves = self._shelves.setdefault(namespace, {})
        before = shelves.pop(pool_uid, None)
        if shelf:
            shelves[pool_uid] = shelf
        elif not shelves:
            del self._shelves[namespace]
        if before and before.plan and before != shelf:
            for wake in self._waiting.get((namespace, before.plan.template.hash), {}).values():
                wake()
            for listener in self.listeners:
                listener(namespace, before.plan.template.hash)

    def reserve(self, workload: Workload, demand: Demand) -> Object | None:
        """Sets a ready Pod aside, until `claim` has been called with it."""
        for uid in self._candidates(workload, demand):
            if uid not in self.claiming and (pod := self._caches.pods.get(uid)) and self._can_serve(pod, demand):
                self.claiming.add(uid)
                return pod
        return None

    async def claim(self, workload: Workload, pod: Object, demand: Demand) -> bool:
        """The precondition makes this and the pool's own delete exclude each other."""
        try:
            while pool_uid_of(pod) and pod_status.is_running(pod):
                try:
                    fields = adoption_fields(pod, workload, demand.template, spared=self.spare_busy_pods)
                    self._caches.pods.put(await self._api.patch(kube.PODS, pod, fields))
                    return True
                except kube.ApiError as error:
                    # The claim may have got through without its answer.
                    await self._caches.pods.refresh(pod)
                    if not (error.is_stale or error.is_refusal):
                        raise
                    if (newer := self._caches.pods.get(uid_of(pod))) is None or newer is pod or error.is_refusal:
                        log.warning("claim failed", extra={"uid": workload.uid, "error": str(error)})
                        return False
                    pod = newer
            return False
        finally:
            self.claiming.discard(uid_of(pod))

    def wait_in_line(self, workload: Workload, demand: Demand, wake: Callable[[], None]) -> bool:
        """True if a Pod is starting that no earlier run waits for."""
        line = self._waiting.setdefault((workload.namespace, demand.template.hash), {})
        line[workload.uid] = wake
        if list(line).index(workload.uid) < sum(shelf.starting for _, shelf in self._fitting(workload, demand)):
            return True
        self.leave_line(workload.uid)
        return False

    def has_pools(self, namespace: str) -> bool:
        return namespace in self._shelves

    def has_line(self, namespace: str) -> bool:
        return any(key[0] == namespace for key in self._waiting)

    def leave_line(self, run_uid: str) -> None:
        for key, line in list(self._waiting.items()):
            if line.pop(run_uid, None) and not line:
                del self._waiting[key]

    def explain_misses(self, workload: Workload, demand: Demand) -> str:
        shelves = self._shelves.get(workload.namespace, {}).values()
        return " ".join(
            f"SandboxPool {shelf.name} {misfit(shelf.plan, demand) if shelf.plan else 'is rejected'}."
            for shelf in shelves
        )

    def _fitting(self, workload: Workload, demand: Demand) -> list[tuple[PoolPlan, Shelf]]:
        return [
            (shelf.plan, shelf)
            for uid, shelf in self._shelves.get(workload.namespace, {}).items()
            if shelf.plan and shelf.plan.template.hash == demand.template.hash and self._caches.pools.get(uid)
        ]

    def _candidates(self, workload: Workload, demand: Demand) -> list[str]:
        best_first = sorted(self._fitting(workload, demand), key=lambda pair: preference(pair[0], demand), reverse=True)
        return [uid for _, shelf in best_first for uid in shelf.ready]

    def _can_serve(self, pod: Object, demand: Demand) -> bool:
        """The shelf may be a moment behind."""
        channel = self._sandboxes.observe(pod).channel
        backstop = pod_status.created_at(pod) + timedelta(seconds=pod["spec"].get("activeDeadlineSeconds", 0))
        lasts = now() + timedelta(seconds=demand.seconds) + SPARE < backstop
        return bool(pool_uid_of(pod) and pod_status.is_running(pod) and channel and channel.connected and lasts)
