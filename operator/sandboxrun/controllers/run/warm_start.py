"""The short path of a new run that finds a warm Pod."""

import asyncio
from collections.abc import Awaitable

from sandboxrun.api.sandbox_class import Retention
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.run.writer import RunWriter
from sandboxrun.controllers.workloads import RunState
from sandboxrun.core.run import lifecycle
from sandboxrun.core.run.runs import Run
from sandboxrun.kube.cache import uid_of
from sandboxrun.kube.clock import now


async def start_warm(context: Context, writer: RunWriter, run: Run, state: RunState) -> bool:
    """Writes Running, adopts a Pod and reads the class, side by side. The code is sent only if all three succeed.

    A Pod that can be lent needs no adoption. False means that nothing was changed, and the run takes the ordinary path.
    """
    scheduler, entry = context.scheduler, state.entry
    if not context.warm_pods.has_pools(run.namespace) or not (planned := await context.planner.plan_from_cache(run)):
        return False
    if not (pod := scheduler.reserve_warm_pod(entry, planned.demand)):
        return False
    runner = context.sandboxes.runner(uid_of(pod))
    action = lifecycle.decide(run, planned, context.sandboxes.observe(pod), Retention(), now())
    if not (runner and isinstance(action, lifecycle.Begin)):
        return await scheduler.adopt(entry, run, pod, planned.demand)
    requests: list[Awaitable[object]] = [
        writer.begin(run, planned.plan, pod, runner.transcript.instance, entry.first_seen),
        context.planner.confirm(planned),
    ]
    if context.loans.can_lend(pod):
        context.loans.lend(run, pod, planned.template)
        scheduler.end_reservation(entry, pod)
    else:
        requests.append(scheduler.adopt(entry, run, pod, planned.demand))
    # Wait for all even after an error, so that the next reconcile sees all that happened.
    outcomes = await asyncio.gather(*requests, return_exceptions=True)
    if isinstance(outcomes[0], BaseException):
        raise outcomes[0]
    if not (stored := context.caches.runs.get(run.uid)):
        return True
    if all(outcome is True for outcome in outcomes[1:]):
        runner.start(planned.plan.request)
        # Let the request leave before the next reconcile takes the CPU.
        await asyncio.sleep(0)
    else:
        await writer.forget_pod(Run(stored))
    return True
