"""Opens every connection that a replica makes, so that a test can put another cluster behind them."""

import asyncio
from collections.abc import Sequence

from sandboxrun.kube.api import Api, in_cluster
from sandboxrun.kube.cache import Cache
from sandboxrun.kube.exec import ExecClient
from sandboxrun.kube.kopf_watches import watch_forever
from sandboxrun.kube.watch_health import WatchHealth

UNLIMITED = 0


class Connector:
    def api(self, connections: int) -> Api:
        return Api(in_cluster(connections))

    def execs(self) -> ExecClient:
        """Each sandbox holds one exec for as long as it lives, so their number has no limit."""
        return ExecClient(in_cluster(UNLIMITED))

    async def watch(
        self, caches: Sequence[Cache], namespaces: Sequence[str], health: WatchHealth, stopping: asyncio.Event
    ) -> None:
        """Feeds the caches for good, and sets `stopping` on SIGTERM."""
        await watch_forever(caches, namespaces, in_cluster(UNLIMITED), health, stopping)
