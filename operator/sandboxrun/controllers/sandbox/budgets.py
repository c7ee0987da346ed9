"""Keeps a PodDisruptionBudget in each namespace that has work going on for more than a moment.

A permanent budget would cost a write for every short run, and some platforms refuse to upgrade a cluster that has one.
"""

import asyncio
import logging

from sandboxrun import kube
from sandboxrun.controllers.caches import Caches
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.budgets import BUDGET, build_budget
from sandboxrun.core.sandbox.ownership import workload_uid_of
from sandboxrun.kube.cache import namespace_of, uid_of

log = logging.getLogger(__name__)
INTERVAL_SECONDS = 2


async def keep_budgets_forever(api: kube.Api, caches: Caches, *, wanted: bool) -> None:
    busy: dict[str, str] = {}
    while True:
        before = busy
        busy = {
            uid_of(pod): namespace_of(pod)
            for pod in caches.pods.all()
            if wanted and workload_uid_of(pod) and pod_status.is_running(pod)
        }
        existing = {namespace_of(each): each for each in caches.budgets.all() if each["metadata"]["name"] == BUDGET}
        missing = {busy[uid] for uid in busy.keys() & before.keys()} - existing.keys()
        for namespace in missing | (existing.keys() - {*busy.values(), *before.values()}):
            try:
                if stored := existing.get(namespace):
                    await api.delete(kube.BUDGETS, stored)
                    caches.budgets.remove(uid_of(stored))
                else:
                    caches.budgets.put(await api.create(kube.BUDGETS, namespace, build_budget()))
            except kube.ApiError as error:
                if stored and error.is_stale:
                    caches.budgets.remove(uid_of(stored))
                log.debug("budget not kept", extra={"error": str(error)})
        await asyncio.sleep(INTERVAL_SECONDS)
