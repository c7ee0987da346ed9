"""Puts the operator together, and keeps it running."""

import asyncio
import gc
import logging
from collections.abc import Sequence
from contextlib import suppress

from kubernetes.aio.client import Configuration
from kubernetes.aio.config import load_incluster_config

from sandboxrun.api.shape import NetworkMode
from sandboxrun.channel.transport import ExecClient
from sandboxrun.controllers import kube
from sandboxrun.controllers.admission import Admission
from sandboxrun.controllers.classes import ClassController
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.custom_runs import CustomRunController
from sandboxrun.controllers.events import Events
from sandboxrun.controllers.lull import Lull
from sandboxrun.controllers.pools import PoolController
from sandboxrun.controllers.probes import serve_probes
from sandboxrun.controllers.runs import RunController
from sandboxrun.controllers.sandboxes import Sandboxes
from sandboxrun.controllers.sessions import SessionController
from sandboxrun.controllers.stock import Stock
from sandboxrun.controllers.store import Store, namespace_of
from sandboxrun.controllers.tasks import first_of
from sandboxrun.controllers.view import View
from sandboxrun.controllers.watches import watch_forever
from sandboxrun.core.ownership import holder_uid_of
from sandboxrun.core.pod_status import is_running
from sandboxrun.core.policies import stamped_mode

log = logging.getLogger(__name__)
API_CONNECTIONS = 32
UNLIMITED = 0
FIRST_RELOAD_SECONDS = 3
RELOAD_SECONDS = 600
POLICY_RECHECK_SECONDS = 20


def in_cluster(connections: int) -> Configuration:
    configuration = Configuration()
    load_incluster_config(configuration)
    configuration.connection_pool_maxsize = connections
    # Python 3.13 would refuse the CAs of many older clusters, which kubectl accepts.
    configuration.disable_strict_ssl_verification = True
    # Otherwise each request waits for two threads that look for a proxy and a .netrc.
    configuration.client_session_kwargs = {"trust_env": False}
    return configuration


async def operate(namespace: str, runner_image: str, *, tekton: bool) -> None:
    configuration = in_cluster(API_CONNECTIONS)
    # Each sandbox holds a connection for as long as it lives.
    api, execs = kube.Api(configuration), ExecClient(in_cluster(UNLIMITED))
    view, lull = View(api), Lull()
    events = Events(api, lull)
    admission, sandboxes = Admission(api, view, namespace, runner_image), Sandboxes(api, execs, view, namespace)
    context = Context(api, view, admission, sandboxes, Stock(api, view, sandboxes), events, lull)
    runs, custom_runs = RunController(context), CustomRunController(api, view)
    controllers = (
        ClassController(api, view, admission),
        SessionController(context, runs.session_runs),
        runs,
        PoolController(context),
        custom_runs,
    )

    ready = asyncio.Event()
    await serve_probes(ready)
    await _load(view.stores, admission)
    for controller in controllers:
        controller.queue.open()
    # What exists now lives for ever, and a full collection that walks it would stall some run.
    gc.freeze()
    ready.set()
    log.info("ready")
    await first_of(
        watch_forever(view.stores, configuration),
        events.post_forever(),
        _reload_forever(view, admission),
        _recheck_policies_forever(view),
        *([custom_runs.watch_forever()] if tekton else []),
    )


async def _load(stores: Sequence[Store], admission: Admission) -> None:
    """Just after an install, the CRDs and our rights may not be there yet."""
    while True:
        try:
            await admission.locate_canary()
            for store in stores:
                await store.reload()
            return
        except kube.ApiError as error:
            log.warning("cannot read the cluster yet", extra={"error": str(error)})
            await asyncio.sleep(1)


async def _recheck_policies_forever(view: View) -> None:
    """While code has sockets, a deleted policy must not wait for the next full reload."""
    while True:
        await asyncio.sleep(POLICY_RECHECK_SECONDS)
        live = [pod for pod in view.pods.all() if holder_uid_of(pod) and is_running(pod)]
        for namespace in {namespace_of(pod) for pod in live if stamped_mode(pod) != NetworkMode.NONE}:
            with suppress(kube.ApiError):
                await view.policies.reload(namespace)


async def _reload_forever(view: View, admission: Admission) -> None:
    """Finds deletions that no watch saw, first those from before the watches began.

    Runs are too large for this. The next write to a deleted one finds it gone.
    """
    await asyncio.sleep(FIRST_RELOAD_SECONDS)
    while True:
        await _load([store for store in view.stores if store is not view.runs], admission)
        await asyncio.sleep(RELOAD_SECONDS)
