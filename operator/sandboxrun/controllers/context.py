"""The parts that all controllers of sandboxes share."""

from dataclasses import dataclass

from sandboxrun import kube
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.deferred_work import DeferredWork
from sandboxrun.controllers.egress.denials import Denials
from sandboxrun.controllers.planner import Planner
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.controllers.scheduling.loans import Loans
from sandboxrun.controllers.scheduling.scheduler import Scheduler
from sandboxrun.controllers.scheduling.start_limiter import StartLimiter
from sandboxrun.controllers.scheduling.warm_pods import WarmPods
from sandboxrun.controllers.telemetry.events import Events
from sandboxrun.controllers.telemetry.metrics import Metrics
from sandboxrun.controllers.workloads import RunState, SessionState, States


@dataclass(frozen=True)
class Context:
    api: kube.Api
    caches: Caches
    planner: Planner
    sandboxes: Sandboxes
    warm_pods: WarmPods
    loans: Loans
    start_limiter: StartLimiter
    scheduler: Scheduler
    run_states: States[RunState]
    session_states: States[SessionState]
    denials: Denials
    events: Events
    deferred: DeferredWork
    metrics: Metrics
