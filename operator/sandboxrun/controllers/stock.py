"""Hands the pools' ready Pods to runs."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from sandboxrun.api.base import Object
from sandboxrun.controllers import kube
from sandboxrun.controllers.clock import now
from sandboxrun.controllers.sandboxes import Sandboxes
from sandboxrun.controllers.store import uid_of
from sandboxrun.controllers.view import View
from sandboxrun.core import pod_status
from sandboxrun.core.lifecycle import Admitted
from sandboxrun.core.ownership import claim_fields, pool_uid_of
from sandboxrun.core.pool_plans import PoolPlan, misfit, preference
from sandboxrun.core.runs import Run

log = logging.getLogger(__name__)
# What a Pod's own deadline must leave beyond the run's timeout.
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
    def __init__(self, api: kube.Api, view: View, sandboxes: Sandboxes) -> None:
        self._api, self._view, self._sandboxes = api, view, sandboxes
        self._shelves: dict[str, dict[str, Shelf]] = {}
        self._waiting: dict[tuple[str, str], dict[str, Callable[[], None]]] = {}
        # Pods whose claim is on its way. Neither another run nor their pool may touch them.
        self.claiming: set[str] = set()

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

    def reserve(self, run: Run, admitted: Admitted) -> Object | None:
        """Sets a ready Pod aside, until `claim` has been called with it."""
        for uid in self._candidates(run, admitted):
            if uid not in self.claiming and (pod := self._view.pods.get(uid)) and self._can_serve(pod, admitted):
                self.claiming.add(uid)
                return pod
        return None

    async def claim(self, run: Run, pod: Object) -> bool:
        """The precondition makes this and the pool's own delete exclude each other."""
        try:
            while pool_uid_of(pod) and pod_status.is_running(pod):
                try:
                    self._view.pods.put(await self._api.patch(kube.PODS, pod, claim_fields(pod, run.name, run.uid)))
                    return True
                except kube.ApiError as error:
                    # The claim may have got through without its answer.
                    await self._view.pods.refresh(pod)
                    if not (error.is_stale or error.is_refusal):
                        raise
                    if (newer := self._view.pods.get(uid_of(pod))) is None or newer is pod or error.is_refusal:
                        log.warning("claim failed", extra={"uid": run.uid, "error": str(error)})
                        return False
                    pod = newer
            return False
        finally:
            self.claiming.discard(uid_of(pod))

    def wait_in_line(self, run: Run, admitted: Admitted, wake: Callable[[], None]) -> bool:
        """True if a Pod is starting that no earlier run waits for."""
        line = self._waiting.setdefault((run.namespace, admitted.template.hash), {})
        line[run.uid] = wake
        if list(line).index(run.uid) < sum(shelf.starting for _, shelf in self._fitting(run, admitted)):
            return True
        self.leave_line(run.uid)
        return False

    def has_pools(self, namespace: str) -> bool:
        return namespace in self._shelves

    def has_line(self, namespace: str) -> bool:
        return any(key[0] == namespace for key in self._waiting)

    def leave_line(self, run_uid: str) -> None:
        for key, line in list(self._waiting.items()):
            if line.pop(run_uid, None) and not line:
                del self._waiting[key]

    def explain_misses(self, run: Run, admitted: Admitted) -> str:
        shelves = self._shelves.get(run.namespace, {}).values()
        return " ".join(
            f"SandboxPool {shelf.name} {misfit(shelf.plan, admitted) if shelf.plan else 'is rejected'}."
            for shelf in shelves
        )

    def _fitting(self, run: Run, admitted: Admitted) -> list[tuple[PoolPlan, Shelf]]:
        return [
            (shelf.plan, shelf)
            for uid, shelf in self._shelves.get(run.namespace, {}).items()
            if shelf.plan and shelf.plan.template.hash == admitted.template.hash and self._view.pools.get(uid)
        ]

    def _candidates(self, run: Run, admitted: Admitted) -> list[str]:
        best_first = sorted(self._fitting(run, admitted), key=lambda pair: preference(pair[0], admitted), reverse=True)
        return [uid for _, shelf in best_first for uid in shelf.ready]

    def _can_serve(self, pod: Object, admitted: Admitted) -> bool:
        """The shelf may be a moment behind."""
        channel = self._sandboxes.observe(pod).channel
        backstop = pod_status.created_at(pod) + timedelta(seconds=pod["spec"].get("activeDeadlineSeconds", 0))
        lasts = now() + timedelta(seconds=admitted.plan.request.limits.timeout_seconds) + SPARE < backstop
        return bool(pool_uid_of(pod) and pod_status.is_running(pod) and channel and channel.connected and lasts)
