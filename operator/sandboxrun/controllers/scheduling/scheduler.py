"""Gives runs and sessions their Pods.

A controller calls `request` until its workload has a Pod, and `release` once that Pod has started or is no longer
wanted. After every change, `core.scheduling.queue.decide` is asked again, and whoever has a new decision is woken.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from weakref import WeakValueDictionary

from sandboxrun import kube
from sandboxrun.api.run_status import Reason
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.planner import Planner
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.controllers.scheduling.namespace_queue import NamespaceQueue
from sandboxrun.controllers.scheduling.start_limiter import StartLimiter
from sandboxrun.controllers.scheduling.warm_pods import WarmPods
from sandboxrun.controllers.telemetry.events import Events
from sandboxrun.core.pool.plans import Demand
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import held_by, pool_uid_of, workload_uid_of
from sandboxrun.core.scheduling import tenancy
from sandboxrun.core.scheduling.queue import Decision, Entry, Supply, decide
from sandboxrun.core.verdicts import RefusedError, Waiting, plain
from sandboxrun.core.workloads import Workload
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now

MAY_ACT = (Decision.PLAN, Decision.ADOPT, Decision.CREATE)
# After this, a new Pod is a better bet than one that a pool is starting.
LONGEST_POOL_WAIT = timedelta(seconds=10)
# The operator does not watch ResourceQuotas, so the head of the queue tries again.
RETRY = timedelta(seconds=1)
# After a warm Pod was of no use to a workload, it asks for a new Pod for this long.
COLD_TIME = timedelta(seconds=5)
# A workload whose requests have failed for this long is set aside. A single failure costs it no place.
ERROR_PATIENCE = timedelta(seconds=2)
# A longer pause than the work queue's longest back-off ends a series of failures.
SERIES_GAP = timedelta(seconds=6)
RECONCILES_PER_NAMESPACE = 4


def describe_retry(error: kube.ApiError) -> str:
    detail = f" ({plain(error.message)})" if error.status and error.message else ""
    return f"Retrying a request that failed: {error}{detail}."


class Scheduler:
    def __init__(
        self,
        caches: Caches,
        planner: Planner,
        sandboxes: Sandboxes,
        warm_pods: WarmPods,
        limiter: StartLimiter,
        events: Events,
        *,
        spare_busy_pods: bool,
    ) -> None:
        self._caches, self._planner, self._sandboxes, self._warm_pods = caches, planner, sandboxes, warm_pods
        self._limiter, self._events, self._spare_busy_pods = limiter, events, spare_busy_pods
        # A namespace moves to the end when it gets a start slot, so namespaces take turns.
        self._queues: dict[str, NamespaceQueue] = {}
        self._queued: dict[str, Entry] = {}
        self._semaphores: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        caches.pods.listeners.append(self._on_pod)
        caches.classes.listeners.append(self._on_class)
        warm_pods.on_change, limiter.on_free = self._schedule, self._offer_start_slots

    def enqueue(self, entry: Entry, wake: Callable[[], None]) -> None:
        """`wake` is called whenever the workload should `request` again."""
        if entry.uid not in self._queued:
            self._queued[entry.uid] = entry
            self._queues.setdefault(entry.namespace, NamespaceQueue()).add(entry, wake)

    async def request(self, entry: Entry, workload: Workload, demand: Demand | None) -> Object | Waiting | None:
        """Returns the workload's Pod, or what it waits for. Raises RefusedError.

        A queued workload keeps no plan in memory, and asks without a demand. None tells it to plan and ask again.
        """
        while demand and (warm := self.reserve_warm_pod(entry, demand)):
            if await self.adopt(entry, workload, warm, demand):
                return warm
        self._schedule(entry.namespace)
        if entry.uid not in self._queued:
            return None
        queue = self._queues[entry.namespace]
        decision = queue.decisions.get(entry)
        if demand and decision == Decision.CREATE:
            return await self._create_pod(entry, workload, demand)
        if decision in MAY_ACT or not (entry.shape or entry.refusal):
            return None
        waiting = queue.explain_wait(entry)
        if decision == Decision.AWAIT_ROOM:
            await self._evict_warm_pod(self._caches.counted_pods(entry.namespace, entry.class_name))
        return waiting

    def release(self, entry: Entry) -> None:
        """Frees the workload's place in the queue and its start slot, if it has them."""
        self._dequeue(entry)
        self._limiter.free(entry)

    def reserve_warm_pod(self, entry: Entry, demand: Demand) -> Object | None:
        """The first half of a warm `request`, for a caller that has other writes to send beside `adopt`."""
        if entry.uid not in self._queued:
            return None
        queue = self._queues[entry.namespace]
        if entry.shape != (shape := demand.template.hash):
            if entry.failing_since and not entry.shape:
                queue.call_back(entry)
            entry.refusal = None
            queue.set_shape(entry, shape)
            if error := queue.errors.get(shape):
                queue.set_aside([entry], error, timedelta())
        # Most of the start timeout is kept for a new Pod.
        entry.pool_deadline = entry.first_seen + min(LONGEST_POOL_WAIT, timedelta(seconds=demand.start_seconds / 3))
        self._schedule(entry.namespace)
        if queue.decisions.get(entry) != Decision.ADOPT:
            return None
        if pod := self._warm_pods.reserve(entry.namespace, demand):
            entry.in_flight = Decision.ADOPT
        else:
            entry.cold_until = now() + COLD_TIME
        return pod

    async def adopt(self, entry: Entry, workload: Workload, pod: Object, demand: Demand) -> bool:
        try:
            return await self._warm_pods.adopt(workload, pod, demand, spared=self._spare_busy_pods)
        finally:
            entry.in_flight = None
            if self._warm_pods.is_available(pod):
                # The patch was refused or failed, and so would that of the next Pod.
                entry.cold_until = now() + COLD_TIME

    def end_reservation(self, entry: Entry, pod: Object) -> None:
        """The second half of a warm `request`, for a Pod that has been lent."""
        entry.in_flight = None
        self._warm_pods.reserved.discard(uid_of(pod))

    def set_aside(self, entry: Entry, waiting: Waiting) -> Waiting:
        """Lets others pass a workload that waits for something of its own. Returns `waiting` with its retry time."""
        return self._set_aside([entry], waiting, timedelta())

    def note_error(self, entry: Entry, error: kube.ApiError, began: datetime) -> Waiting | None:
        """Sets a workload aside once its requests keep failing, and returns why. None means to retry at once."""
        if error.is_stale and error.request.startswith("PATCH"):
            return None
        in_series = entry.is_set_aside or (entry.failed_at and began - entry.failed_at < SERIES_GAP)
        entry.failing_since, entry.failed_at = (entry.failing_since if in_series else None) or began, now()
        if now() - entry.failing_since < ERROR_PATIENCE and not entry.is_set_aside:
            return None
        waiting = Waiting(Reason.STARTING, describe_retry(error))
        # Others would send the same request, and must not each hold up the queue in turn.
        shared = (
            f"POST {kube.PODS.path(entry.namespace)}"
            if entry.shape
            else f"GET {kube.CLASSES.path('', entry.class_name)}"
        )
        others = []
        if error.request == shared and (queue := self._queues.get(entry.namespace)):
            others = [each for each in queue.alike(entry) if each is not entry and not each.is_set_aside]
            queue.errors |= {entry.shape: waiting} if entry.shape else {}
        return self._set_aside([entry, *others], waiting, now() - began)

    def _set_aside(self, entries: list[Entry], waiting: Waiting, attempt: timedelta) -> Waiting:
        first = entries[0]
        self._queues.get(first.namespace, NamespaceQueue()).set_aside(entries, waiting, attempt)
        self._schedule(first.namespace)
        return first.refusal or waiting

    def shortage(self, namespace: str, class_name: str) -> Waiting | None:
        """Why some workload is waiting, right now, for the room that a Pod of this class takes."""
        return self._queues[namespace].shortage(class_name) if namespace in self._queues else None

    def awaits_pool(self, namespace: str) -> bool:
        return namespace in self._queues and Decision.AWAIT_POOL in self._queues[namespace].decisions.values()

    def reconcile_limit(self, entry: Entry) -> AbstractAsyncContextManager[None]:
        """Limits a namespace to four concurrent reconciles of waiting workloads. One whose turn it is, is exempt.

        The operator's other API connections so stay free for other namespaces.
        """
        if entry.uid in self._queued:
            self._schedule(entry.namespace)
            if self._queues[entry.namespace].decisions.get(entry) in MAY_ACT:
                return nullcontext()
        return self._semaphores.setdefault(entry.namespace, asyncio.Semaphore(RECONCILES_PER_NAMESPACE))

    def _schedule(self, namespace: str) -> None:
        if not (queue := self._queues.get(namespace)):
            return
        full = {name: lack for name in queue.class_names if (lack := self._lack_of_room(namespace, name))}
        decisions = decide(queue.entries, Supply(*self._warm_pods.count(namespace, queue.shapes), full), now())
        for entry, decision in decisions.items():
            if decision != Decision.CREATE or entry.in_flight or self._limiter.holds_slot(entry):
                continue
            if self._limiter.take(entry, len(queue.entries)):
                self._queues[namespace] = self._queues.pop(namespace)
            else:
                decisions[entry] = Decision.AWAIT_START_SLOT
        before = queue.decisions
        queue.record(decisions, full)
        for entry in before:
            if before[entry] == Decision.CREATE != queue.decisions.get(entry) and not entry.in_flight:
                self._limiter.free(entry)

    def _lack_of_room(self, namespace: str, class_name: str) -> Waiting | None:
        """None also for a class that refuses the workload, which its next plan reports."""
        with suppress(RefusedError):
            if stored := self._caches.class_named(class_name):
                return tenancy.lack_of_room(
                    namespace, self._planner.parse(stored), self._sandboxes.count(namespace, class_name)
                )
        return None

    def _offer_start_slots(self) -> None:
        for namespace, queue in list(self._queues.items()):
            if Decision.AWAIT_START_SLOT in queue.decisions.values():
                self._schedule(namespace)

    def _dequeue(self, entry: Entry) -> None:
        entry.refusal = entry.failing_since = None
        if self._queued.pop(entry.uid, None):
            (queue := self._queues[entry.namespace]).remove(entry)
            if not queue.entries:
                del self._queues[entry.namespace]
            self._schedule(entry.namespace)

    async def _create_pod(self, entry: Entry, workload: Workload, demand: Demand) -> Object | Waiting:
        metadata = {"name": workload.pod_name} | held_by(workload, demand.template, spared=self._spare_busy_pods)
        entry.in_flight = Decision.CREATE
        try:
            outcome = await self._sandboxes.create(
                entry.namespace, demand.shape, demand.template, metadata, demand.backstop_seconds
            )
        finally:
            entry.in_flight = None
        entry.failing_since = None
        if isinstance(outcome, Waiting):
            return await self._note_refusal(entry, outcome)
        if misses := self._warm_pods.explain_misses(entry.namespace, demand):
            self._events.record(workload.kind, workload.stored, "ColdStart", misses)
        return outcome

    async def _note_refusal(self, entry: Entry, waiting: Waiting) -> Waiting:
        if not waiting.holds_up_others:
            return self.set_aside(entry, waiting)
        entry.refusal = waiting = replace(waiting, until=now() + RETRY)
        self._schedule(entry.namespace)
        if waiting.reason == Reason.QUOTA_EXCEEDED:
            pods = self._caches.pods.group(entry.namespace)
            await self._evict_warm_pod([pod for pod in pods if not pod_status.has_stopped(pod)])
        return waiting

    async def _evict_warm_pod(self, counted: list[Object]) -> None:
        """Warm Pods count against limits too, and must not keep a workload of another shape out for good."""
        idle = [pod for pod in counted if pool_uid_of(pod) and not pod_status.is_deleting(pod)]
        idle = [pod for pod in idle if uid_of(pod) not in self._warm_pods.reserved]
        if idle and not any(pod_status.is_about_to_go(pod, now()) for pod in counted):
            await self._sandboxes.delete(max(idle, key=pod_status.created_at), unchanged=True)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if not (queue := self._queues.get(namespace := namespace_of(new or old or {}))):
            return
        owner = self._queued.get(workload_uid_of(new)) if new and not pod_status.is_deleting(new) else None
        if owner and owner.namespace == namespace:
            if owner.is_set_aside and owner.shape:
                queue.call_back(owner)
            self._dequeue(owner)
        elif old and not pod_status.has_stopped(old) and (not new or pod_status.has_stopped(new)):
            # Room was freed, so the head of the queue need not wait for its retry time.
            for entry in queue.decisions:
                if entry.refusal and not entry.is_set_aside:
                    entry.refusal = replace(entry.refusal, until=None)
            self._schedule(namespace)

    def _on_class(self, *_: Object | None) -> None:
        for namespace in list(self._queues):
            self._schedule(namespace)
