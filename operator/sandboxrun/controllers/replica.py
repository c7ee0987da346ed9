"""One replica of the operator. It watches from its start, so that it can lead the moment that the Lease is free."""

import asyncio
import logging
from collections.abc import Sequence

from prometheus_client import CollectorRegistry

from sandboxrun import kube
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.deferred_work import DeferredWork
from sandboxrun.controllers.manager import lead
from sandboxrun.controllers.planner import Planner
from sandboxrun.controllers.sandbox.canary import CANARY_CONNECTIONS, CanaryController
from sandboxrun.controllers.settings import Settings
from sandboxrun.controllers.telemetry.metrics import Metrics
from sandboxrun.kube.cache import Cache
from sandboxrun.kube.connector import Connector
from sandboxrun.kube.leader_election import Lease
from sandboxrun.kube.reflector import Reflector
from sandboxrun.kube.tasks import first_of
from sandboxrun.kube.watch_health import WatchHealth

log = logging.getLogger(__name__)
API_CONNECTIONS = 32
FIRST_RELOAD_SECONDS = 3
RELOAD_SECONDS = 600
# How long SIGTERM waits for the starts and endings that are under way.
LAST_STEPS_SECONDS = 0.5


class Replica:
    def __init__(self, settings: Settings, connector: Connector, registry: CollectorRegistry) -> None:
        # Set while the API server accepts all our watches.
        self.ready = asyncio.Event()
        self.deferred = DeferredWork()
        self._settings, self._connector = settings, connector
        # Each reflector holds one connection for each namespace.
        self._api = connector.api(API_CONNECTIONS + 3 * len(settings.watch_namespace))
        # The Lease has its own connections, so that a flood of runs cannot delay a renewal.
        self._lease = Lease(
            connector.api(2), settings.namespace, settings.lease, settings.pod_name, settings.watch_namespace
        )
        self._api.may_write = self._lease.is_held
        self._caches = Caches(self._api, settings.watch_namespace)
        self._planner = Planner(self._api, self._caches, settings.namespace, settings.runner_image)
        self._metrics = Metrics(self._api, self._caches, self._lease, registry)
        self._health = WatchHealth()
        for cache in self._caches.watched_by_kopf:
            self._health.expect(cache)
        self._reflectors = [
            Reflector(self._api, cache, self._health) for cache in (self._caches.pods, self._caches.runs)
        ]
        self._canary = CanaryController(connector.api(CANARY_CONNECTIONS), settings.namespace, self._health)

    async def run(self) -> None:
        """Returns after SIGTERM, or once another replica has taken the Lease."""
        stopping = asyncio.Event()
        await self._load(self._caches.watched_by_kopf)
        try:
            await first_of(
                stopping.wait(),
                self._connector.watch(self._caches.watched_by_kopf, self._caches.namespaces, self._health, stopping),
                *(reflector.run_forever() for reflector in self._reflectors),
                self._canary.run_forever(),
                self._health.report_forever(self.ready),
                self._reload_forever(),
                self._stand_by_and_lead(),
            )
            await self.deferred.finish_steps(LAST_STEPS_SECONDS)
        finally:
            await self._lease.release()

    async def _stand_by_and_lead(self) -> None:
        await self.ready.wait()
        log.info("ready")
        await self._lease.acquire()
        await first_of(self._lease.keep(), self._lead())
        log.warning("another replica holds the Lease")

    async def _lead(self) -> None:
        # List everything again first: a watch may have stalled, and decisions on a stale cache would be wrong.
        await self._load([*self._caches.all, *self._canary.caches])
        log.info("leading")
        shared = self._api, self._caches, self._planner, self.deferred, self._metrics, self._canary
        await lead(self._settings, self._connector.execs(), *shared)

    async def _load(self, caches: Sequence[Cache]) -> None:
        """Fills the caches, and retries: just after an install, the CRDs and our rights may not be there yet."""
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
        """Lists again to find the deletions that kopf's watches missed, also those from before they began."""
        await asyncio.sleep(FIRST_RELOAD_SECONDS)
        while True:
            await self._load(self._caches.watched_by_kopf)
            await asyncio.sleep(RELOAD_SECONDS)
