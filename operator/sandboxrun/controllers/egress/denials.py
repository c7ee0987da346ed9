"""Counts the hosts that the proxy refused, for the status of runs and sessions."""

import asyncio

from sandboxrun import kube
from sandboxrun.api.network import MAX_DENIED_HOSTS, DeniedHost
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.core.run.runs import has_ended
from sandboxrun.kube.cache import uid_of
from sandboxrun.kube.work_queue import WorkQueue

# Most runs end sooner, and take their counts with their ending. The others' must outlast this operator.
WRITE_DELAY_SECONDS = 1


class Denials:
    def __init__(self, api: kube.Api, caches: Caches) -> None:
        self._api, self._caches = api, caches
        self._tallies: dict[str, dict[str, DeniedHost]] = {}
        self._queue = WorkQueue(self._write)
        caches.runs.listeners.append(lambda old, new: self._forget(old) if not new or has_ended(new) else None)
        caches.sessions.listeners.append(lambda old, new: None if new else self._forget(old))

    def add(self, workload: Object, denied: list[DeniedHost]) -> None:
        earlier = {each["host"]: DeniedHost(**each) for each in workload["status"].get("deniedHosts", [])}
        tally = self._tallies.setdefault(uid_of(workload), earlier)
        for each in denied:
            if each.host in tally or len(tally) < MAX_DENIED_HOSTS:
                before = tally[each.host].count if each.host in tally else 0
                tally[each.host] = each.model_copy(update={"count": before + each.count})
        self._queue.add(uid_of(workload))

    def of(self, uid: str) -> list[DeniedHost]:
        return list(self._tallies.get(uid, {}).values())

    def _forget(self, workload: Object | None) -> None:
        if workload:
            self._tallies.pop(uid_of(workload), None)

    async def _write(self, uid: str) -> None:
        await asyncio.sleep(WRITE_DELAY_SECONDS)
        cache = self._caches.runs if self._caches.runs.get(uid) else self._caches.sessions
        while (stored := cache.get(uid)) and (denied := [each.to_object() for each in self.of(uid)]):
            try:
                cache.put(await self._api.patch(cache.resource, stored, {"/status/deniedHosts": denied}, "/status"))
                return
            except kube.ApiError as error:
                await cache.recover(stored, error)
