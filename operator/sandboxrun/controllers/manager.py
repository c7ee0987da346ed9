"""Puts the leader's controllers together, and keeps them running."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from sandboxrun import kube
from sandboxrun.api.network import NetworkMode
from sandboxrun.controllers.caches import View
from sandboxrun.controllers.classes import ClassController
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.deferred_work import Lull
from sandboxrun.controllers.egress.denials import Denials
from sandboxrun.controllers.egress.grants import Grants
from sandboxrun.controllers.egress.keys import Keys
from sandboxrun.controllers.planner import Admission
from sandboxrun.controllers.pool import PoolController
from sandboxrun.controllers.run.controller import RunController
from sandboxrun.controllers.run.custom_runs import CustomRunController
from sandboxrun.controllers.sandbox.budgets import keep_budgets_forever
from sandboxrun.controllers.sandbox.canary import CanaryController
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.controllers.scheduling.allotment import Allotment
from sandboxrun.controllers.scheduling.stock import Stock
from sandboxrun.controllers.session.controller import SessionController
from sandboxrun.controllers.settings import Settings
from sandboxrun.controllers.tasks import first_of
from sandboxrun.controllers.telemetry.audit import auditor
from sandboxrun.controllers.telemetry.events import Events
from sandboxrun.controllers.telemetry.metrics import Metrics
from sandboxrun.core.sandbox.ownership import holder_uid_of
from sandboxrun.core.sandbox.pod_status import is_running
from sandboxrun.core.sandbox.policies import stamped_mode
from sandboxrun.kube.cache import namespace_of
from sandboxrun.kube.exec import ExecClient

# Each sandbox holds a connection for as long as it lives.
UNLIMITED = 0
POLICY_RECHECK_SECONDS = 20


async def lead(
    settings: Settings,
    api: kube.Api,
    view: View,
    admission: Admission,
    lull: Lull,
    metrics: Metrics,
    canary: CanaryController,
) -> None:
    keys, admission.expects_proxy = Keys(api, settings.namespace), settings.proxy
    sandboxes = Sandboxes(api, ExecClient(kube.in_cluster(UNLIMITED)), view, keys, canary, settings.namespace)
    stock, events = Stock(api, view, sandboxes, spare_busy_pods=settings.spare_busy_pods), Events(api, lull)
    allotment, denials = Allotment(view, sandboxes, stock), Denials(api, view)
    context = Context(api, view, admission, sandboxes, stock, allotment, denials, events, lull, metrics)

    def on_new_keys() -> None:
        admission.installation = replace(admission.installation, proxy=keys.installed)
        view.pools.replay()

    # Each controller lives on as a listener of the stores.
    ClassController(api, view, admission)
    SessionController(context, RunController(context).session_runs)
    PoolController(context)
    view.runs.listeners.append(auditor(metrics))
    for store in view.stores:
        store.replay()
    await first_of(
        events.post_forever(),
        keep_budgets_forever(api, view, wanted=settings.spare_busy_pods),
        _recheck_policies_forever(view),
        *([keys.keep_forever(on_new_keys), Grants(context, keys).serve_forever()] if settings.proxy else []),
        *([CustomRunController(api, view).follower.follow_forever()] if settings.tekton else []),
    )


async def _recheck_policies_forever(view: View) -> None:
    """While code has sockets, a deleted policy must not wait for the next full reload."""
    while True:
        await asyncio.sleep(POLICY_RECHECK_SECONDS)
        live = [pod for pod in view.pods.all() if holder_uid_of(pod) and is_running(pod)]
        for namespace in {namespace_of(pod) for pod in live if stamped_mode(pod) != NetworkMode.NONE}:
            with suppress(kube.ApiError):
                await view.policies.reload(namespace)
