"""Carries out what `core.lifecycle` decides for each run."""

from contextlib import nullcontext
from datetime import datetime

from sandboxrun.api.base import Object
from sandboxrun.api.run_status import Phase, Reason
from sandboxrun.api.runner import RunnerResult
from sandboxrun.channel.transcript import Transcript
from sandboxrun.controllers import kube
from sandboxrun.controllers.admission import Admission
from sandboxrun.controllers.clock import now
from sandboxrun.controllers.events import Events
from sandboxrun.controllers.link import Link
from sandboxrun.controllers.lull import Lull
from sandboxrun.controllers.progress import Progress
from sandboxrun.controllers.provision import Provisioner
from sandboxrun.controllers.queue import WorkQueue
from sandboxrun.controllers.run_writer import RunWriter
from sandboxrun.controllers.sandboxes import Sandboxes
from sandboxrun.controllers.stock import Stock
from sandboxrun.controllers.store import namespace_of, uid_of
from sandboxrun.controllers.view import View
from sandboxrun.core import endings, pod_status, statuses
from sandboxrun.core import lifecycle as step
from sandboxrun.core.ownership import belongs_elsewhere, is_warm, run_uid_of
from sandboxrun.core.runs import Run
from sandboxrun.core.verdicts import Failure, RefusedError

URGENT = (step.Admit, step.Begin, step.Finish)


