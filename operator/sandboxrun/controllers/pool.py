"""Keeps each pool full."""

import logging
import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from sandboxrun import kube
from sandboxrun.api.kinds import POOL
from sandboxrun.api.pool import PoolSpec, PoolStatus
from sandboxrun.api.run_status import Reason
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.scheduling.scheduler import describe_retry
from sandboxrun.controllers.scheduling.warm_pods import Offer
from sandboxrun.core.names import warm_pod_name
from sandboxrun.core.pool import pools
from sandboxrun.core.pool.plans import PoolPlan
from sandboxrun.core.pool.pools import Member, Stage
from sandboxrun.core.pool.status_pace import StatusPace
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import kept_by_pool, pool_uid_of, workload_uid_of
from sandboxrun.core.sandbox.sandboxes import Sandbox
from sandboxrun.core.verdicts import Failure, RefusedError, Waiting, parse_spec
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.work_queue import WorkQueue

log = logging.getLogger(__name__)
# How long steady traffic may put off a pool's upkeep.
LONGEST_DELAY = timedelta(seconds=10)
# The same, for a pool that is half drained, and would be empty before the traffic pauses.
DRAINED_DELAY = timedelta(milliseconds=100)


@dataclass
class Upkeep:
    """What we know of a pool beyond the API."""

    # The versions of the pool and its class from which `plan` was made.
    basis: object = None
    plan: PoolPlan | None = None
    problem: Failure | Waiting | None = None
    # The request that failed in the last pass, if one did.
    error: Waiting | None = None
    failures: int = 0
    retry_at: datetime = field(default_factory=now)
    make_way_at: datetime = field(default_factory=now)
    postponed_since: datetime | None = None
    drained_since: datetime | None = None
    status_pace: StatusPace = field(default_factory=lambda: StatusPace.rested(now()))
    # When to try again a write that traffic has held back.
    status_retry_at: datetime | None = None
    # The Pods as they were last assessed, and by UID what was observed of them then.
    members: list[Member] = field(default_factory=list)
    observed: dict[str, Sandbox] = field(default_factory=dict)

    def fail(self, problem: Failure | Waiting) -> None:
        self.problem = problem
        if now() >= self.retry_at:
            # Room can come at any moment, so the wait for it stays short.
            self.failures = min(self.failures + 1, 2 if isinstance(problem, Waiting) else 100)
            self.retry_at = now() + pools.backoff(self.failures)


def _unschedulable(members: list[Member]) -> Failure | Waiting | None:
    return next(
        (each.problem for each in members if each.problem and each.problem.reason == Reason.UNSCHEDULABLE), None
    )


