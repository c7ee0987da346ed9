"""Writes a run's status, and announces a change only once it is stored."""

import logging
from datetime import datetime
from http import HTTPStatus

from sandboxrun import kube
from sandboxrun.api.kinds import RUN
from sandboxrun.api.run_status import Reason, RunStatus
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.core.run import statuses
from sandboxrun.core.run.plans import RunPlan
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.scheduling.queue import Entry
from sandboxrun.core.verdicts import Failure, Waiting
from sandboxrun.kube.clock import now
from sandboxrun.protocol.runner import Captured, RunnerResult
from sandboxrun.protocol.transcript import Transcript

log = logging.getLogger(__name__)
REPLACING = Waiting(Reason.STARTING, "Replacing a Pod that can no longer serve.")
# These get no Event, which would cost as much as the write that it repeats.
ORDINARY = (Reason.QUEUED, Reason.STARTING, Reason.STARTED, Reason.COMPLETED, Reason.CANCELLED)


def _is_about_content(error: kube.ApiError) -> bool:
    too_large = "too large" in error.message or "larger than max" in error.message
    return too_large or error.is_refusal or error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE


class RunWriter:
    def __init__(self, context: Context) -> None:
        self._api, self._cache, self._events, self._denials = (
            context.api,
            context.caches.runs,
            context.events,
            context.denials,
        )

    async def write(self, run: Run, status: RunStatus) -> None:
        if status == run.status:
            return
        self._cache.put(await self._api.write_status(kube.RUNS, run.stored, status))
        if status.reason != run.status.reason:
            self._announce(run, status)

    async def queue(self, run: Run, waiting: Waiting, entry: Entry) -> None:
        """Also stores the run's rank, so that the next leader keeps the order."""
        status = statuses.pending(run, waiting, run.status.sandbox, now())
        await self.write(run, status.model_copy(update={"sequence": str(entry.rank[1])}))

    async def forget_pod(self, run: Run) -> None:
        """Takes the Pod out of the status, so that its deletion is not reported as a loss."""
        await self.write(run, statuses.pending(run, REPLACING, None, now()))

    async def begin(self, run: Run, plan: RunPlan, pod: Object, instance: str, first_seen: datetime) -> None:
        info = statuses.sandbox_info(pod, plan.shape, instance)
        await self.write(run, statuses.running(run, info, plan.request.limits, first_seen, now()))

    async def amend(self, run: Run, field: str, value: object) -> None:
        """Patches one field, since the cache no longer holds the rest of an ended run's status."""
        self._cache.put(await self._api.patch(kube.RUNS, run.stored, {f"/status/{field}": value}, "/status"))

    async def finish(self, run: Run, cause: Failure | RunnerResult, heard: Transcript, pod: Object | None) -> None:
        image_id = pod_status.image_id(pod) if pod else None
        denied = self._denials.of(run.uid)
        streams = heard.stdout.captured(), heard.stderr.captured()
        if run.status.start_time and not heard.state:
            streams = Captured(heard=False), Captured(heard=False)
        try:
            await self.write(run, statuses.ended(run, cause, *streams, now(), image_id, denied, heard.cases))
        except kube.ApiError as error:
            if not _is_about_content(error):
                raise
            minimal = statuses.ended(run, cause, *streams, now(), image_id, denied, heard.cases, minimal=True)
            await self.write(run, minimal)

    def _announce(self, run: Run, status: RunStatus) -> None:
        # The log line omits the message, which can quote a command or a path.
        facts = {"phase": status.phase, "reason": status.reason, "exitCode": status.exit_code}
        pod = status.sandbox and status.sandbox.pod_name
        log.info(
            "run changed", extra={"namespace": run.namespace, "run": run.name, "uid": run.uid, "pod": pod, **facts}
        )
        if status.reason not in ORDINARY:
            self._events.record(RUN, run.stored, status.reason or "", status.message or "", warning=True)
