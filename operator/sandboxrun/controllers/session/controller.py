"""Carries out what `core.session.lifecycle` decides for each session."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus

from sandboxrun import kube
from sandboxrun.api.kinds import SESSION
from sandboxrun.api.run_status import Reason
from sandboxrun.api.session import SessionPhase, SessionStatus
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.sandbox.runner_connection import RunnerConnection
from sandboxrun.controllers.sandbox.sandboxes import refusal_as_wait
from sandboxrun.controllers.session.runs import SessionRuns
from sandboxrun.controllers.workloads import SessionState
from sandboxrun.core.run.lifecycle import Acknowledge, Expire, MakePlan, Wait
from sandboxrun.core.run.runs import awaited_session, has_ended
from sandboxrun.core.sandbox.ownership import session_uid_of
from sandboxrun.core.session import lifecycle as step
from sandboxrun.core.session import sessions
from sandboxrun.core.session.plans import build_claim
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.session.suspension import Save
from sandboxrun.core.verdicts import RefusedError, Waiting
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.work_queue import WorkQueue

log = logging.getLogger(__name__)
LONGEST_DELETION_DELAY = timedelta(seconds=30)


class SessionController:
    def __init__(self, context: Context, runs: SessionRuns) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._context, self._caches, self._states, self._runs = context, context.caches, context.session_states, runs
        self._scheduler, self._sandboxes = context.scheduler, context.sandboxes
        self._caches.sessions.listeners.append(self._on_session)
        self._caches.pods.listeners.append(self._on_pod)
        self._caches.policies.listeners.append(self._on_policy)
        self._caches.runs.listeners.append(self._on_run)

    def _on_session(self, old: Object | None, new: Object | None) -> None:
        self.queue.add(uid := uid_of(new or old or {}))
        if new and not old:
            state = self._states.of(session := Session(new))
            if session.status.phase in (None, SessionPhase.PENDING) and not self._caches.pods_of_session(uid):
                self._scheduler.enqueue(state.entry, partial(self.queue.add, uid))

    def _on_pod(self, *versions: Object | None) -> None:
        for pod in filter(None, versions):
            self.queue.add(session_uid_of(pod))

    def _on_policy(self, old: Object | None, new: Object | None) -> None:
        self._on_pod(*self._caches.pods.group(namespace_of(new or old or {})))

    def _on_run(self, old: Object | None, new: Object | None) -> None:
        run = old or new or {}
        name = awaited_session(run)
        if name and (stored := self._caches.session_named(namespace_of(run), name)):
            (state := self._states.of(Session(stored))).last_active = now()
            if not new or state.deletion_due or Session(stored).status.phase != SessionPhase.READY:
                self.queue.add(uid_of(stored))

    async def _reconcile(self, uid: str) -> datetime | None:
        while stored := self._caches.sessions.get(uid):
            state = self._states.of(session := Session(stored))
            try:
                if wait := await self._advance(session, state):
                    self._runs.wake_first(session.namespace, session.name)
                    return wait.until
            except kube.ApiError as error:
                await self._caches.sessions.recover(stored, error)
        self._states.drop(uid)
        for orphan in self._caches.pods_of_session(uid):
            self._sandboxes.forget(uid_of(orphan))
        await self._sandboxes.delete_orphans(self._caches.sessions, uid, self._caches.pods_of_session(uid))
        return None

    async def _advance(self, session: Session, state: SessionState) -> Wait | None:
        """Takes one step. None means that something changed, and the next step is due at once."""
        pod, planner = await self._find_pod(session, state), self._context.planner
        self._note_activity(session, state)
        sandbox = self._sandboxes.observe(pod) if pod else None
        bounds = planner.retention(session.class_name), planner.timeouts(session.class_name)
        has_runs = bool(self._caches.waiting_runs(session.namespace, session.name))
        times = state.entry.first_seen, state.last_active
        action = step.decide(session, state.plan, sandbox, *times, *bounds, now(), has_runs=has_runs)
        if not step.needs_scheduler(action):
            self._scheduler.release(state.entry)
        elif not pod:
            self._scheduler.enqueue(state.entry, partial(self.queue.add, session.uid))
        async with nullcontext() if pod else self._scheduler.reconcile_limit(state.entry):
            if self._caches.sessions.get(session.uid) is not session.stored:
                return None
            return await self._attempt(action, session, state, pod)

    async def _find_pod(self, session: Session, state: SessionState) -> Object | None:
        recorded = session.status.sandbox if session.status.phase == SessionPhase.READY else None
        pod = await self._sandboxes.find(session.namespace, self._caches.pods_of_session(session.uid), recorded)
        self._states.bind_pod(state, uid_of(pod) if pod else "")
        if pod and (runner := self._sandboxes.connect_shared(pod, partial(self.queue.add, session.uid))):
            self._cancel_stray_run(runner)
        return pod

    def _cancel_stray_run(self, runner: RunnerConnection) -> None:
        """Ends the code of a run that was deleted. Outside a session, the deletion of its Pod does that."""
        state = runner.channel.state
        if state and state.busy and (not (run := self._caches.runs.get(state.run_uid)) or has_ended(run)):
            runner.cancel(state.run_uid)

    def _note_activity(self, session: Session, state: SessionState) -> None:
        runner = self._sandboxes.runner(state.pod_uid)
        attached = bool(runner and runner.channel.state and runner.channel.state.attached)
        has_runs = bool(self._caches.waiting_runs(session.namespace, session.name))
        active = attached or has_runs or session.status.phase != SessionPhase.READY
        if active or state.was_active:
            state.last_active = now()
        state.was_active = active

    async def _attempt(
        self, action: step.Action, session: Session, state: SessionState, pod: Object | None
    ) -> Wait | None:
        began = now()
        try:
            return await self._act(action, session, state, pod)
        except RefusedError as error:
            state.plan = None
            self._scheduler.release(state.entry)
            return await self._act(step.failed_start(session, error.failure, now()), session, state, pod)
        except kube.ApiError as error:
            if not isinstance(action, MakePlan | step.ProvidePod):
                raise
            if not (waiting := self._scheduler.note_error(state.entry, error, began)):
                raise
            return await self._report_wait(session, state, waiting, action.until)

    async def _act(self, action: step.Action, session: Session, state: SessionState, pod: Object | None) -> Wait | None:
        match action:
            case Wait():
                return action
            case MakePlan():
                if not pod and isinstance(
                    waiting := await self._scheduler.request(state.entry, session, None), Waiting
                ):
                    return await self._report_wait(session, state, waiting, action.until)
                state.plan = await self._context.planner.plan_session(session)
            case step.ProvidePod():
                return await self._provide_pod(session, state, action)
            case step.Open() if runner := self._sandboxes.runner(state.pod_uid):
                runner.open_session(action.plan.request)
                return Wait(action.until)
            case Save() if runner := self._sandboxes.runner(state.pod_uid):
                runner.save(action.save_id)
                return Wait(action.until)
            case step.Write():
                await self._write(session, state, action.status)
                if action.until:
                    return Wait(min(action.until, (pod and await self._sandboxes.read_warning(pod)) or action.until))
            case step.RemovePod() if pod:
                return await self._remove_pod(session, state, pod)
            case Acknowledge():
                fields = {"/status/observedGeneration": session.metadata["generation"]}
                self._caches.sessions.put(
                    await self._context.api.patch(kube.SESSIONS, session.stored, fields, "/status")
                )
            case Expire():
                await self._context.api.delete(kube.SESSIONS, session.stored)
                self._caches.sessions.remove(session.uid)
            case _:
                raise AssertionError(f"{type(action).__name__} was decided without what it needs")
        return None

    async def _remove_pod(self, session: Session, state: SessionState, pod: Object) -> Wait | None:
        """Waits for a Running run to end first, since the Pod may hold a result that we have yet to fetch."""
        runs = self._caches.waiting_runs(session.namespace, session.name)
        has_running = any(run["status"].get("sandbox", {}).get("podUID") == uid_of(pod) for run in runs)
        state.deletion_due = state.deletion_due or now() + LONGEST_DELETION_DELAY
        if has_running and now() < state.deletion_due and not self._sandboxes.observe(pod).breach:
            return Wait(state.deletion_due)
        await self._sandboxes.delete(pod)
        state.deletion_due = None
        return None

    async def _provide_pod(self, session: Session, state: SessionState, action: step.ProvidePod) -> Wait | None:
        if no_claim := await self._create_claim(session):
            return await self._report_wait(
                session, state, self._scheduler.set_aside(state.entry, no_claim), action.until
            )
        outcome = await self._scheduler.request(state.entry, session, action.plan.demand)
        return await self._report_wait(session, state, outcome, action.until) if isinstance(outcome, Waiting) else None

    async def _create_claim(self, session: Session) -> Waiting | None:
        # Only before the first start: a claim that goes missing later must show as such, not as an empty workspace.
        if (claim := build_claim(session)) and not session.status.start_time:
            try:
                await self._context.api.create(kube.CLAIMS, session.namespace, claim)
            except kube.ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    return refusal_as_wait(error, "claim")
        return None

    async def _report_wait(self, session: Session, state: SessionState, waiting: Waiting, deadline: datetime) -> Wait:
        """Drops the plan, so that a queued session meets its class as it is at its turn."""
        state.plan, since = None, state.entry.failing_since
        if since and step.is_resume_overdue(session, since, self._context.planner.timeouts(session.class_name), now()):
            waiting = replace(waiting, reason=Reason.START_TIMED_OUT)
        await self._write(session, state, sessions.pending(session, waiting, now()))
        return Wait(min(deadline, waiting.until or deadline))

    async def _write(self, session: Session, state: SessionState, status: SessionStatus) -> None:
        if status.phase != SessionPhase.PENDING:
            state.plan = None
        if status == session.status:
            return
        self._caches.sessions.put(await self._context.api.write_status(kube.SESSIONS, session.stored, status))
        if status.reason != session.status.reason and status.reason not in (Reason.QUEUED, Reason.STARTING):
            facts = {"namespace": session.namespace, "session": session.name, "uid": session.uid}
            self._context.metrics.note_failure(status.reason)
            log.info("session changed", extra=facts | {"phase": status.phase, "reason": status.reason})
            ordinary = status.reason in (
                Reason.READY,
                Reason.SAVING,
                Reason.SUSPENDING,
                Reason.SUSPENDED,
                *sessions.NATURAL_ENDS,
            )
            self._context.events.record(
                SESSION, session.stored, status.reason or "", status.message or "", warning=not ordinary
            )
