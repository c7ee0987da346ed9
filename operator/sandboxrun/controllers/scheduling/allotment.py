"""Gives runs and sessions their Pods: in order within a namespace, and within its limits."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import timedelta
from weakref import WeakValueDictionary

from sandboxrun.api.run_status import Reason
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.controllers.scheduling.stock import Stock
from sandboxrun.core.pool.plans import Demand
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import held_by, pool_uid_of
from sandboxrun.core.scheduling import tenancy
from sandboxrun.core.scheduling.lines import Line, Place
from sandboxrun.core.verdicts import Waiting
from sandboxrun.core.workloads import Workload
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now

QUEUED = Waiting(Reason.QUEUED, "Waiting for its turn, as other sandboxes are starting.")
# A ResourceQuota is not watched, so the first in line asks again.
RETRY = timedelta(seconds=1)
SLOW_RETRY = timedelta(seconds=3)
# Of a namespace's waiting runs. The rest of the operator's connections stay free for everybody else.
ATTENDED_AT_ONCE = 4


@dataclass
class Queue:
    line: Line = field(default_factory=Line)
    wakers: dict[str, Callable[[], None]] = field(default_factory=dict)
    # What those in line are told, for the whole namespace or by class. It stands until the line is empty, or each
    # freed Pod would rewrite the status of them all.
    shortages: dict[str | None, Waiting] = field(default_factory=dict)
    # Who was refused room at the last try, and under which of those keys.
    refused: dict[str, str | None] = field(default_factory=dict)

    def wake_front(self) -> None:
        """Those that stand aside have timers of their own."""
        for place in self.line.front():
            if place.class_is_full or not place.stands_aside:
                self.wakers[place.uid]()

    def note_refusal(self, place: Place, class_name: str | None, waiting: Waiting) -> None:
        if waiting.reason != Reason.QUOTA_EXCEEDED or place.uid not in self.wakers:
            return
        self.refused[place.uid] = class_name
        if class_name not in self.shortages:
            self.shortages[class_name] = waiting
            for wake in self.wakers.values():
                wake()


class Allotment:
    def __init__(self, caches: Caches, sandboxes: Sandboxes, stock: Stock) -> None:
        self._caches, self._sandboxes, self._stock = caches, sandboxes, stock
        self._queues: dict[str, Queue] = {}
        self._attendance: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        caches.pods.listeners.append(self._on_pod)
        caches.classes.listeners.append(self._on_class)
        stock.listeners.append(self._on_offer)

    def attendance(self, workload: Workload) -> AbstractAsyncContextManager[None]:
        """Held around the work for one that has no sandbox yet, unless it is next in line."""
        if (queue := self._queues.get(workload.namespace)) and queue.line.front()[-1].uid == workload.uid:
            return nullcontext()
        return self._attendance.setdefault(workload.namespace, asyncio.Semaphore(ATTENDED_AT_ONCE))

    def join(self, workload: Workload, wake: Callable[[], None]) -> Place:
        queue = self._queues.setdefault(workload.namespace, Queue())
        queue.wakers[workload.uid] = wake
        sequence = workload.stored.get("status", {}).get("sequence") or workload.metadata["resourceVersion"]
        rank = workload.metadata["creationTimestamp"], int(sequence)
        return queue.line.join(Place(workload.uid, rank, workload.class_name))

    def leave(self, namespace: str, uid: str) -> None:
        if not (queue := self._queues.get(namespace)) or not (place := queue.line.places.get(uid)):
            return
        queue.line.leave(uid)
        queue.refused.pop(uid, None)
        del queue.wakers[uid]
        if not queue.wakers:
            del self._queues[namespace]
        elif place.awaited_shape:
            self._on_offer(namespace, place.awaited_shape)
        queue.wake_front()

    def reported_shortage(self, namespace: str, class_name: str) -> Waiting | None:
        shortages = self._queues[namespace].shortages if namespace in self._queues else {}
        return shortages.get(class_name) or shortages.get(None)

    def shortage(self, namespace: str, class_name: str) -> Waiting | None:
        """Why somebody is waiting, right now, for room that a Pod of this class would take."""
        is_short = namespace in self._queues and {class_name, None} & {*self._queues[namespace].refused.values()}
        return self.reported_shortage(namespace, class_name) if is_short else None

    def has_a_chance(self, workload: Workload) -> bool:
        """False of one that has only others to wait for. It is woken when that changes."""
        line = self._queues.get(workload.namespace, Queue()).line
        place = line.places.get(workload.uid)
        return not place or line.is_in_front(workload.uid) or line.first_awaiting(place.awaited_shape) is place

    def reserve_warm(self, workload: Workload, place: Place, demand: Demand) -> Object | None:
        line = self._queues.get(workload.namespace, Queue()).line
        return None if line.would_overtake(place, demand.template.hash) else self._stock.reserve(workload, demand)

    def stand_aside(self, namespace: str, place: Place) -> None:
        if not place.stands_aside and (queue := self._queues.get(namespace)):
            place.stands_aside = True
            queue.refused.pop(place.uid, None)
            queue.wake_front()

    async def create(self, workload: Workload, place: Place, demand: Demand, backstop_seconds: int) -> Object | Waiting:
        """Raises RefusedError."""
        namespace, chosen = workload.namespace, demand.shape.sandbox_class
        place.awaited_shape = demand.template.hash
        queue = self._queues.get(namespace)
        if not queue or not queue.line.is_in_front(workload.uid):
            place.stands_aside = False
            self._sandboxes.turns.end(workload.uid)
            return self.reported_shortage(namespace, chosen.name) or QUEUED
        lack = self._sandboxes.lack_of_room(namespace, chosen)
        if place.class_is_full != bool(lack):
            place.class_is_full = bool(lack)
            queue.wake_front()
        if lack:
            queue.note_refusal(place, chosen.name, lack)
            await self._make_way(tenancy.counted_pods(self._caches.pods.group(namespace), chosen))
            return replace(lack, until=now() + SLOW_RETRY)
        if not self._sandboxes.turns.take(namespace, workload.uid, queue.wakers[workload.uid], len(queue.wakers)):
            return QUEUED
        metadata = {"name": workload.pod_name} | held_by(workload, demand.template, spared=self._stock.spare_busy_pods)
        outcome = await self._sandboxes.create(namespace, demand.shape, demand.template, metadata, backstop_seconds)
        if isinstance(outcome, Waiting):
            waiting = self._after_refusal(namespace, queue, place, outcome)
            if place.uid in queue.refused:
                await self._make_way(
                    [pod for pod in self._caches.pods.group(namespace) if not pod_status.has_stopped(pod)]
                )
            return waiting
        self.leave(namespace, workload.uid)
        if place.stands_aside:
            self._call_back(queue, place.awaited_shape)
        return outcome

    def _after_refusal(self, namespace: str, queue: Queue, place: Place, waiting: Waiting) -> Waiting:
        self._sandboxes.turns.end(place.uid)
        if waiting.holds_up_others:
            place.stands_aside = False
            queue.note_refusal(place, None, waiting)
            return replace(waiting, until=now() + RETRY)
        self.stand_aside(namespace, place)
        # However many stand aside, they make a few tries a second between them, and at scattered times.
        return replace(waiting, until=now() + SLOW_RETRY * max(1, len(queue.line.front()) / 10))

    def _call_back(self, queue: Queue, shape: str) -> None:
        """One that stood aside has got its Pod, so the others of its shape take their places again."""
        for place in queue.line.places.values():
            if place.awaited_shape == shape:
                place.stands_aside = False
        queue.wake_front()

    async def _make_way(self, pods: list[Object]) -> None:
        """Of the Pods that count against a limit, the warm ones must not keep a run of another shape out for good."""
        idle = [pod for pod in pods if pool_uid_of(pod) and not pod_status.is_deleting(pod)]
        idle = [pod for pod in idle if uid_of(pod) not in self._stock.claiming]
        if idle and not any(pod_status.is_about_to_go(pod, now()) for pod in pods):
            await self._sandboxes.delete(max(idle, key=pod_status.created_at), unchanged=True)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        freed = old and not pod_status.has_stopped(old) and (not new or pod_status.has_stopped(new))
        if old and freed and (queue := self._queues.get(namespace_of(old))) and queue.refused:
            queue.wake_front()

    def _on_class(self, *_: Object | None) -> None:
        for queue in self._queues.values():
            queue.wake_front()

    def _on_offer(self, namespace: str, shape: str) -> None:
        queue = self._queues.get(namespace)
        if queue and self._stock.has_pools(namespace) and (first := queue.line.first_awaiting(shape)):
            queue.wakers[first.uid]()
