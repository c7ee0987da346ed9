"""Writes a run's status, and announces a change only once it is stored."""

import logging
from http import HTTPStatus

from sandboxrun.api.kinds import RUN
from sandboxrun.api.run_status import Phase, Reason, RunStatus
from sandboxrun.api.runner import RunnerResult
from sandboxrun.channel.transcript import Transcript
from sandboxrun.controllers import kube
from sandboxrun.controllers.clock import now
from sandboxrun.controllers.events import Events
from sandboxrun.controllers.store import Store
from sandboxrun.core import statuses
from sandboxrun.core.runs import Run
from sandboxrun.core.verdicts import Failure

log = logging.getLogger(__name__)
ORDINARY = (Reason.STARTED, Reason.COMPLETED, Reason.CANCELLED)


def _is_about_content(error: kube.ApiError) -> bool:
    too_large = "too large" in error.message or "larger than max" in error.message
    return too_large or error.is_refusal or error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE


class RunWriter:
    def __init__(self, api: kube.Api, store: Store, events: Events) -> None:
        self._api, self._store, self._events = api, store, events

    async def write(self, run: Run, status: RunStatus) -> None:
        if status == run.status:
            return
        self._store.put(await self._api.write_status(kube.RUNS, run.stored, status))
        if status.reason != run.status.reason:
            self._announce(run, status)

    async def acknowledge(self, run: Run) -> None:
        """One field, as we no longer hold the rest of an ended run's status."""
        fields = {"/status/observedGeneration": run.metadata["generation"]}
        self._store.put(await self._api.patch(kube.RUNS, run.stored, fields, "/status"))

    async def finish(self, run: Run, cause: Failure | RunnerResult, heard: Transcript) -> None:
        streams = heard.stdout.captured(), heard.stderr.captured()
        try:
            await self.write(run, statuses.ended(run, cause, *streams, now()))
        except kube.ApiError as error:
            if not _is_about_content(error):
                raise
            await self.write(run, statuses.ended(run, cause, *streams, now(), minimal=True))

    def _announce(self, run: Run, status: RunStatus) -> None:
        # No message: it can quote a command or a path.
        facts = {"phase": status.phase, "reason": status.reason, "exitCode": status.exit_code}
        pod = status.sandbox and status.sandbox.pod_name
        log.info(
            "run changed", extra={"namespace": run.namespace, "run": run.name, "uid": run.uid, "pod": pod, **facts}
        )
        if not (status.phase == Phase.PENDING and status.reason == Reason.STARTING):
            warning = status.reason not in ORDINARY
            self._events.record(RUN, run.stored, status.reason or "", status.message or "", warning=warning)