class RunController:
    def __init__(
        self,
        api: kube.Api,
        view: View,
        admission: Admission,
        sandboxes: Sandboxes,
        stock: Stock,
        events: Events,
        lull: Lull,
    ) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._api, self._view, self._admission, self._sandboxes = api, view, admission, sandboxes
        self._writer, self._lull = RunWriter(api, view.runs, events), lull
        self._provisioner = Provisioner(view, admission, sandboxes, stock, events, self._writer, self.queue.add)
        self._progress: dict[str, Progress] = {}
        view.runs.listeners.append(lambda old, new: self.queue.add(uid_of(new or old or {})))
        view.pods.listeners += [self._on_pod, self._on_pod_gone]
        view.policies.listeners.append(self._on_policy)
        view.classes.listeners.append(self._on_class)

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
        self._on_pod(*self._view.pods.group(namespace_of(new or old or {})))

    def _on_class(self, old: Object | None, new: Object | None) -> None:
        if not (old and new) or old["spec"].get("ttl") != new["spec"].get("ttl"):
            for stored in self._view.runs.all():
                self.queue.add(uid_of(stored))

    async def _reconcile(self, uid: str) -> datetime | None:
        while stored := self._view.runs.get(uid):
            run, progress = Run(stored), self._progress.setdefault(uid, Progress())
            if run.status.phase not in (None, Phase.PENDING) or run.status.reason == Reason.UNSCHEDULABLE:
                self._provisioner.leave_lines(uid)
            pod = await self._find_pod(run, progress)
            sandbox = self._sandboxes.observe(pod) if pod else None
            action = step.decide(run, progress.admitted, sandbox, self._admission.retention(run.class_name), now())
            try:
                wait = action if isinstance(action, step.Wait) else await self._attempt(action, run, progress, pod)
            except kube.ApiError as error:
                if not error.is_stale:
                    raise
                await self._view.runs.refresh(stored)
                if self._view.runs.get(uid) is stored:
                    raise
                continue
            if wait:
                if run.status.finished and (not pod or pod_status.is_deleting(pod) or pod_status.has_stopped(pod)):
                    self._forget(uid)
                return wait.until
        self._forget(uid)
        self._provisioner.leave_lines(uid)
        for orphan in self._view.pods_of_run(uid):
            if not pod_status.is_deleting(orphan):
                await self._sandboxes.delete(orphan)
        return None

    def _forget(self, uid: str) -> None:
        if progress := self._progress.pop(uid, None):
            self._sandboxes.forget(progress.pod_uid)

    async def _find_pod(self, run: Run, progress: Progress) -> Object | None:
        recorded = run.status.sandbox
        # A warm Pod that was given up may linger on a dead node. Only a cold one holds a name that we need.
        owned = (
            pod
            for pod in self._view.pods_of_run(run.uid)
            if namespace_of(pod) == run.namespace and not (is_warm(pod) and pod_status.is_deleting(pod))
        )
        pod = (self._view.pods.get(recorded.pod_uid) if recorded else None) or next(owned, None)
        if run.status.finished:
            return pod
        if recorded and (not pod or uid_of(pod) != recorded.pod_uid):
            # Our watch also loses a Pod that has merely lost its label.
            pod = await self._api.get(kube.PODS, run.namespace, recorded.pod_name)
            pod = pod if pod and uid_of(pod) == recorded.pod_uid else None
        if pod and not belongs_elsewhere(pod, run.uid):
            if progress.pod_uid != uid_of(pod):
                self._sandboxes.forget(progress.pod_uid)
                progress.pod_uid = uid_of(pod)
            self._connect(run, progress, pod)
        return pod

    def _connect(self, run: Run, progress: Progress, pod: Object) -> None:
        uid, recorded, limits = run.uid, run.status.sandbox, run.status.limits
        link = self._sandboxes.link(uid_of(pod))
        resuming = run.status.phase == Phase.RUNNING and not (link and link.transcript.run_uid)
        if resuming:
            progress.resumed = True
            # A fresh connection, as only that replays what the runner holds.
            self._sandboxes.forget(uid_of(pod))
        link = self._sandboxes.connect(pod, lambda: self.queue.add(uid))
        if resuming and link and recorded and limits:
            link.transcript.expect(uid, recorded.instance or "unrecorded", limits)

    async def _attempt(self, action: step.Action, run: Run, progress: Progress, pod: Object | None) -> step.Wait | None:
        """None means that something changed, and the run wants another look at once."""
        link = self._sandboxes.link(progress.pod_uid)
        try:
            with self._lull.serving() if isinstance(action, URGENT) else nullcontext():
                return await self._act(action, run, progress, pod, link)
        except RefusedError as error:
            await self._finish(run, error.failure, progress, pod)
            return None

    async def _act(  # noqa: C901 - one arm for each action
        self, action: step.Action, run: Run, progress: Progress, pod: Object | None, link: Link | None
    ) -> step.Wait | None:
        match action:
            case step.Admit() if progress.retry_at and now() < progress.retry_at:
                return step.Wait(progress.retry_at)
            case step.Admit():
                if pod or run.status.phase or not await self._provisioner.start_warm(run, progress):
                    progress.admitted = await self._admission.admit(run)
            case step.StepBack():
                await self._provisioner.disown(run)
            case step.ProvidePod():
                return await self._provisioner.provide(run, progress, action)
            case step.ReplacePod() if pod:
                await self._provisioner.disown(run)
                await self._sandboxes.delete(pod)
            case step.ReportWait() if pod and progress.admitted:
                info = run.status.sandbox or statuses.sandbox_info(pod, progress.admitted.plan.shape)
                await self._writer.write(run, statuses.pending(run, action.waiting, info, now()))
                return step.Wait(min(action.until, await self._sandboxes.read_warning(pod) or action.until))
            case step.Begin() if pod and link:
                await self._begin(run, progress, action.admitted, pod, link)
            case step.SendCancel() if link:
                link.cancel()
            case step.Redial() if link:
                link.redial()
            case step.Finish():
                await self._finish(run, action.cause, progress, pod)
            case step.StopRunner():
                if link:
                    link.stop_runner()
                return step.Wait(action.until)
            case step.RecordImage():
                await self._writer.amend(run, "sandbox/imageID", action.image_id)
            case step.DeletePod() if pod:
                if again := self._lull.postpone(action.latest):
                    return step.Wait(again)
                await self._sandboxes.delete(pod)
            case step.Acknowledge():
                await self._writer.amend(run, "observedGeneration", run.metadata["generation"])
            case step.Expire():
                # Unchanged, so that a last-moment edit of the TTL wins.
                await self._api.delete(kube.RUNS, run.stored, unchanged=True)
                self._view.runs.remove(run.uid)
            case _:
                raise AssertionError(f"{type(action).__name__} was decided without what it needs")
        return None

    async def _begin(self, run: Run, progress: Progress, admitted: step.Admitted, pod: Object, link: Link) -> None:
        await self._writer.begin(run, admitted.plan, pod, link.transcript.instance, progress.first_seen)
        link.start(admitted.plan.request)
        progress.admitted = None

    async def _finish(self, run: Run, cause: Failure | RunnerResult, progress: Progress, pod: Object | None) -> None:
        link = self._sandboxes.link(progress.pod_uid)
        if progress.resumed:
            cause = endings.without_claim_of_no_start(run, cause)
        # Without a result, the code may still be running.
        live = pod if pod and isinstance(cause, Failure) and not pod_status.has_stopped(pod) else None
        if live and run.status.phase == Phase.RUNNING and self._sandboxes.observe(live).breach:
            # Its isolation is gone, so this cannot wait for a write that might fail.
            await self._sandboxes.delete(live)
        await self._writer.finish(run, cause, link.transcript if link else Transcript(), pod)
        progress.admitted = None
        if live:
            await self._sandboxes.delete(live)
