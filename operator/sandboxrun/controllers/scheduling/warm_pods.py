"""The ready Pods of all pools, and their adoption by workloads."""

import logging
from collections import Counter
from collections.abc import Callable, Container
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
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now

log = logging.getLogger(__name__)
# A warm Pod's activeDeadlineSeconds must leave this much beyond a run's timeout or a session's lifetime.
SPARE = timedelta(minutes=5)


@dataclass
class Offer:
    """What one pool has to give."""

    pool_name: str
    # None for a pool that its class rejects.
    plan: PoolPlan | None = None
    # Pod UIDs, oldest first.
    ready: list[str] = field(default_factory=list)
    starting: int = 0


class WarmPods:
    def __init__(self, api: kube.Api, caches: Caches, sandboxes: Sandboxes) -> None:
        # Called with a namespace whose offers have changed.
        self.on_change: Callable[[str], None] = lambda _: None
        # The UIDs of Pods whose adoption is under way. Neither another workload nor their pool may touch them.
        self.reserved: set[str] = set()
        self._api, self._caches, self._sandboxes = api, caches, sandboxes
        # By namespace, then by the pool's UID.
        self._offers: dict[str, dict[str, Offer]] = {}
        caches.pods.listeners.append(self._on_pod)

    def offer(self, namespace: str, pool_uid: str, offer: Offer | None) -> None:
        offers = self._offers.setdefault(namespace, {})
        before = offers.pop(pool_uid, None)
        if offer and self._caches.pools.get(pool_uid):
            offers[pool_uid] = offer
        elif not offers:
            del self._offers[namespace]
        if before != offer:
            self.on_change(namespace)

    def has_pools(self, namespace: str) -> bool:
        return namespace in self._offers

    def count(self, namespace: str, shapes: Container[str]) -> tuple[Counter[str], Counter[str]]:
        """The ready and the starting Pods of these shapes."""
        ready, starting = Counter[str](), Counter[str]()
        for offer in self._offers.get(namespace, {}).values():
            if offer.plan and (shape := offer.plan.template.hash) in shapes:
                ready[shape] += len(set(offer.ready) - self.reserved)
                starting[shape] += offer.starting
        return ready, starting

    def reserve(self, namespace: str, demand: Demand) -> Object | None:
        """Picks the best ready Pod. The caller must end the reservation, as `adopt` does."""
        offers = self._offers.get(namespace, {}).values()
        fitting = [
            (each.plan, each.ready) for each in offers if each.plan and each.plan.template.hash == demand.template.hash
        ]
        for _, ready in sorted(fitting, key=lambda pair: preference(pair[0], demand), reverse=True):
            for uid in ready:
                if uid not in self.reserved and (pod := self._caches.pods.get(uid)) and self._can_serve(pod, demand):
                    self.reserved.add(uid)
                    return pod
        return None

    async def adopt(self, workload: Workload, pod: Object, demand: Demand, *, spared: bool) -> bool:
        """Makes the workload the Pod's owner. The patch and the pool's delete have preconditions, so only one wins."""
        try:
            while _is_on_offer(pod):
                try:
                    fields = adoption_fields(pod, workload, demand.template, spared=spared)
                    self._caches.pods.put(await self._api.patch(kube.PODS, pod, fields))
                    return True
                except kube.ApiError as error:
                    # The patch may have got through without its answer.
                    await self._caches.pods.refresh(pod)
                    if not (error.is_stale or error.is_refusal):
                        raise
                    if (newer := self._caches.pods.get(uid_of(pod))) is None or newer is pod or error.is_refusal:
                        log.warning("adoption failed", extra={"uid": workload.uid, "error": str(error)})
                        return False
                    pod = newer
            return False
        finally:
            self.reserved.discard(uid_of(pod))

    def is_available(self, pod: Object) -> bool:
        """Whether the Pod, by its latest version, still waits in its pool."""
        latest = self._caches.pods.get(uid_of(pod))
        return latest is not None and _is_on_offer(latest)

    def explain_misses(self, namespace: str, demand: Demand) -> str:
        return " ".join(
            f"SandboxPool {offer.pool_name} {misfit(offer.plan, demand) if offer.plan else 'is rejected'}."
            for offer in self._offers.get(namespace, {}).values()
        )

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        """Withdraws a Pod at once. Its pool's next offer may be deferred for seconds."""
        if old and not (new and _is_on_offer(new)):
            offer = self._offers.get(namespace_of(old), {}).get(pool_uid_of(old))
            if offer and uid_of(old) in offer.ready:
                offer.ready.remove(uid_of(old))

    def _can_serve(self, pod: Object, demand: Demand) -> bool:
        runner = self._sandboxes.runner(uid_of(pod))
        backstop = pod_status.created_at(pod) + timedelta(seconds=pod["spec"].get("activeDeadlineSeconds", 0))
        lasts = now() + timedelta(seconds=demand.seconds) + SPARE < backstop
        return bool(_is_on_offer(pod) and runner and runner.channel.connected and lasts)


def _is_on_offer(pod: Object) -> bool:
    return bool(pool_uid_of(pod)) and pod_status.is_running(pod)
