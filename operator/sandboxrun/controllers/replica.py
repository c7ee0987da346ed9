"""The life of one replica: it watches from its start, so that it can lead the moment that the Lease is free."""

import asyncio
import gc
import logging
import time
from collections.abc import Sequence
from datetime import timedelta

from sandboxrun import kube
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.deferred_work import DeferredWork
from sandboxrun.controllers.manager import lead
from sandboxrun.controllers.planner import Planner
from sandboxrun.controllers.sandbox.canary import CANARY_CONNECTIONS, CanaryController
from sandboxrun.controllers.settings import Settings
from sandboxrun.controllers.tasks import first_of
from sandboxrun.controllers.telemetry.metrics import Metrics
from sandboxrun.kube.cache import Cache
from sandboxrun.kube.clock import now
from sandboxrun.kube.kopf_watches import watch_forever
from sandboxrun.kube.leader_election import Lease
from sandboxrun.kube.reflector import Reflector
from sandboxrun.kube.watch_health import WatchHealth
from sandboxrun.serving.probes import serve_probes

log = logging.getLogger(__name__)
API_CONNECTIONS = 32
FIRST_RELOAD_SECONDS = 3
RELOAD_SECONDS = 600
# For the starts and endings that are under way at SIGTERM.
LAST_STEPS_SECONDS = 0.5
COLLECTION_SECONDS = 10
MOST_COLLECTION_SHARE = 0.002


class Replica:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Each watch of our own holds a connection.
        self._configuration = kube.in_cluster(API_CONNECTIONS + 2 * len(settings.watch_namespace))
        self._api = kube.Api(self._configuration)
        # With connections of its own, so that no flood of runs can cost the leader its Lease.
        self._lease = Lease(
            kube.Api(kube.in_cluster(2)),
            settings.namespace,
            settings.lease,
            settings.pod_name,
            settings.watch_namespace,
        )
        self._api.may_write = self._lease.is_held
        self._caches, self._deferred = Caches(self._api, settings.watch_namespace), DeferredWork()
        self._planner = Planner(self._api, self._caches, settings.namespace, settings.runner_image)
        self._metrics = Metrics(self._api, self._caches, self._lease)
        self._health = WatchHealth()
        for cache in self._caches.watched_by_kopf:
            self._health.expect(cache)
        self._runs = Reflector(self._api, self._caches.runs, self._health)
        self._canary = CanaryController(kube.Api(kube.in_cluster(CANARY_CONNECTIONS)), settings.namespace, self._health)

    async def run(self) -> None:
        ready, stopping = asyncio.Event(), asyncio.Event()
        await serve_probes(ready)
        await self._load(self._caches.watched_by_kopf)
        try:
            await first_of(
                stopping.wait(),
                watch_forever(
                    self._caches.watched_by_kopf, self._caches.namespaces, self._configuration, self._health, stopping
                ),
                self._runs.run_forever(),
                self._canary.run_forever(),
                self._health.report_forever(ready),
                self._reload_forever(),
                self._collect_garbage_forever(),
                self._stand_by_and_lead(ready),
            )
            await self._deferred.finish_steps(LAST_STEPS_SECONDS)
        finally:
            await self._lease.release()

    async def _stand_by_and_lead(self, ready: asyncio.Event) -> None:
        await ready.wait()
        # What exists now lives for long, and a full collection that walks it would stall some run.
        gc.freeze()
        log.info("ready")
        await self._lease.acquire()
        await first_of(self._lease.keep(), self._lead())
        log.warning("another replica holds the Lease")

    async def _lead(self) -> None:
        # A watch may have stalled, and decisions on an old view would be wrong.
        await self._load([*self._caches.all, *self._canary.caches])
        log.info("leading")
        await lead(self._settings, self._api, self._caches, self._planner, self._deferred, self._metrics, self._canary)

    async def _load(self, caches: Sequence[Cache]) -> None:
        """Just after an install, the CRDs and our rights may not be there yet."""
        while True:
            try:
                await self._planner.locate_canary()
                for cache in caches:
                    await cache.reload_all()
                return
            except kube.ApiError as error:
                log.warning("cannot read the cluster yet", extra={"error": str(error)})
                await asyncio.sleep(1)

    async def _reload_forever(self) -> None:
        """Finds deletions that kopf's watches did not see, first those from before they began."""
        await asyncio.sleep(FIRST_RELOAD_SECONDS)
        while True:
            await self._load(self._caches.watched_by_kopf)
            await asyncio.sleep(RELOAD_SECONDS)

    async def _collect_garbage_forever(self) -> None:
        """A closed TLS connection leaves 300 KiB in a cycle. Python counts objects, and would let hundreds pile up."""
        seconds_spent = 0.0
        while True:
            await asyncio.sleep(max(COLLECTION_SECONDS, seconds_spent / MOST_COLLECTION_SHARE))
            await self._deferred.wait(now() + timedelta(seconds=COLLECTION_SECONDS))
            began = time.process_time()
            gc.collect()
            seconds_spent = time.process_time() - began
