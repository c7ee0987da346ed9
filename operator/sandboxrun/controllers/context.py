"""The parts that all controllers of sandboxes share."""

from dataclasses import dataclass

from sandboxrun import kube
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.deferred_work import DeferredWork
from sandboxrun.controllers.egress.denials import Denials
from sandboxrun.controllers.planner import Planner
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.controllers.scheduling.allotment import Allotment
from sandboxrun.controllers.scheduling.stock import Stock
from sandboxrun.controllers.telemetry.events import Events
from sandboxrun.controllers.telemetry.metrics import Metrics


@dataclass(frozen=True)
class Context:
    api: kube.Api
    caches: Caches
    planner: Planner
    sandboxes: Sandboxes
    stock: Stock
    allotment: Allotment
    denials: Denials
    events: Events
    deferred: DeferredWork
    metrics: Metrics
