"""The parts that all controllers of sandboxes share."""

from dataclasses import dataclass

from sandboxrun.controllers import kube
from sandboxrun.controllers.admission import Admission
from sandboxrun.controllers.allotment import Allotment
from sandboxrun.controllers.denials import Denials
from sandboxrun.controllers.events import Events
from sandboxrun.controllers.lull import Lull
from sandboxrun.controllers.metrics import Metrics
from sandboxrun.controllers.sandboxes import Sandboxes
from sandboxrun.controllers.stock import Stock
from sandboxrun.controllers.view import View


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
