"""Puts the leader's controllers together, and keeps them running."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from sandboxrun import kube
from sandboxrun.api.network import NetworkMode
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.classes import ClassController
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.deferred_work import DeferredWork
from sandboxrun.controllers.egress.denials import Denials
from sandboxrun.controllers.egress.grants import Grants
from sandboxrun.controllers.egress.keys import Keys
from sandboxrun.controllers.planner import Planner
from sandboxrun.controllers.pool import PoolController
from sandboxrun.controllers.run.controller import RunController
from sandboxrun.controllers.run.custom_runs import CustomRunController
from sandboxrun.controllers.sandbox.budgets import keep_budgets_forever
from sandboxrun.controllers.sandbox.canary import CanaryController
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.controllers.scheduling.loans import Loans
from sandboxrun.controllers.scheduling.scheduler import Scheduler
from sandboxrun.controllers.scheduling.start_limiter import StartLimiter
from sandboxrun.controllers.scheduling.warm_pods import WarmPods
from sandboxrun.controllers.session.controller import SessionController
from sandboxrun.controllers.settings import Settings
from sandboxrun.controllers.telemetry.audit import auditor
from sandboxrun.controllers.telemetry.events import Events
from sandboxrun.controllers.telemetry.metrics import Metrics
from sandboxrun.controllers.workloads import RunState, SessionState, States
from sandboxrun.core.sandbox.ownership import run_uid_of, session_uid_of, workload_uid_of
from sandboxrun.core.sandbox.pod_status import is_running
from sandboxrun.core.sandbox.policies import stamped_mode
from sandboxrun.kube.cache import namespace_of
from sandboxrun.kube.exec import ExecClient
from sandboxrun.kube.tasks import first_of

POLICY_RECHECK_SECONDS = 20


async def lead(
    settings: Settings,
    execs: ExecClient,
    api: kube.Api,
    caches: Caches,
    planner: Planner,
    deferred: DeferredWork,
    metrics: Metrics,
    canary: CanaryController,
) -> None:
    keys, planner.expects_proxy = Keys(api, settings.namespace), settings.proxy
    limiter, events = StartLimiter(), Events(api, deferred)
    sandboxes = Sandboxes(api, execs, caches, keys, canary, settings.namespace, limiter.note_node)
    loans = Loans(api, caches, sandboxes, spared=settings.spare_busy_pods)
    warm_pods = WarmPods(api, caches, sandboxes)
    scheduler = Scheduler(
        caches, planner, sandboxes, warm_pods, limiter, events, spare_busy_pods=settings.spare_busy_pods
    )
    runs = States(RunState, caches.runs, run_uid_of, caches.pods, scheduler, sandboxes)
    sessions = States(SessionState, caches.sessions, session_uid_of, caches.pods, scheduler, sandboxes)
    context = Context(
        api=api,
        caches=caches,
        planner=planner,
        sandboxes=sandboxes,
        warm_pods=warm_pods,
        loans=loans,
        start_limiter=limiter,
        scheduler=scheduler,
        run_states=runs,
        session_states=sessions,
        denials=Denials(api, caches, lambda uid: runs.get(uid) or sessions.get(uid)),
        events=events,
        deferred=deferred,
        metrics=metrics,
    )

    def on_new_keys() -> None:
        planner.installation = replace(planner.installation, proxy=keys.installed)
        caches.pools.replay()

    # Each controller lives on as a listener of the caches.
    ClassController(api, caches, planner)
    SessionController(context, RunController(context).session_runs)
    PoolController(context)
    caches.runs.listeners.append(auditor(metrics))
    for cache in caches.all:
        cache.replay()
    await first_of(
        events.post_forever(),
        keep_budgets_forever(api, caches, wanted=settings.spare_busy_pods),
        _recheck_policies_forever(caches),
        *([keys.keep_forever(on_new_keys), Grants(context, keys).serve_forever()] if settings.proxy else []),
        *([CustomRunController(api, caches).reflector.run_forever()] if settings.tekton else []),
    )


async def _recheck_policies_forever(caches: Caches) -> None:
    """Lists the policies where code has sockets, so that a deletion that the watch missed shows within seconds."""
    while True:
        await asyncio.sleep(POLICY_RECHECK_SECONDS)
        live = [pod for pod in caches.pods.all() if workload_uid_of(pod) and is_running(pod)]
        for namespace in {namespace_of(pod) for pod in live if stamped_mode(pod) != NetworkMode.NONE}:
            with suppress(kube.ApiError):
                await caches.policies.reload(namespace)
