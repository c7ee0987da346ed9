"""Takes the runs of each session through it, one at a time and in order."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime

from sandboxrun import kube
from sandboxrun.api.run_status import Phase, Reason
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.run.writer import RunWriter
from sandboxrun.controllers.sandbox.runner_connection import RunnerConnection
from sandboxrun.controllers.workloads import RunState
from sandboxrun.core.run import batches, endings, statuses
from sandboxrun.core.run import lifecycle as step
from sandboxrun.core.run.runs import Run, awaited_session, has_ended
from sandboxrun.core.sandbox.sandboxes import Sandbox
from sandboxrun.core.session import runs as session_runs
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.verdicts import Failure, RefusedError
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.protocol.runner import RunnerResult
from sandboxrun.protocol.transcript import Transcript


class SessionRuns:
    def __init__(self, context: Context, writer: RunWriter, wake: Callable[[str], None]) -> None:
        self._context, self._caches, self._writer, self._wake = context, context.caches, writer, wake
        self._caches.runs.listeners.append(self._on_run)
        self._caches.sessions.listeners.append(self._on_session)

    def wake_first(self, namespace: str, session_name: str) -> None:
        self._wake(self._first(namespace, session_name))

    def _on_run(self, old: Object | None, new: Object | None) -> None:
        if old and (session_name := awaited_session(old)) and not (new and awaited_session(new)):
            self.wake_first(namespace_of(old), session_name)

    def _on_session(self, old: Object | None, new: Object | None) -> None:
        stored = new or old or {}
        for run in self._caches.waiting_runs(namespace_of(stored), stored["metadata"]["name"]):
            self._wake(uid_of(run))

    def _first(self, namespace: str, session_name: str) -> str:
        """The UID of the run whose turn it is."""
        contenders = []
        for stored in self._caches.waiting_runs(namespace, session_name):
            state, started = self._context.run_states.of(Run(stored)), stored.get("status", {}).get("startTime", "")
            contenders.append(session_runs.Contender(uid_of(stored), state.entry.rank, started, state.has_turn))
        return session_runs.whose_turn(contenders)

    async def advance(self, run: Run, state: RunState) -> step.Wait | None:
        """Takes one step. None means that something changed, and the next step is due at once."""
        began = now()
        try:
            session = await self._find_session(run)
        except kube.ApiError as error:
            return await self._report_error(run, state, error, began)
        return await self._advance(run, session, state)

    async def _advance(self, run: Run, session: Session | None, state: RunState) -> step.Wait | None:
        if self._caches.runs.get(run.uid) is not run.stored:
            return None
        is_first = self._first(run.namespace, run.session_name) == run.uid
        if run.status.phase == Phase.RUNNING:
            if not is_first:
                # A dead leader's write of Running landed late. The connection is still telling of another run.
                return step.Wait()
            state.has_turn = True
        sandbox = self._observe(run, session, state)
        seconds = step.start_seconds(run, self._context.planner.timeouts(session.class_name if session else ""))
        place = session_runs.Place(is_first, state.entry.first_seen, seconds)
        limit = nullcontext() if is_first else self._context.scheduler.reconcile_limit(state.entry)
        match session_runs.decide(run, session, sandbox, place, now()):
            case step.Wait() as wait:
                return wait
            case step.ReportWait(waiting, until):
                async with limit:
                    await self._writer.queue(run, waiting, state.entry)
                return step.Wait(until)
            case session_runs.Send() if session and state.runner:
                # Before the first await: a run with an earlier rank can arrive while Running is being written.
                state.has_turn = True
                with self._context.deferred.serving():
                    return await self._send(run, session, state, state.runner)
            case step.SendCancel() if state.runner:
                state.runner.cancel(run.uid)
            case step.Redial() if state.runner:
                state.runner.redial()
            case step.Finish(cause):
                # Without a result the code may still be running, and only the Pod's deletion stops it.
                pod = sandbox and isinstance(cause, Failure) and run.status.phase == Phase.RUNNING and sandbox.pod
                async with limit:
                    with self._context.sandboxes.giving_up(pod) if pod else nullcontext():
                        await self._finish(run, cause, state)
            case action:
                raise AssertionError(f"{type(action).__name__} was decided without what it needs")
        return None

    async def _find_session(self, run: Run) -> Session | None:
        stored = self._caches.session_named(run.namespace, run.session_name)
        if run.status.reason in (None, Reason.STARTING) and (not stored or has_ended(stored)):
            # Watches of two kinds keep no order, and the session may have been created a moment before the run.
            stored = await self._context.api.get(kube.SESSIONS, run.namespace, run.session_name)
            stored = stored and self._caches.sessions.put(stored)
        return Session(stored) if stored else None

    def _observe(self, run: Run, session: Session | None, state: RunState) -> Sandbox | None:
        running = run.status.phase == Phase.RUNNING
        recorded = run.status.sandbox if running else session and session.status.sandbox
        if not recorded or not (pod := self._caches.pods.get(recorded.pod_uid)):
            return None
        if not running and self._context.sandboxes.is_given_up(pod):
            return None
        if not (running and state.runner):
            state.runner = self._context.sandboxes.connect_shared(pod)
        runner = state.runner
        if running and runner and run.status.limits and runner.transcript.run_uid != run.uid:
            state.resumed = True
            runner.resume(run.uid, recorded.instance or "unrecorded", run.status.limits, run.case_count)
        return replace(self._context.sandboxes.observe(pod), channel=runner.channel if runner else None)

    async def _send(self, run: Run, session: Session, state: RunState, runner: RunnerConnection) -> step.Wait | None:
        began = now()
        try:
            plan = await self._context.planner.plan_run_in_session(run, session)
            if not step.understands(runner.channel, plan):
                raise RefusedError(batches.TOO_OLD, Reason.START_FAILED)
        except RefusedError as error:
            await self._finish(run, error.failure, state)
            return None
        except kube.ApiError as error:
            return await self._report_error(run, state, error, began)
        info = session.status.sandbox and session.status.sandbox.model_copy(update={"class_name": session.class_name})
        await self._writer.write(run, statuses.running(run, info, plan.request.limits, state.entry.first_seen, now()))
        # A run that was deleted meanwhile has lost its turn, and its code would cancel the next run's.
        if self._caches.runs.get(run.uid):
            runner.start(plan.request)
        return None

    async def _report_error(self, run: Run, state: RunState, error: kube.ApiError, began: datetime) -> step.Wait | None:
        """Raises the error, to be retried at once, unless the run's requests keep failing."""
        waiting = self._context.scheduler.note_error(state.entry, error, began)
        if not waiting or run.status.phase == Phase.RUNNING:
            raise error
        stored = self._caches.session_named(run.namespace, run.session_name)
        timeouts = self._context.planner.timeouts(Session(stored).class_name if stored else "")
        if ending := step.ending_before_start(run, step.start_seconds(run, timeouts), now()):
            await self._finish(run, ending.cause, state)
            return None
        await self._writer.queue(run, waiting, state.entry)
        return step.Wait(waiting.until)

    async def _finish(self, run: Run, cause: Failure | RunnerResult, state: RunState) -> None:
        heard = state.runner.transcript if state.runner and state.runner.transcript.run_uid == run.uid else Transcript()
        if state.resumed:
            cause = endings.without_claim_of_no_start(run, cause)
        await self._writer.finish(run, cause, heard, None)
