"""Watches which NetworkPolicies select the canary, and opens its ports where others close them.

Every replica does this, also without the Lease: the one write is the same from all of them, and during an upgrade the
leader can still be an operator that does not make it.
"""

import asyncio
from dataclasses import replace

from sandboxrun import kube
from sandboxrun.common.constants import CANARY, Object
from sandboxrun.core.sandbox.canary import (
    PORTS_POLICY,
    CanaryState,
    build_ports_policy,
    first_state,
    needs_ports_policy,
    next_state,
)
from sandboxrun.kube.cache import Cache, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.reflector import Reflector
from sandboxrun.kube.watch_health import WatchHealth
from sandboxrun.kube.work_queue import WorkQueue

# Connections for two watches and one request.
CANARY_CONNECTIONS = 3


class CanaryController:
    def __init__(self, api: kube.Api, namespace: str, health: WatchHealth) -> None:
        self._state = CanaryState()
        self._api, self._namespace, self._health = api, namespace, health
        self._pods = Cache(api, kube.PODS, [namespace], label_selector=f"app.kubernetes.io/name={CANARY}")
        self._policies = Cache(api, kube.POLICIES, [namespace])
        self.caches = (self._pods, self._policies)
        self._reflectors = [Reflector(api, cache, health, required=True) for cache in self.caches]
        self._queue = WorkQueue(self._reconcile)

    @property
    def state(self) -> CanaryState:
        paths = (cache.resource.path(self._namespace) for cache in self.caches)
        return replace(self._state, is_watched=False) if any(map(self._health.has_lapsed, paths)) else self._state

    async def run_forever(self) -> None:
        await asyncio.gather(self._listen(), *(reflector.run_forever() for reflector in self._reflectors))

    async def _listen(self) -> None:
        """Waits for both lists. The Pods without the policies would show a canary that nothing selects."""
        for reflector in self._reflectors:
            await reflector.listed()
        self._state = first_state(self._policies.all())
        for cache in self.caches:
            cache.listeners.append(self._on_change)
        self._on_change()

    def _on_change(self, *_: Object | None) -> None:
        self._state = next_state(self._state, self._pods.all(), self._policies.all(), now())
        self._queue.add(PORTS_POLICY)

    async def _reconcile(self, name: str) -> None:
        policies = self._policies.all()
        ours = next((policy for policy in policies if policy["metadata"]["name"] == name), None)
        needed = needs_ports_policy(self._pods.all(), policies)
        try:
            if ours and (not needed or self._state.is_closed):
                # If the canary is closed in spite of it, somebody has changed it. The next pass makes it again.
                await self._api.delete(kube.POLICIES, ours)
                self._policies.remove(uid_of(ours))
                await asyncio.sleep(1)
            elif needed and not ours:
                await self._create()
        except kube.ApiError as error:
            # Another replica was first, and the watch brings its change.
            if not error.is_stale:
                raise

    async def _create(self) -> None:
        if not (service := await self._api.get(kube.SERVICES, self._namespace, CANARY)):
            raise kube.ApiError(f"GET {kube.SERVICES.path(self._namespace, CANARY)}", 0, "not there yet")
        await self._api.create(kube.POLICIES, self._namespace, build_ports_policy(uid_of(service)))
