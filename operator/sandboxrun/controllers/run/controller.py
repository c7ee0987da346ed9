"""Carries out what `core.lifecycle` decides for each run."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import datetime

from sandboxrun import kube
from sandboxrun.api.run_status import Phase, Reason
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.run.cancel_with_pod import CancelWithPod
from sandboxrun.controllers.run.progress import Progress
from sandboxrun.controllers.run.provision import Provisioner
from sandboxrun.controllers.run.writer import RunWriter
from sandboxrun.controllers.sandbox.runner_connection import RunnerConnection
from sandboxrun.controllers.session.runs import SessionRuns
from sandboxrun.core.run import endings, statuses
from sandboxrun.core.run import lifecycle as step
from sandboxrun.core.run.runs import Run, lacks_pod
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import belongs_elsewhere, run_uid_of
from sandboxrun.core.verdicts import Failure, RefusedError
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.work_queue import WorkQueue
from sandboxrun.protocol.runner import RunnerResult
from sandboxrun.protocol.transcript import Transcript

URGENT = (step.MakePlan, step.Begin, step.Finish)
# Thousands of runs can expire in one moment, and must leave the API server time for new ones.
EXPIRIES_AT_ONCE = 1


class RunController:
    def __init__(self, context: Context) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._api, self._planner, self._sandboxes = context.api, context.planner, context.sandboxes
        self._caches = caches = context.caches
        self._writer, self._deferred = (
            RunWriter(context.api, caches.runs, context.events, context.denials),
            context.deferred,
        )
        self._provisioner = Provisioner(context, self._writer, self.queue.add)
        self.session_runs = SessionRuns(context, self._writer, self.queue.add)
        self._cancel_with_pod = CancelWithPod(context.api, caches.runs, self.queue.add)
        self._progress: dict[str, Progress] = {}
        self._allotment = context.allotment
        self._expiries = asyncio.Semaphore(EXPIRIES_AT_ONCE)
        caches.runs.listeners.append(lambda old, new: self.queue.add(uid_of(new or old or {})))
        caches.pods.listeners += [self._on_pod, self._on_pod_gone]
        caches.policies.listeners.append(self._on_policy)
        caches.classes.listeners.append(self._on_class)

    def _on_pod_gone(self, old: Object | None, new: Object | None) -> None:
        """A run may end before it has taken over the link of a Pod that was claimed for it."""
        if old and not new and (uid := run_uid_of(old)):
            progress = self._progress.get(uid)
            if not progress or progress.pod_uid != uid_of(old):
                self._sandboxes.forget(uid_of(old))

    def _on_pod(self, *versions: Object | None) -> None:
        for pod in filter(None, versions):
            self.queue.add(run_uid_of(pod))

    def _on_policy(self, old: Object | None, new: Object | None) -> None:
        self._on_pod(*self._caches.pods.group(namespace_of(new or old or {})))

    def _on_class(self, old: Object | None, new: Object | None) -> None:
        if not (old and new) or old["spec"].get("ttl") != new["spec"].get("ttl"):
            for stored in self._caches.runs.all():
                self.queue.add(uid_of(stored))

    async def _reconcile(self, uid: str) -> datetime | None:
        while stored := self._caches.runs.get(uid):
            run = Run(stored, self._cancel_with_pod.has_ended(uid))
            advance = self.session_runs.advance if run.session_name and not run.status.finished else self._advance
            try:
                if wait := await advance(run):
                    return wait.until
            except kube.ApiError as error:
                await self._caches.runs.recover(stored, error)
        self._forget(uid)
        self._provisioner.leave_lines(uid)
        await self._sandboxes.delete_orphans(self._caches.runs, uid, self._caches.pods_of_run(uid))
        return None

    async def _advance(self, run: Run) -> step.Wait | None:
        """None means that something changed, and the run wants another look at once."""
        progress = self._progress.setdefault(run.uid, Progress())
        if run.status.phase not in (None, Phase.PENDING) or run.status.reason == Reason.UNSCHEDULABLE:
            self._provisioner.leave_lines(run.uid)
        pod = await self._find_pod(run, progress)
        if self._caches.runs.get(run.uid) is not run.stored:
            return None
        if pod:
            self._allotment.leave(run.namespace, run.uid)
        sandbox = self._sandboxes.observe(pod) if pod else None
        action = step.decide(run, progress.planned, sandbox, self._planner.retention(run.class_name), now())
        wait = action if isinstance(action, step.Wait) else await self._attempt(action, run, progress, pod)
        if wait and run.status.finished and (not pod or pod_status.is_deleting(pod) or pod_status.has_stopped(pod)):
            self._forget(run.uid)
        return wait

    def _forget(self, uid: str) -> None:
        if progress := self._progress.pop(uid, None):
            self._sandboxes.forget(progress.pod_uid)

    async def _find_pod(self, run: Run, progress: Progress) -> Object | None:
        owned = self._caches.pods_of_run(run.uid)
        if run.status.finished:
            # Never a session's Pod, nor a warm one that another run has had since.
            recorded = self._caches.pods.get(run.status.sandbox.pod_uid if run.status.sandbox else "")
            ours = recorded and not run.session_name and not belongs_elsewhere(recorded, run.uid)
            return recorded if ours else await self._sandboxes.find(run.namespace, owned, None)
        pod = await self._sandboxes.find(run.namespace, owned, run.status.sandbox)
        if pod and not belongs_elsewhere(pod, run.uid):
            if progress.pod_uid != uid_of(pod):
                self._sandboxes.forget(progress.pod_uid)
                progress.pod_uid = uid_of(pod)
            self._connect(run, progress, pod)
        return pod

    def _connect(self, run: Run, progress: Progress, pod: Object) -> None:
        uid, recorded, limits = run.uid, run.status.sandbox, run.status.limits
        runner = self._sandboxes.connect(pod, lambda: self.queue.add(uid))
        if runner and recorded and limits and not runner.transcript.run_uid:
            progress.resumed = True
            runner.resume(uid, recorded.instance or "unrecorded", limits)

    async def _attempt(self, action: step.Action, run: Run, progress: Progress, pod: Object | None) -> step.Wait | None:
        runner = self._sandboxes.runner(progress.pod_uid)
        try:
            async with self._gate(action, run, pod):
                if self._caches.runs.get(run.uid) is not run.stored:
                    return None
                with self._deferred.serving() if isinstance(action, URGENT) else nullcontext():
                    return await self._act(action, run, progress, pod, runner)
        except RefusedError as error:
            await self._finish(run, error.failure, progress, pod)
            return None

    def _gate(self, action: step.Action, run: Run, pod: Object | None) -> AbstractAsyncContextManager[None]:
        """Holds back the work that comes in floods, but never the first in line."""
        if isinstance(action, step.Expire | step.Acknowledge):
            return self._expiries
        return self._allotment.attendance(run) if not pod and lacks_pod(run.stored) else nullcontext()

    async def _act(  # noqa: C901 - one arm for each action
        self, action: step.Action, run: Run, progress: Progress, pod: Object | None, runner: RunnerConnection | None
    ) -> step.Wait | None:
        match action:
            case step.MakePlan() if not pod and (wait := self._provisioner.idle_wait(run, progress)):
                return wait
            case step.MakePlan():
                await self._provisioner.plan_run(run, progress, may_start_warm=not (pod or run.status.phase))
            case step.StepBack():
                await self._provisioner.disown(run)
            case step.ProvidePod():
                return await self._provisioner.provide(run, progress, action)
            case step.ReplacePod() if pod:
                await self._provisioner.disown(run)
                await self._sandboxes.delete(pod)
            case step.ReportWait() if pod and progress.planned:
                info = run.status.sandbox or statuses.sandbox_info(pod, progress.planned.plan.shape)
                await self._writer.write(run, statuses.pending(run, action.waiting, info, now()))
                return step.Wait(min(action.until, await self._sandboxes.read_warning(pod) or action.until))
            case step.Begin() if pod and runner:
                await self._begin(run, progress, action.planned, pod, runner)
            case step.SendCancel() if runner:
                runner.cancel(run.uid)
            case step.Redial() if runner:
                runner.redial()
            case step.Finish():
                await self._finish(run, action.cause, progress, pod)
            case step.StopRunner():
                if runner:
                    runner.stop_runner()
                return step.Wait(action.until)
            case step.RecordImage():
                await self._writer.amend(run, "sandbox/imageID", action.image_id)
            case step.DeletePod() if pod:
                is_in_the_way = self._allotment.shortage(run.namespace, run.class_name)
                if not is_in_the_way and (again := self._deferred.postpone(action.latest)):
                    return step.Wait(again)
                await self._sandboxes.delete(pod)
            case step.Acknowledge():
                await self._writer.amend(run, "observedGeneration", run.metadata["generation"])
            case step.Expire():
                # Unchanged, so that a last-moment edit of the TTL wins.
                await self._api.delete(kube.RUNS, run.stored, unchanged=True)
                self._caches.runs.remove(run.uid)
            case _:
                raise AssertionError(f"{type(action).__name__} was decided without what it needs")
        return None

    async def _begin(
        self, run: Run, progress: Progress, planned: step.Planned, pod: Object, runner: RunnerConnection
    ) -> None:
        await self._writer.begin(run, planned.plan, pod, runner.transcript.instance, progress.first_seen)
        runner.start(planned.plan.request)
        progress.planned = None

    async def _finish(self, run: Run, cause: Failure | RunnerResult, progress: Progress, pod: Object | None) -> None:
        runner = self._sandboxes.runner(progress.pod_uid)
        if progress.resumed:
            cause = endings.without_claim_of_no_start(run, cause)
        # Without a result, the code may still be running.
        live = pod if pod and isinstance(cause, Failure) and not pod_status.has_stopped(pod) else None
        if live and run.status.phase == Phase.RUNNING and self._sandboxes.observe(live).breach:
            # Its isolation is gone, so this cannot wait for a write that might fail.
            await self._sandboxes.delete(live)
        await self._writer.finish(run, cause, runner.transcript if runner else Transcript(), pod)
        progress.planned = None
        if live:
            await self._sandboxes.delete(live)
