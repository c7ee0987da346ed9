"""Gets a run its Pod: a warm one, the next to become warm, or a new one."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from sandboxrun.api.kinds import RUN
from sandboxrun.api.run_status import Reason
from sandboxrun.api.sandbox_class import Retention
from sandboxrun.controllers.clock import now
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.progress import Progress
from sandboxrun.controllers.run_writer import RunWriter
from sandboxrun.controllers.store import uid_of
from sandboxrun.core import lifecycle as step
from sandboxrun.core import statuses
from sandboxrun.core.ownership import owned_by
from sandboxrun.core.pod_builder import BACKSTOP_MARGIN_SECONDS
from sandboxrun.core.runs import Run
from sandboxrun.core.verdicts import Waiting

# After this, a cold Pod is the better bet.
LONGEST_POOL_WAIT = timedelta(seconds=10)
REPLACING = Waiting(Reason.STARTING, "Replacing a Pod that can no longer serve.")
LONGEST_POD_RETRY = timedelta(seconds=10)


class Provisioner:
    def __init__(self, context: Context, writer: RunWriter, wake: Callable[[str], None]) -> None:
        self._view, self._admission, self._sandboxes = context.view, context.admission, context.sandboxes
        self._stock, self._events, self._writer, self._wake = context.stock, context.events, writer, wake

    async def disown(self, run: Run) -> None:
        """Take a Pod off the record, so that its going is not reported as a loss."""
        await self._writer.write(run, statuses.pending(run, REPLACING, None, now()))

    async def start_warm(self, run: Run, progress: Progress) -> bool:
        """The short path: write Running, claim a Pod and read the class, side by side.

        The code leaves only when all three have gone well. False means that the run has yet to be admitted.
        """
        if not self._stock.has_pools(run.namespace) or not (guessed := await self._admission.guess(run)):
            return False
        if not (pod := self._stock.reserve(run, guessed.demand)):
            return False
        link = self._sandboxes.link(uid_of(pod))
        action = step.decide(run, guessed, self._sandboxes.observe(pod), Retention(), now())
        if not (link and isinstance(action, step.Begin)):
            self._stock.claiming.discard(uid_of(pod))
            return False
        # None is left under way after an error, so that the next look at the run sees all that happened.
        outcomes = await asyncio.gather(
            self._writer.begin(run, guessed.plan, pod, link.transcript.instance, progress.first_seen),
            self._stock.claim(run, pod),
            self._admission.confirm(guessed),
            return_exceptions=True,
        )
        if list(outcomes) == [None, True, True]:
            link.start(guessed.plan.request)
            # Lets the request leave before the run is looked at again.
            await asyncio.sleep(0)
            return True
        if isinstance(outcomes[0], BaseException):
            raise outcomes[0]
        if stored := self._view.runs.get(run.uid):
            await self.disown(Run(stored))
        return True

    async def provide(self, run: Run, progress: Progress, action: step.ProvidePod) -> step.Wait | None:
        if run.status.sandbox:
            # The warm Pod that it had claimed is gone.
            await self.disown(run)
            return None
        if (pod := self._stock.reserve(run, action.admitted.demand)) and await self._stock.claim(run, pod):
            self.leave_lines(run.uid)
            return None
        # Most of the start timeout is kept for a cold Pod.
        patience = progress.first_seen + min(LONGEST_POOL_WAIT, (action.until - progress.first_seen) / 3)
        if now() < patience and self._stock.wait_in_line(run, action.admitted.demand, partial(self._wake, run.uid)):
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

    def leave_lines(self, uid: str) -> None:
        self._stock.leave_line(uid)
        self._sandboxes.turns.end(uid)

    async def _create_pod(self, run: Run, progress: Progress, action: step.ProvidePod) -> step.Wait | None:
        if not self._sandboxes.turns.take(run.namespace, run.uid, partial(self._wake, run.uid)):
            return await self._queue_up(run, progress, "its turn, as other sandboxes are starting", action.until)
        plan, template = action.admitted.plan, action.admitted.template
        metadata = {"name": run.pod_name} | owned_by(run)
        backstop = plan.start_timeout_seconds + plan.request.limits.timeout_seconds + BACKSTOP_MARGIN_SECONDS
        pod = await self._sandboxes.create(run.namespace, template, plan.shape.network, metadata, backstop)
        if isinstance(pod, Waiting):
            progress.admitted = None
            self._sandboxes.turns.end(run.uid)
            await self._writer.write(run, statuses.pending(run, pod, None, now()))
            pause = min(LONGEST_POD_RETRY, timedelta(seconds=0.5) + (now() - progress.first_seen) / 4)
            progress.retry_at = min(action.until, now() + pause)
            return step.Wait(progress.retry_at)
        if misses := self._stock.explain_misses(run, action.admitted.demand):
            self._events.record(RUN, run.stored, "ColdStart", misses)
        if clashes := self._sandboxes.observe(pod).clashes:
            self._events.record(RUN, run.stored, "PolicyClash", clashes, warning=True)
        return None
