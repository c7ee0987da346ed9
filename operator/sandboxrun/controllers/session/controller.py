"""Carries out what `core.session_lifecycle` decides for each session."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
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
from sandboxrun.core.run.lifecycle import Acknowledge, Expire, MakePlan, Wait
from sandboxrun.core.run.runs import awaited_session
from sandboxrun.core.sandbox.ownership import session_uid_of
from sandboxrun.core.session import lifecycle as step
from sandboxrun.core.session import sessions
from sandboxrun.core.session.plans import SessionPlan, build_claim
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.verdicts import RefusedError, Waiting
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.work_queue import WorkQueue

log = logging.getLogger(__name__)
CLAIM_RETRY = timedelta(seconds=3)


@dataclass
class Memory:
    """What we know of a session beyond the API. Losing it in a crash only restarts the idle clock."""

    namespace: str = ""
    plan: SessionPlan | None = None
    pod_uid: str = ""
    last_active: datetime = field(default_factory=now)
    was_active: bool = False


class SessionController:
    def __init__(self, context: Context, runs: SessionRuns) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._context, self._caches, self._sandboxes, self._runs = context, context.caches, context.sandboxes, runs
        self._memories: dict[str, Memory] = {}
        self._caches.sessions.listeners.append(lambda old, new: self.queue.add(uid_of(new or old or {})))
        self._caches.pods.listeners.append(self._on_pod)
        self._caches.policies.listeners.append(self._on_policy)
        self._caches.runs.listeners.append(self._on_run)

    def _on_pod(self, *versions: Object | None) -> None:
        for pod in filter(None, versions):
            self.queue.add(session_uid_of(pod))

    def _on_policy(self, old: Object | None, new: Object | None) -> None:
        self._on_pod(*self._caches.pods.group(namespace_of(new or old or {})))

    def _on_run(self, old: Object | None, new: Object | None) -> None:
        run = old or new or {}
        name = awaited_session(run)
        if name and (stored := self._caches.session_named(namespace_of(run), name)):
            self._memories.setdefault(uid_of(stored), Memory()).last_active = now()
            if not new:
                self.queue.add(uid_of(stored))

    async def _reconcile(self, uid: str) -> datetime | None:
        while stored := self._caches.sessions.get(uid):
            session, memory = Session(stored), self._memories.setdefault(uid, Memory())
            memory.namespace = session.namespace
            pod = await self._find_pod(session, memory)
            self._note_activity(session, memory)
            sandbox, retention = self._sandboxes.observe(pod) if pod else None, self._context.planner.retention
            action = step.decide(
                session, memory.plan, sandbox, memory.last_active, retention(session.class_name), now()
            )
            if not isinstance(action, MakePlan | step.ProvidePod):
                self._context.allotment.leave(session.namespace, uid)
            try:
                wait = await self._attempt(action, session, memory, pod)
            except kube.ApiError as error:
                await self._caches.sessions.recover(stored, error)
                continue
            if wait:
                self._runs.wake_first(session.namespace, session.name)
                return wait.until
        self._sandboxes.turns.end(uid)
        memory = self._memories.pop(uid, Memory())
        self._context.allotment.leave(memory.namespace, uid)
        self._sandboxes.forget(memory.pod_uid)
        for orphan in self._caches.pods_of_session(uid):
            self._sandboxes.forget(uid_of(orphan))
        await self._sandboxes.delete_orphans(self._caches.sessions, uid, self._caches.pods_of_session(uid))
        return None

    async def _find_pod(self, session: Session, memory: Memory) -> Object | None:
        recorded = session.status.sandbox if session.status.phase == SessionPhase.READY else None
        pod = await self._sandboxes.find(session.namespace, self._caches.pods_of_session(session.uid), recorded)
        if memory.pod_uid != (pod_uid := uid_of(pod) if pod else ""):
            self._sandboxes.forget(memory.pod_uid)
            memory.pod_uid = pod_uid
        if pod and (runner := self._sandboxes.connect_shared(pod, partial(self.queue.add, session.uid))):
            self._cancel_stray_run(runner)
        return pod

    def _cancel_stray_run(self, runner: RunnerConnection) -> None:
        """Deleting a run ends its code, and here no Pod goes with it."""
        state = runner.channel.state
        if state and state.busy and not self._caches.runs.get(state.run_uid):
            runner.cancel(state.run_uid)

    def _note_activity(self, session: Session, memory: Memory) -> None:
        runner = self._sandboxes.runner(memory.pod_uid)
        attached = bool(runner and runner.channel.state and runner.channel.state.attached)
        has_runs = bool(self._caches.waiting_runs(session.namespace, session.name))
        active = attached or has_runs or session.status.phase != SessionPhase.READY
        if active or memory.was_active:
            memory.last_active = now()
        memory.was_active = active

    async def _attempt(self, action: step.Action, session: Session, memory: Memory, pod: Object | None) -> Wait | None:
        """None means that something changed, and the session wants another look at once."""
        try:
            async with nullcontext() if pod else self._context.allotment.attendance(session):
                return await self._act(action, session, memory, pod)
        except RefusedError as error:
            memory.plan = None
            self._context.allotment.leave(session.namespace, session.uid)
            return await self._act(step.failed_start(session, error.failure, now()), session, memory, pod)

    async def _act(self, action: step.Action, session: Session, memory: Memory, pod: Object | None) -> Wait | None:
        match action:
            case Wait():
                return action
            case MakePlan():
                memory.plan = await self._context.planner.plan_session(session)
            case step.ProvidePod():
                return await self._provide(session, memory, action)
            case step.Open() if runner := self._sandboxes.runner(memory.pod_uid):
                runner.open_session(action.plan.request)
                return Wait(action.until)
            case step.Write():
                await self._write(session, memory, action.status)
                if action.until:
                    return Wait(min(action.until, (pod and await self._sandboxes.read_warning(pod)) or action.until))
            case step.RemovePod() if pod:
                await self._sandboxes.delete(pod)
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

    async def _provide(self, session: Session, memory: Memory, action: step.ProvidePod) -> Wait | None:
        stock, allotment, demand = self._context.stock, self._context.allotment, action.plan.demand
        place = allotment.join(session, partial(self.queue.add, session.uid))
        if (warm := allotment.reserve_warm(session, place, demand)) and await stock.claim(session, warm, demand):
            return None
        if no_claim := await self._create_claim(session):
            allotment.stand_aside(session.namespace, place)
            no_claim = replace(no_claim, until=now() + CLAIM_RETRY)
        outcome = no_claim or await allotment.create(session, place, demand, action.plan.backstop_seconds)
        if isinstance(outcome, Waiting):
            await self._write(session, memory, sessions.pending(session, outcome, now()))
            memory.plan = None
            return Wait(min(action.until, outcome.until or action.until))
        if misses := stock.explain_misses(session, demand):
            self._context.events.record(SESSION, session.stored, "ColdStart", misses)
        return None

    async def _create_claim(self, session: Session) -> Waiting | None:
        # After the first start a missing claim must show as such, and not as an empty workspace.
        if (claim := build_claim(session)) and not session.status.start_time:
            try:
                await self._context.api.create(kube.CLAIMS, session.namespace, claim)
            except kube.ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    return refusal_as_wait(error, "claim")
        return None

    async def _write(self, session: Session, memory: Memory, status: SessionStatus) -> None:
        if status.reason not in (Reason.QUEUED, Reason.STARTING):
            self._sandboxes.turns.end(session.uid)
        if status.phase != SessionPhase.PENDING:
            memory.plan = None
        if status == session.status:
            return
        self._caches.sessions.put(await self._context.api.write_status(kube.SESSIONS, session.stored, status))
        if status.reason != session.status.reason and status.reason not in (Reason.QUEUED, Reason.STARTING):
            facts = {"namespace": session.namespace, "session": session.name, "uid": session.uid}
            self._context.metrics.note_failure(status.reason)
            log.info("session changed", extra=facts | {"phase": status.phase, "reason": status.reason})
            ordinary = status.reason in (Reason.READY, Reason.SUSPENDING, Reason.SUSPENDED, *sessions.NATURAL_ENDS)
            self._context.events.record(
                SESSION, session.stored, status.reason or "", status.message or "", warning=not ordinary
            )
