"""The parts that all controllers of sandboxes share."""

from dataclasses import dataclass

from sandboxrun import kube
from sandboxrun.controllers.caches import View
from sandboxrun.controllers.deferred_work import Lull
from sandboxrun.controllers.egress.denials import Denials
from sandboxrun.controllers.planner import Admission
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.controllers.scheduling.allotment import Allotment
from sandboxrun.controllers.scheduling.stock import Stock
from sandboxrun.controllers.telemetry.events import Events
from sandboxrun.controllers.telemetry.metrics import Metrics


@dataclass(frozen=True)
class Context:
    api: kube.Api
    view: View
    admission: Admission
    sandboxes: Sandboxes
    stock: Stock
    allotment: Allotment
    denials: Denials
    events: Events
    lull: Lull
    metrics: Metrics
