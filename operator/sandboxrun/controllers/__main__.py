"""The operator's process: one replica, with its probes and its garbage collection."""

import asyncio
import gc
import logging
import os
import time
from datetime import timedelta

import uvloop
from prometheus_client import REGISTRY

from sandboxrun.controllers.replica import Replica
from sandboxrun.controllers.settings import Settings, parse_settings
from sandboxrun.kube.clock import now
from sandboxrun.kube.connector import Connector
from sandboxrun.kube.tasks import first_of
from sandboxrun.serving.logs import configure_logs
from sandboxrun.serving.probes import serve_probes

COLLECTION_SECONDS = 10
MOST_COLLECTION_SHARE = 0.002


async def collect_garbage_forever(replica: Replica) -> None:
    """A closed TLS connection leaves 300 KiB in a cycle. Python counts objects, and would let hundreds pile up."""
    await replica.ready.wait()
    # Freeze the start-up objects: they live for long, and a collection that walks them would stall some run.
    gc.freeze()
    seconds_spent = 0.0
    while True:
        await asyncio.sleep(max(COLLECTION_SECONDS, seconds_spent / MOST_COLLECTION_SHARE))
        await replica.deferred.wait(now() + timedelta(seconds=COLLECTION_SECONDS))
        began = time.process_time()
        gc.collect()
        seconds_spent = time.process_time() - began


async def operate_until_stopped(settings: Settings) -> None:
    """Exits without cleaning up: all state that matters is in the API or in the runners."""
    try:
        replica = Replica(settings, Connector(), REGISTRY)
        await serve_probes(replica.ready)
        await first_of(replica.run(), collect_garbage_forever(replica))
    except Exception:
        logging.getLogger("sandboxrun").exception("stopped")
        os._exit(1)
    os._exit(0)


def main() -> None:
    settings = parse_settings()
    configure_logs(settings.log_level)
    uvloop.run(operate_until_stopped(settings))


if __name__ == "__main__":
    main()
