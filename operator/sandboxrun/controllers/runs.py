"""Carries out what `core.lifecycle` decides for each run."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus

from sandboxrun.api.base import Object
from sandboxrun.api.kinds import RUN
from sandboxrun.api.run_status import Phase, Reason
from sandboxrun.api.runner import RunnerResult
from sandboxrun.channel.transcript import Transcript
from sandboxrun.controllers import kube
from sandboxrun.controllers.admission import Admission
from sandboxrun.controllers.clock import now
from sandboxrun.controllers.events import Events
from sandboxrun.controllers.link import Link
from sandboxrun.controllers.lull import Lull
from sandboxrun.controllers.queue import WorkQueue
from sandboxrun.controllers.run_writer import RunWriter
from sandboxrun.controllers.sandboxes import Sandboxes
from sandboxrun.controllers.stock import Stock
from sandboxrun.controllers.store import namespace_of, uid_of
from sandboxrun.controllers.view import View
from sandboxrun.core import endings, pod_status, statuses
from sandboxrun.core import lifecycle as step
from sandboxrun.core.ownership import owned_by_run, run_uid_of
from sandboxrun.core.pod_builder import BACKSTOP_MARGIN_SECONDS
from sandboxrun.core.runs import Run
from sandboxrun.core.verdicts import Failure, RefusedError, Waiting

# After this, a cold Pod is the better bet.
LONGEST_POOL_WAIT = timedelta(seconds=10)
REPLACING = Waiting(Reason.STARTING, "Replacing a Pod that can no longer serve.")
LONGEST_POD_RETRY = timedelta(seconds=10)


@dataclass
class Progress:
    """What we know of a run beyond the API. Losing it in a crash costs only time."""

    first_seen: datetime = field(default_factory=now)
    admitted: step.Admitted | None = None
    pod_uid: str = ""
    # Before this, a run that was refused a Pod does not ask again.
    retry_at: datetime | None = None
    # Whether an earlier operator may have sent the code.
    resumed: bool = False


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
        self._api, self._view, self._admission, self._sandboxes, self._events = api, view, admission, sandboxes, events
        self._writer, self._lull = RunWriter(api, view.runs, events), lull
        self._stock = stock
        self._progress: dict[str, Progress] = {}
        view.runs.listeners.append(lambda old, new: self.queue.add(uid_of(new or old or {})))
        view.pods.listeners.append(self._on_pod)
        view.policies.listeners.append(self._on_policy)
        view.classes.listeners.append(self._on_class)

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
                self._leave_lines(uid)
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
        self._leave_lines(uid)
        for orphan in self._view.pods_of_run(uid):
            if not pod_status.is_deleting(orphan):
                await self._sandboxes.delete(orphan)
        return None

    def _forget(self, uid: str) -> None:
        if progress := self._progress.pop(uid, None):
            self._sandboxes.forget(progress.pod_uid)

    async def _find_pod(self, run: Run, progress: Progress) -> Object | None:
        recorded = run.status.sandbox
        owned = (pod for pod in self._view.pods_of_run(run.uid) if namespace_of(pod) == run.namespace)
        pod = (self._view.pods.get(recorded.pod_uid) if recorded else None) or next(owned, None)
        if run.status.finished:
            return pod
        if recorded and (not pod or uid_of(pod) != recorded.pod_uid):
            # Our watch also loses a Pod that has merely lost its label.
            pod = await self._api.get(kube.PODS, run.namespace, recorded.pod_name)
            pod = pod if pod and uid_of(pod) == recorded.pod_uid else None
        if pod:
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
                self._lull.touch()
                shortcut = None if pod or run.status.phase else await self._claim_early(run)
                progress.admitted = shortcut or await self._admission.admit(run)
            case step.ProvidePod():
                return await self._provide_pod(run, progress, action)
            case step.ReplacePod() if pod:
                await self._writer.write(run, statuses.pending(run, REPLACING, None, now()))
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

    async def _claim_early(self, run: Run) -> step.Admitted | None:
        """Claim a warm Pod while the class is read. If the class has changed, the Pod is found unfit and replaced."""
        if not self._stock.has_pools(run.namespace) or not (guessed := await self._admission.guess(run)):
            return None
        _, confirmed = await asyncio.gather(self._stock.claim(run, guessed), self._admission.confirm(guessed))
        return guessed if confirmed else None

    async def _provide_pod(self, run: Run, progress: Progress, action: step.ProvidePod) -> step.Wait | None:
        wake, patience = partial(self.queue.add, run.uid), progress.first_seen + LONGEST_POOL_WAIT
        if run.status.sandbox:
            # The warm Pod that it had claimed is gone.
            await self._writer.write(run, statuses.pending(run, REPLACING, None, now()))
            return None
        if await self._stock.claim(run, action.admitted):
            self._leave_lines(run.uid)
            return None
        if now() < patience and self._stock.wait_in_line(run, action.admitted, wake):
            return await self._queue_up(run, progress, "a Pod that a pool is starting", min(action.until, patience))
        self._stock.leave_line(run.uid)
        return await self._create_pod(run, progress, action)

    async def _queue_up(self, run: Run, progress: Progress, awaited: str, until: datetime) -> step.Wait:
        """A waiting run holds no inputs in our memory, and meets its class as it is when its turn comes."""
        progress.admitted = None
        if run.status.reason != Reason.QUOTA_EXCEEDED:
            waiting = Waiting(Reason.QUEUED, f"Waiting for {awaited}.")
            await self._writer.write(run, statuses.pending(run, waiting, None, now()))
        return step.Wait(until)

    def _leave_lines(self, uid: str) -> None:
        self._stock.leave_line(uid)
        self._sandboxes.turns.end(uid)

    async def _create_pod(self, run: Run, progress: Progress, action: step.ProvidePod) -> step.Wait | None:
        if not self._sandboxes.turns.take(run.namespace, run.uid, partial(self.queue.add, run.uid)):
            return await self._queue_up(run, progress, "its turn, as other sandboxes are starting", action.until)
        plan, template = action.admitted.plan, action.admitted.template
        metadata = {"name": run.pod_name} | owned_by_run(run.name, run.uid)
        backstop = plan.start_timeout_seconds + plan.request.limits.timeout_seconds + BACKSTOP_MARGIN_SECONDS
        try:
            pod = await self._sandboxes.create(run.namespace, template, plan.shape.network, metadata, backstop)
        except kube.ApiError as error:
            if error.status == HTTPStatus.CONFLICT:
                # An earlier attempt got through, although its answer did not.
                await self._view.pods.reload(run.namespace)
                if self._view.pods_of_run(run.uid):
                    return None
            if not error.is_refusal:
                raise
            verdict = pod_status.explain_refusal(error.message)
            if isinstance(verdict, Failure):
                raise RefusedError(verdict.message, verdict.reason) from None
            progress.admitted = None
            self._sandboxes.turns.end(run.uid)
            await self._writer.write(run, statuses.pending(run, verdict, None, now()))
            pause = min(LONGEST_POD_RETRY, timedelta(seconds=0.5) + (now() - progress.first_seen) / 4)
            progress.retry_at = min(action.until, now() + pause)
            return step.Wait(progress.retry_at)
        if misses := self._stock.explain_misses(run, action.admitted):
            self._events.record(RUN, run.stored, "ColdStart", misses)
        if clashes := self._sandboxes.observe(pod).clashes:
            self._events.record(RUN, run.stored, "PolicyClash", clashes, warning=True)
        return None

    async def _begin(self, run: Run, progress: Progress, admitted: step.Admitted, pod: Object, link: Link) -> None:
        plan = admitted.plan
        info = statuses.sandbox_info(pod, plan.shape, link.transcript.instance)
        await self._writer.write(run, statuses.running(run, info, plan.request.limits, progress.first_seen, now()))
        link.start(plan.request)
        self._lull.touch()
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
        self._lull.touch()
        progress.admitted = None
        if live:
            await self._sandboxes.delete(live)