class PoolController:
    def __init__(self, context: Context) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._api, self._planner, self._sandboxes = context.api, context.planner, context.sandboxes
        self._warm_pods, self._events, self._deferred = context.warm_pods, context.events, context.deferred
        self._caches, self._scheduler, self._metrics = context.caches, context.scheduler, context.metrics
        self._start_limiter = context.start_limiter
        caches = context.caches
        self._upkeep: dict[str, Upkeep] = {}
        caches.pools.listeners.append(self._on_pool)
        caches.pods.listeners.append(self._on_pod)
        for cache in (caches.classes, caches.runtime_classes, caches.policies):
            cache.listeners.append(self._on_surroundings)

    def _on_pool(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._warm_pods.offer(namespace_of(old), uid_of(old), None)
        self.queue.add(uid_of(new or old or {}))

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        for pod in filter(None, (old, new)):
            self.queue.add(pool_uid_of(pod))
        if old and pool_uid_of(old) and not (new and (pool_uid_of(new) or workload_uid_of(new))):
            self._sandboxes.forget(uid_of(old))
            if not pod_status.is_deleting(new or old):
                # The Pod has only lost its labels, and nobody else would remove it.
                self._sandboxes.delete_soon(old)

    def _on_surroundings(self, old: Object | None, new: Object | None) -> None:
        namespace = namespace_of(new or old or {})
        for stored in self._caches.pools.group(namespace) if namespace else self._caches.pools.all():
            self.queue.add(uid_of(stored))

    async def _reconcile(self, uid: str) -> datetime | None:
        stored = self._caches.pools.get(uid)
        if not stored or "deletionTimestamp" in stored["metadata"]:
            self._upkeep.pop(uid, None)
            for pod in self._pods(uid):
                await self._sandboxes.delete(pod, unchanged=True)
            return None
        upkeep = self._upkeep.setdefault(uid, Upkeep())
        upkeep.status_retry_at = None
        try:
            again = await self._defer(stored, upkeep) or await self._maintain(stored, upkeep)
            return min(filter(None, (again, upkeep.status_retry_at)), default=None)
        except kube.ApiError as error:
            if error.is_stale:
                await self._caches.pools.refresh(stored)
            elif not error.request.startswith("PATCH") and (latest := self._caches.pools.get(uid)):
                upkeep.error = Waiting(Reason.QUEUED, describe_retry(error))
                await self._report(latest, upkeep)
            raise

    async def _defer(self, stored: Object, upkeep: Upkeep) -> datetime | None:
        """While runs are being served, only keeps the status true. Returns when to ask again, or None to refill now."""
        latest = (upkeep.postponed_since or now()) + LONGEST_DELAY
        ready = sum(each.stage == Stage.READY for each in self._remaining(upkeep))
        if stored["spec"]["replicas"] > max(1, 2 * ready):
            upkeep.drained_since = upkeep.drained_since or now()
            latest = min(latest, upkeep.drained_since + DRAINED_DELAY)
        again = self._deferred.postpone(latest)
        is_urgent = self._scheduler.awaits_pool(namespace_of(stored)) or upkeep.basis != self._basis(stored)
        if not again or not upkeep.plan or is_urgent:
            upkeep.postponed_since = upkeep.drained_since = None
            return None
        upkeep.postponed_since = upkeep.postponed_since or now()
        if ready != stored["status"].get("readyReplicas"):
            await self._report(stored, upkeep)
        return again

    async def _maintain(self, stored: Object, upkeep: Upkeep) -> datetime | None:
        spec = await self._plan(stored, upkeep)
        members = self._assess(stored, spec, upkeep)
        offer = Offer(stored["metadata"]["name"], upkeep.plan)
        offer.ready = [uid_of(member.pod) for member in members if member.stage == Stage.READY]
        offer.starting = (
            0 if upkeep.problem else sum(member.stage in (Stage.STARTING, Stage.PROVEN) for member in members)
        )
        self._warm_pods.offer(namespace_of(stored), uid_of(stored), offer)

        # The status is written before the Pods are, since their requests can hang or fail.
        stored = await self._report(stored, upkeep)
        is_short = _unschedulable(members) is not None or isinstance(upkeep.problem, Waiting)
        short_of_room = is_short and now() >= upkeep.make_way_at
        changes = pools.decide_changes(members, spec.replicas, self._pace(upkeep), short_of_room=short_of_room)
        if short_of_room and changes.remove:
            upkeep.make_way_at = now() + pools.MAKE_WAY_INTERVAL
        for member in changes.remove:
            if uid_of(member.pod) not in self._warm_pods.reserved:
                await self._sandboxes.delete(member.pod, unchanged=True)
        for _ in range(changes.add):
            if upkeep.plan and now() >= upkeep.retry_at:
                await self._add_pod(stored, upkeep.plan, upkeep)
        upkeep.error = None
        await self._report(stored, upkeep)

        times = [member.look_again for member in members]
        times += [
            await self._sandboxes.read_warning(member.pod) for member in members if member.stage == Stage.STARTING
        ]
        times += [time for time in (upkeep.retry_at, upkeep.make_way_at) if time > now()]
        return min(filter(None, times), default=None)

    def _pods(self, uid: str) -> list[Object]:
        pods = (pod for pod in self._caches.pods_of_pool(uid) if not pod_status.is_deleting(pod))
        return sorted((pod for pod in pods if uid_of(pod) not in self._warm_pods.reserved), key=pod_status.created_at)

    def _basis(self, stored: Object) -> object:
        chosen = self._caches.class_named(stored["spec"].get("className", "default")) or {}
        runtimes = self._caches.runtime_class_names()
        return [stored["metadata"]["generation"], chosen.get("spec"), runtimes, self._planner.installation]

    async def _plan(self, stored: Object, upkeep: Upkeep) -> PoolSpec:
        """Plans again only after a change of the pool or its class, or to retry a refusal."""
        spec = parse_spec(PoolSpec, stored["spec"])
        if (basis := self._basis(stored)) != upkeep.basis:
            upkeep.plan, upkeep.problem, upkeep.failures, upkeep.retry_at = None, None, 0, now()
            upkeep.members = []
        if not upkeep.plan and now() >= upkeep.retry_at:
            try:
                upkeep.plan, upkeep.problem, upkeep.failures = await self._planner.plan_pool(stored, spec), None, 0
            except RefusedError as error:
                upkeep.fail(error.failure)
        upkeep.basis = basis
        return spec

    def _assess(self, stored: Object, spec: PoolSpec, upkeep: Upkeep) -> list[Member]:
        members, were_ready = [], {uid_of(each.pod): each for each in upkeep.members if each.stage == Stage.READY}
        before, upkeep.observed = upkeep.observed, {}
        for pod in self._pods(uid_of(stored)):
            if not upkeep.plan or namespace_of(pod) != namespace_of(stored):
                members.append(Member(pod, Stage.DEAD))
                continue
            runner = self._sandboxes.connect(pod, partial(self.queue.add, uid_of(stored)))
            sandbox = upkeep.observed[uid_of(pod)] = self._sandboxes.observe(pod)
            # Each change of any Pod brings the whole pool here, and most of its Pods are just as they were.
            member = were_ready.get(uid_of(pod))
            if not (member and member.look_again and now() < member.look_again and sandbox == before[uid_of(pod)]):
                member = pools.assess(sandbox, upkeep.plan, spec, now())
            if member.stage == Stage.PROVEN and runner:
                runner.prepare(upkeep.plan.request)
            elif member.stage == Stage.FAILED and member.problem:
                upkeep.fail(member.problem)
                self._metrics.note_failure(member.problem.reason)
            elif member.stage == Stage.READY and not member.outdated and uid_of(pod) not in were_ready:
                upkeep.problem, upkeep.failures, upkeep.retry_at = None, 0, now()
            members.append(member)
        upkeep.members = members
        return members

    def _pace(self, upkeep: Upkeep) -> int:
        """How many Pods may start at once: one for each core, half as many under traffic, and one in a failing pool."""
        cores = self._start_limiter.cores
        if upkeep.problem:
            return int(now() >= upkeep.retry_at)
        return cores // 2 if self._deferred.was_busy_lately() else cores

    async def _add_pod(self, stored: Object, plan: PoolPlan, upkeep: Upkeep) -> None:
        namespace, name = namespace_of(stored), stored["metadata"]["name"]
        metadata = kept_by_pool(stored, plan.warmup_hash, plan.template)
        metadata["name"] = warm_pod_name(name, secrets.token_hex(5))
        try:
            await self._planner.check_mounts(namespace, plan.shape.mounts)
            # Where room is short, it goes to the runs that wait for it.
            outcome = self._scheduler.shortage(namespace, plan.shape.sandbox_class.name) or (
                await self._sandboxes.create(namespace, plan.shape, plan.template, metadata, plan.backstop_seconds)
            )
        except RefusedError as error:
            upkeep.fail(error.failure)
            return
        if isinstance(outcome, Waiting):
            upkeep.fail(outcome)
        elif isinstance(upkeep.problem, Waiting):
            upkeep.problem = None

    def _remaining(self, upkeep: Upkeep) -> list[Member]:
        """The members, without the ready Pods that were adopted or lost since they were assessed."""
        return [each for each in upkeep.members if each.stage != Stage.READY or self._warm_pods.is_available(each.pod)]

    async def _report(self, stored: Object, upkeep: Upkeep) -> Object:
        """Writes the status if it has changed, and returns the pool's latest version."""
        pace, is_busy = upkeep.status_pace, self._deferred.was_busy_lately()
        if is_busy and now() < pace.paid_until:
            upkeep.status_retry_at = pace.paid_until
            return stored
        members = self._remaining(upkeep)
        status = pools.pool_status(stored, members, upkeep.error or upkeep.problem or _unschedulable(members), now())
        before, upkeep.status_retry_at = PoolStatus.model_validate(stored.get("status", {})), None
        if is_busy and status != before:
            upkeep.status_retry_at = pace.postpone(before, status, now(), is_serving=self._deferred.is_serving())
        if not upkeep.status_retry_at:
            pace.changed_at = None
        if upkeep.status_retry_at or status == before:
            return stored
        self._caches.pools.put(written := await self._api.write_status(kube.POOLS, stored, status))
        stalled = next(condition for condition in status.conditions or [] if condition.type == "Stalled")
        if stalled.status == "True" and stalled not in (before.conditions or []):
            log.info(
                "pool stalled",
                extra={"namespace": namespace_of(stored), "uid": uid_of(stored), "reason": stalled.reason},
            )
            self._events.record(POOL, stored, stalled.reason, stalled.message, warning=True)
        return written
