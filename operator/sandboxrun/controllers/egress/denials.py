"""Counts the hosts that the proxy refused, for the status of runs and sessions."""

import asyncio
from collections.abc import Callable

from sandboxrun import kube
from sandboxrun.api.network import MAX_DENIED_HOSTS, DeniedHost
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.workloads import WorkloadState
from sandboxrun.core.run.runs import has_ended
from sandboxrun.kube.cache import uid_of
from sandboxrun.kube.work_queue import WorkQueue

# Most runs end sooner than this, and their ending carries the counts. Others' counts must survive a restart.
WRITE_DELAY_SECONDS = 1


class Denials:
    def __init__(self, api: kube.Api, caches: Caches, state_of: Callable[[str], WorkloadState | None]) -> None:
        self._api, self._caches, self._state_of = api, caches, state_of
        self._queue = WorkQueue(self._write)

    def add(self, workload: Object, denied: list[DeniedHost]) -> None:
        if has_ended(workload) or not (state := self._state_of(uid_of(workload))):
            return
        stored = {each["host"]: DeniedHost(**each) for each in workload["status"].get("deniedHosts", [])}
        tally = state.denials = state.denials or stored
        for each in denied:
            if each.host in tally or len(tally) < MAX_DENIED_HOSTS:
                before = tally[each.host].count if each.host in tally else 0
                tally[each.host] = each.model_copy(update={"count": before + each.count})
        self._queue.add(uid_of(workload))

    def of(self, uid: str) -> list[DeniedHost]:
        state = self._state_of(uid)
        return list(state.denials.values()) if state else []

    async def _write(self, uid: str) -> None:
        await asyncio.sleep(WRITE_DELAY_SECONDS)
        cache = self._caches.runs if self._caches.runs.get(uid) else self._caches.sessions
        while (stored := cache.get(uid)) and not has_ended(stored):
            denied = [each.to_object() for each in self.of(uid)]
            try:
                cache.put(await self._api.patch(cache.resource, stored, {"/status/deniedHosts": denied}, "/status"))
                return
            except kube.ApiError as error:
                await cache.recover(stored, error)
