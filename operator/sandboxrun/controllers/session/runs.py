"""Takes the runs of each session through it, one at a time and in order."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime

from sandboxrun import kube
from sandboxrun.api.run_status import Phase, RunStatus
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.run.writer import RunWriter
from sandboxrun.controllers.sandbox.runner_connection import RunnerConnection
from sandboxrun.core.run import endings, statuses
from sandboxrun.core.run import lifecycle as step
from sandboxrun.core.run.runs import Run, has_ended
from sandboxrun.core.sandbox.sandboxes import Sandbox
from sandboxrun.core.session import runs as session_runs
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.verdicts import Failure, RefusedError
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.protocol.runner import RunnerResult
from sandboxrun.protocol.transcript import Transcript


@dataclass
class Ticket:
    """A run's place in its line. Creation times are whole seconds, so the version that it was made with breaks ties."""

    created: str
    sequence: str
    first_seen: datetime = field(default_factory=now)
    # Kept here, as what was heard of the run must outlast its session.
    runner: RunnerConnection | None = None
    resumed: bool = False


class SessionRuns:
    def __init__(self, context: Context, writer: RunWriter, wake: Callable[[str], None]) -> None:
        self._context, self._caches, self._writer, self._wake = context, context.caches, writer, wake
        self._tickets: dict[str, Ticket] = {}
        self._caches.runs.listeners.append(self._on_run)
        self._caches.sessions.listeners.append(self._on_session)

    def wake_first(self, namespace: str, session_name: str) -> None:
        self._wake(self._first(namespace, session_name))

    def _on_run(self, old: Object | None, new: Object | None) -> None:
        stored = new or old or {}
        if not (session_name := stored["spec"].get("sessionName")):
            return
        metadata, status = stored["metadata"], stored.get("status", {})
        if new and not has_ended(stored):
            sequence = status.get("sequence") or metadata["resourceVersion"]
            self._tickets.setdefault(uid_of(stored), Ticket(metadata["creationTimestamp"], sequence))
        elif self._tickets.pop(uid_of(stored), None):
            self.wake_first(namespace_of(stored), session_name)

    def _on_session(self, old: Object | None, new: Object | None) -> None:
        stored = new or old or {}
        for run in self._caches.waiting_runs(namespace_of(stored), stored["metadata"]["name"]):
            self._wake(uid_of(run))

    def _first(self, namespace: str, session_name: str) -> str:
        def rank(stored: Object) -> tuple[bool, str, int]:
            ticket = self._tickets[uid_of(stored)]
            return stored.get("status", {}).get("phase") != Phase.RUNNING, ticket.created, int(ticket.sequence)

        first = min(self._caches.waiting_runs(namespace, session_name), key=rank, default=None)
        return uid_of(first) if first else ""

    async def advance(self, run: Run) -> step.Wait | None:
        """None means that something changed, and the run wants another look at once."""
        ticket = self._tickets[run.uid]
        session = await self._find_session(run)
        if self._caches.runs.get(run.uid) is not run.stored:
            return None
        sandbox = self._observe(run, session, ticket)
        timeouts = self._context.planner.timeouts(session.class_name if session else "")
        seconds = min(
            run.stored["spec"].get("startTimeoutSeconds", timeouts.default_start_seconds), timeouts.max_start_seconds
        )
        place = session_runs.Place(self._first(run.namespace, run.session_name) == run.uid, ticket.first_seen, seconds)
        match session_runs.decide(run, session, sandbox, place, now()):
            case step.Wait() as wait:
                return wait
            case step.ReportWait(waiting, until):
                status = statuses.pending(run, waiting, None, now()).model_copy(update={"sequence": ticket.sequence})
                async with nullcontext() if place.first else self._context.allotment.attendance(run):
                    await self._writer.write(run, status)
                return step.Wait(until)
            case session_runs.Send() if session and ticket.runner:
                await self._send(run, session, ticket, ticket.runner)
            case step.SendCancel() if ticket.runner:
                ticket.runner.cancel(run.uid)
            case step.Redial() if ticket.runner:
                ticket.runner.redial()
            case step.Finish(cause):
                async with nullcontext() if place.first else self._context.allotment.attendance(run):
                    await self._finish(run, cause, ticket)
                if sandbox and isinstance(cause, Failure) and run.status.phase == Phase.RUNNING:
                    # Without a result the code may still be running, and only the Pod's end stops it.
                    self._context.sandboxes.delete_soon(sandbox.pod)
            case action:
                raise AssertionError(f"{type(action).__name__} was decided without what it needs")
        return None

    async def _find_session(self, run: Run) -> Session | None:
        stored = self._caches.session_named(run.namespace, run.session_name)
        if not run.status.phase and (not stored or has_ended(stored)):
            # Watches of two kinds keep no order, and the session may have been made a moment before.
            stored = await self._context.api.get(kube.SESSIONS, run.namespace, run.session_name)
            stored = stored and self._caches.sessions.put(stored)
        return Session(stored) if stored else None

    def _observe(self, run: Run, session: Session | None, ticket: Ticket) -> Sandbox | None:
        running = run.status.phase == Phase.RUNNING
        recorded = run.status.sandbox if running else session and session.status.sandbox
        if not recorded or not (pod := self._caches.pods.get(recorded.pod_uid)):
            return None
        if not (running and ticket.runner):
            ticket.runner = self._context.sandboxes.connect_shared(pod)
        runner = ticket.runner
        if running and runner and run.status.limits and runner.transcript.run_uid != run.uid:
            ticket.resumed = True
            runner.resume(run.uid, recorded.instance or "unrecorded", run.status.limits)
        return replace(self._context.sandboxes.observe(pod), channel=runner.channel if runner else None)

    async def _send(self, run: Run, session: Session, ticket: Ticket, runner: RunnerConnection) -> None:
        with self._context.deferred.serving():
            try:
                request = (await self._context.planner.plan_run_in_session(run, session)).request
            except RefusedError as error:
                await self._finish(run, error.failure, ticket)
                return
            info = session.status.sandbox and session.status.sandbox.model_copy(
                update={"class_name": session.class_name}
            )
            status: RunStatus = statuses.running(run, info, request.limits, ticket.first_seen, now())
            await self._writer.write(run, status)
            runner.start(request)

    async def _finish(self, run: Run, cause: Failure | RunnerResult, ticket: Ticket) -> None:
        heard = (
            ticket.runner.transcript if ticket.runner and ticket.runner.transcript.run_uid == run.uid else Transcript()
        )
        if ticket.resumed:
            cause = endings.without_claim_of_no_start(run, cause)
        await self._writer.finish(run, cause, heard, None)
