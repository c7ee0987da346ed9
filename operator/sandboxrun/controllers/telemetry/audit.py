"""One log line for each run, and its share of the metrics."""

from sandboxrun.common.constants import Object
from sandboxrun.controllers.telemetry.metrics import Metrics
from sandboxrun.core.run.audit import audit_record
from sandboxrun.core.run.runs import Run, has_ended
from sandboxrun.kube.cache import Listener
from sandboxrun.serving.logs import audit


def auditor(metrics: Metrics) -> Listener:
    """Listens to the cache and not to the status writer, since a write can land without its answer."""

    def on_run(old: Object | None, new: Object | None) -> None:
        if old and not has_ended(old) and (not new or has_ended(new)):
            ended = Run(new) if new else None
            audit.info("run", extra=audit_record(Run(old), ended))
            metrics.note_ending(ended)

    return on_run
