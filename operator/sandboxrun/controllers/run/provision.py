"""Gets a run its Pod: a warm one, the next to become warm, or a new one."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial

from sandboxrun.api.kinds import RUN
from sandboxrun.api.run_status import Reason
from sandboxrun.api.sandbox_class import Retention
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.planner import NoProxyKeysError
from sandboxrun.controllers.run.progress import Progress
from sandboxrun.controllers.run.writer import RunWriter
from sandboxrun.core.run import lifecycle as step
from sandboxrun.core.run import statuses
from sandboxrun.core.run.runs import Run, lacks_pod
from sandboxrun.core.sandbox.pod_builder import BACKSTOP_MARGIN_SECONDS
from sandboxrun.core.scheduling.lines import Place
from sandboxrun.core.verdicts import Waiting
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import now

# After this, a cold Pod is the better bet.
LONGEST_POOL_WAIT = timedelta(seconds=10)
REPLACING = Waiting(Reason.STARTING, "Replacing a Pod that can no longer serve.")
FOR_THE_POOL = Waiting(Reason.QUEUED, "Waiting for a Pod that a pool is starting.")


class Provisioner:
    def __init__(self, context: Context, writer: RunWriter, wake: Callable[[str], None]) -> None:
        self._caches, self._planner, self._sandboxes = context.caches, context.planner, context.sandboxes
        self._stock, self._events, self._writer, self._wake = context.stock, context.events, writer, wake
        self._allotment = context.allotment
        self._caches.runs.listeners.append(self._on_run)

    def _on_run(self, old: Object | None, new: Object | None) -> None:
        """A place is taken here, in the order of the watch. The looks at new runs go side by side."""
        if not (new and lacks_pod(new)):
            self._allotment.leave(namespace_of(new or old or {}), uid_of(new or old or {}))
        elif not old:
            self._place(Run(new))

    def _place(self, run: Run) -> Place:
        """A run can be deleted while we look at it, and must not join again."""
        place = self._allotment.join(run, partial(self._wake, run.uid))
        if not self._caches.runs.get(run.uid):
            self._allotment.leave(run.namespace, run.uid)
        return place

    def idle_wait(self, run: Run, progress: Progress) -> step.Wait | None:
        """Spares a run far back in line the reading of its class at each look."""
        if not progress.queued_until or now() >= progress.queued_until or self._allotment.has_a_chance(run):
            return None
        has_news = run.status.reason == Reason.QUEUED and self._allotment.reported_shortage(
            run.namespace, run.class_name
        )
        return None if has_news else step.Wait(progress.queued_until)

    async def disown(self, run: Run) -> None:
        """Take a Pod off the record, so that its going is not reported as a loss."""
        await self._writer.write(run, statuses.pending(run, REPLACING, None, now()))

    async def plan_run(self, run: Run, progress: Progress, *, may_start_warm: bool) -> None:
        """Raises RefusedError."""
        try:
            if not (may_start_warm and await self._start_warm(run, progress)):
                progress.planned = await self._planner.plan_run(run)
        except NoProxyKeysError:
            if lacks_pod(run.stored):
                self._allotment.stand_aside(run.namespace, self._place(run))
            raise

    async def _start_warm(self, run: Run, progress: Progress) -> bool:
        """The short path: write Running, claim a Pod and read the class, side by side.

        The code leaves only when all three have gone well. False means that the run has yet to be admitted.
        """
        if not self._stock.has_pools(run.namespace) or not (guessed := await self._planner.guess(run)):
            return False
        if not (pod := self._allotment.reserve_warm(run, self._place(run), guessed.demand)):
            return False
        runner = self._sandboxes.runner(uid_of(pod))
        action = step.decide(run, guessed, self._sandboxes.observe(pod), Retention(), now())
        if not (runner and isinstance(action, step.Begin)):
            self._stock.claiming.discard(uid_of(pod))
            return False
        # None is left under way after an error, so that the next look at the run sees all that happened.
        outcomes = await asyncio.gather(
            self._writer.begin(run, guessed.plan, pod, runner.transcript.instance, progress.first_seen),
            self._stock.claim(run, pod, guessed.demand),
            self._planner.confirm(guessed),
            return_exceptions=True,
        )
        if list(outcomes) == [None, True, True]:
            runner.start(guessed.plan.request)
            # Lets the request leave before the run is looked at again.
            await asyncio.sleep(0)
            return True
        if isinstance(outcomes[0], BaseException):
            raise outcomes[0]
        if stored := self._caches.runs.get(run.uid):
            await self.disown(Run(stored))
        return True

    async def provide(self, run: Run, progress: Progress, action: step.ProvidePod) -> step.Wait | None:
        if run.status.sandbox:
            # The warm Pod that it had claimed is gone.
            await self.disown(run)
            return None
        place, demand = self._place(run), action.planned.demand
        if (pod := self._allotment.reserve_warm(run, place, demand)) and await self._stock.claim(run, pod, demand):
            self.leave_lines(run.uid)
            return None
        # Most of the start timeout is kept for a cold Pod.
        patience = progress.first_seen + min(LONGEST_POOL_WAIT, (action.until - progress.first_seen) / 3)
        if now() < patience and self._stock.wait_in_line(run, demand, partial(self._wake, run.uid)):
            self._allotment.stand_aside(run.namespace, place)
            return await self._queue_up(run, progress, place, replace(FOR_THE_POOL, until=patience), action)
        self._stock.leave_line(run.uid)
        return await self._create_pod(run, progress, place, action)

    async def _queue_up(
        self, run: Run, progress: Progress, place: Place, waiting: Waiting, action: step.ProvidePod
    ) -> step.Wait:
        """A waiting run holds no inputs in our memory, and meets its class as it is when its turn comes."""
        progress.planned, progress.queued_until = None, None if place.stands_aside else action.until
        if (run.status.reason, waiting.reason) != (Reason.QUOTA_EXCEEDED, Reason.QUEUED):
            status = statuses.pending(run, waiting, None, now())
            await self._writer.write(run, status.model_copy(update={"sequence": str(place.rank[1])}))
        return step.Wait(min(action.until, waiting.until or action.until))

    def leave_lines(self, uid: str) -> None:
        self._stock.leave_line(uid)
        self._sandboxes.turns.end(uid)

    async def _create_pod(
        self, run: Run, progress: Progress, place: Place, action: step.ProvidePod
    ) -> step.Wait | None:
        plan, demand = action.planned.plan, action.planned.demand
        backstop = plan.start_timeout_seconds + plan.request.limits.timeout_seconds + BACKSTOP_MARGIN_SECONDS
        pod = await self._allotment.create(run, place, demand, backstop)
        if isinstance(pod, Waiting):
            return await self._queue_up(run, progress, place, pod, action)
        if misses := self._stock.explain_misses(run, demand):
            self._events.record(RUN, run.stored, "ColdStart", misses)
        if clashes := self._sandboxes.observe(pod).clashes:
            self._events.record(RUN, run.stored, "PolicyClash", clashes, warning=True)
        return None
