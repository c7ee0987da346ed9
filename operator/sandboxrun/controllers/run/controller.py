"""Carries out what `core.run.lifecycle` decides for each run."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import datetime
from functools import partial

from sandboxrun import kube
from sandboxrun.api.kinds import RUN
from sandboxrun.api.run_status import Phase, Reason
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.run.cancel_with_pod import await_pod_ending
from sandboxrun.controllers.run.expiries import Expiries
from sandboxrun.controllers.run.warm_start import start_warm
from sandboxrun.controllers.run.writer import RunWriter
from sandboxrun.controllers.session.runs import SessionRuns
from sandboxrun.controllers.workloads import RunState
from sandboxrun.core.run import endings, statuses
from sandboxrun.core.run import lifecycle as step
from sandboxrun.core.run.runs import Run, has_ended, lacks_pod
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import belongs_elsewhere, run_uid_of
from sandboxrun.core.verdicts import Failure, RefusedError, Waiting
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.work_queue import WorkQueue
from sandboxrun.protocol.runner import RunnerResult
from sandboxrun.protocol.transcript import Transcript

# Deferred work waits while one of these is under way.
URGENT = (step.MakePlan, step.Begin, step.Finish)


class RunController:
    def __init__(self, context: Context) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._context, self._caches, self._states = context, context.caches, context.run_states
        self._scheduler, self._sandboxes = context.scheduler, context.sandboxes
        self._writer = RunWriter(context)
        self._expiries = Expiries()
        self._caches.runs.listeners.append(self._on_run)
        self._caches.pods.listeners.append(self._on_pod)
        self._caches.policies.listeners.append(self._on_policy)
        self._caches.classes.listeners.append(self._on_class)
        self.session_runs = SessionRuns(context, self._writer, self.queue.add)

    def _on_run(self, old: Object | None, new: Object | None) -> None:
        self.queue.add(uid_of(new or old or {}))
        if new and not old and not has_ended(new):
            self._track(Run(new))
        if old and new and has_ended(new) and not has_ended(old):
            self._expiries.note_ending()

    def _track(self, run: Run) -> None:
        state, wake = self._states.of(run), partial(self.queue.add, run.uid)
        if lacks_pod(run.stored) and not self._caches.pods_of_run(run.uid):
            self._scheduler.enqueue(state.entry, wake)
        if name := run.stored["spec"].get("cancelWithPod"):
            state.cancel_poll = asyncio.create_task(await_pod_ending(self._context.api, run.namespace, name))
            state.cancel_poll.add_done_callback(lambda _: wake())

    def _on_pod(self, *versions: Object | None) -> None:
        for pod in filter(None, versions):
            self.queue.add(run_uid_of(pod))

    def _on_policy(self, old: Object | None, new: Object | None) -> None:
        self._on_pod(*self._caches.pods.group(namespace_of(new or old or {})))

    def _on_class(self, old: Object | None, new: Object | None) -> None:
        if not (old and new) or any(old["spec"].get(key) != new["spec"].get(key) for key in ("ttl", "timeouts")):
            for stored in self._caches.runs.all():
                self.queue.add(uid_of(stored))

    async def _reconcile(self, uid: str) -> datetime | None:
        while stored := self._caches.runs.get(uid):
            state = self._states.of(Run(stored))
            run, abandoned = state.run, bool(state.cancel_poll and state.cancel_poll.done())
            if not (run and run.stored is stored and run.abandoned == abandoned):
                run = state.run = Run(stored, abandoned)
            advance = self.session_runs.advance if run.session_name and not run.status.finished else self._advance
            try:
                if wait := await advance(run, state):
                    return wait.until
            except kube.ApiError as error:
                await self._caches.runs.recover(stored, error)
        self._states.drop(uid)
        await self._sandboxes.delete_orphans(self._caches.runs, uid, self._caches.pods_of_run(uid))
        return None

    async def _advance(self, run: Run, state: RunState) -> step.Wait | None:
        """Takes one step. None means that something changed, and the next step is due at once."""
        pod = await self._find_pod(run, state)
        if self._caches.runs.get(run.uid) is not run.stored:
            return None
        sandbox, planner = self._sandboxes.observe(pod) if pod else None, self._context.planner
        retention, timeouts = planner.retention(run.class_name), planner.timeouts(run.class_name)
        action = step.decide(run, state.planned, sandbox, retention, now(), timeouts)
        if not step.needs_scheduler(action):
            self._scheduler.release(state.entry)
        elif not pod and lacks_pod(run.stored):
            self._scheduler.enqueue(state.entry, partial(self.queue.add, run.uid))
        wait = action if isinstance(action, step.Wait) else await self._attempt(action, run, state, pod)
        if wait and run.status.finished and (not pod or pod_status.is_deleting(pod) or pod_status.has_stopped(pod)):
            self._states.drop(run.uid)
        return wait

    async def _find_pod(self, run: Run, state: RunState) -> Object | None:
        owned = self._caches.pods_of_run(run.uid)
        if run.status.finished:
            # The status may name a session's Pod, or a warm one that another run has adopted. Neither is ours.
            recorded = self._caches.pods.get(run.status.sandbox.pod_uid if run.status.sandbox else "")
            ours = recorded and not run.session_name and not belongs_elsewhere(recorded, run.uid)
            return recorded if ours else await self._sandboxes.find(run.namespace, owned, None)
        pod = await self._sandboxes.find(run.namespace, owned, run.status.sandbox)
        if pod and not belongs_elsewhere(pod, run.uid):
            self._states.bind_pod(state, uid_of(pod))
            runner = self._sandboxes.connect(pod, partial(self.queue.add, run.uid))
            if runner and run.status.sandbox and run.status.limits and not runner.transcript.run_uid:
                state.resumed = True
                runner.resume(run.uid, run.status.sandbox.instance or "unrecorded", run.status.limits, run.case_count)
        return pod

    async def _attempt(self, action: step.Action, run: Run, state: RunState, pod: Object | None) -> step.Wait | None:
        async with self._limit(action, run, state, pod):
            if self._caches.runs.get(run.uid) is not run.stored:
                return None
            began = now()
            try:
                with self._context.deferred.serving() if isinstance(action, URGENT) else nullcontext():
                    return await self._act(action, run, state, pod)
            except RefusedError as error:
                self._scheduler.release(state.entry)
                await self._finish(run, error.failure, state, pod)
                return None
            except kube.ApiError as error:
                if not isinstance(action, step.MakePlan | step.ProvidePod) or run.status.phase == Phase.RUNNING:
                    raise
                if not (waiting := self._scheduler.note_error(state.entry, error, began)):
                    raise
                return await self._report_wait(run, state, waiting, action.until)

    def _limit(
        self, action: step.Action, run: Run, state: RunState, pod: Object | None
    ) -> AbstractAsyncContextManager[None]:
        """Limits the concurrency of work that comes in floods: expiries, and runs that have no Pod yet."""
        if isinstance(action, step.Expire | step.Acknowledge):
            return self._expiries.turn()
        return self._scheduler.reconcile_limit(state.entry) if not pod and lacks_pod(run.stored) else nullcontext()

    async def _act(  # noqa: C901 - one arm for each action
        self, action: step.Action, run: Run, state: RunState, pod: Object | None
    ) -> step.Wait | None:
        runner = self._sandboxes.runner(state.pod_uid)
        match action:
            case step.MakePlan():
                return await self._plan(run, state, action, has_pod=bool(pod))
            case step.ProvidePod():
                return await self._provide_pod(run, state, action)
            case step.ForgetPod():
                await self._writer.forget_pod(run)
            case step.ReplacePod() if pod:
                await self._writer.forget_pod(run)
                await self._sandboxes.delete(pod)
            case step.ReportWait() if pod and state.planned:
                info = run.status.sandbox or statuses.sandbox_info(pod, state.planned.plan.shape)
                await self._writer.write(run, statuses.pending(run, action.waiting, info, now()))
                return step.Wait(min(action.until, await self._sandboxes.read_warning(pod) or action.until))
            case step.Begin(planned) if pod and runner:
                await self._writer.begin(run, planned.plan, pod, runner.transcript.instance, state.entry.first_seen)
                state.planned = None
                if self._caches.runs.get(run.uid):
                    runner.start(planned.plan.request)
            case step.SendCancel() if runner:
                runner.cancel(run.uid)
            case step.Redial() if runner:
                runner.redial()
            case step.Finish():
                await self._finish(run, action.cause, state, pod)
            case step.StopRunner():
                self._context.loans.settle(state.pod_uid)
                if runner:
                    runner.stop_runner()
                return step.Wait(action.until)
            case step.RecordImage():
                await self._writer.amend(run, "sandbox/imageID", action.image_id)
            case step.DeletePod() if pod:
                is_in_the_way = self._scheduler.shortage(run.namespace, run.class_name)
                if not is_in_the_way and (again := self._context.deferred.postpone(action.latest)):
                    return step.Wait(again)
                await self._sandboxes.delete(pod)
            case step.Acknowledge():
                await self._writer.amend(run, "observedGeneration", run.metadata["generation"])
            case step.Expire():
                # With a precondition, so that a last-moment edit of the TTL wins.
                await self._context.api.delete(kube.RUNS, run.stored, unchanged=True)
                self._caches.runs.remove(run.uid)
            case _:
                raise AssertionError(f"{type(action).__name__} was decided without what it needs")
        return None

    async def _plan(self, run: Run, state: RunState, action: step.MakePlan, *, has_pod: bool) -> step.Wait | None:
        if not has_pod:
            if isinstance(waiting := await self._scheduler.request(state.entry, run, None), Waiting):
                return await self._report_wait(run, state, waiting, action.until)
            if not run.status.phase and await start_warm(self._context, self._writer, run, state):
                return None
        state.planned = await self._context.planner.plan_run(run)
        return None

    async def _provide_pod(self, run: Run, state: RunState, action: step.ProvidePod) -> step.Wait | None:
        outcome = await self._scheduler.request(state.entry, run, action.planned.demand)
        if isinstance(outcome, Waiting):
            return await self._report_wait(run, state, outcome, action.until)
        if outcome and (clashes := self._sandboxes.observe(outcome).clashes):
            self._context.events.record(RUN, run.stored, "PolicyClash", clashes, warning=True)
        return None

    async def _report_wait(self, run: Run, state: RunState, waiting: Waiting, deadline: datetime) -> step.Wait:
        """Drops the plan: a queued run holds no inputs in our memory, and meets its class as it is at its turn."""
        state.planned = None
        if (run.status.reason, waiting.reason) != (Reason.QUOTA_EXCEEDED, Reason.QUEUED):
            await self._writer.queue(run, waiting, state.entry)
        return step.Wait(min(deadline, waiting.until or deadline))

    async def _finish(self, run: Run, cause: Failure | RunnerResult, state: RunState, pod: Object | None) -> None:
        runner = self._sandboxes.runner(state.pod_uid)
        if state.resumed:
            cause = endings.without_claim_of_no_start(run, cause)
        # Without a result, the code may still be running.
        live = pod if pod and isinstance(cause, Failure) and not pod_status.has_stopped(pod) else None
        if live and run.status.phase == Phase.RUNNING and self._sandboxes.observe(live).breach:
            # The Pod has lost its isolation, so its deletion cannot wait for a write that might fail.
            await self._sandboxes.delete(live)
        await self._writer.finish(run, cause, runner.transcript if runner else Transcript(), pod)
        state.planned = None
        if live:
            await self._sandboxes.delete(live)
