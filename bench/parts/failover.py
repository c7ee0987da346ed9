"""How long runs stand still when the leader goes."""

import asyncio
import time
from collections.abc import Callable

from bench.client import Bench
from bench.parts.cold import CODE, STDOUT
from bench.report import Report, Target
from cluster.shell import step
from dev import replicas

SAMPLES = 3
AFTERMATH_SECONDS = 5


def _stop(pod: str) -> None:
    replicas.kubectl("delete", "pod", pod, "--wait=false")


async def _longest_run(bench: Bench, session: str, end_leader: Callable[[str], None]) -> float:
    """Sends runs without a pause while the leader is replaced, so that the longest run spans the whole outage."""

    def replace_leader() -> None:
        end_leader(replicas.leader())
        time.sleep(AFTERMATH_SECONDS)

    await asyncio.to_thread(replicas.await_rollout)
    replacing, longest = asyncio.create_task(asyncio.to_thread(replace_leader)), 0.0
    while not replacing.done():
        longest = max(longest, await bench.timed_run({"code": CODE, "sessionName": session}, STDOUT))
    await replacing
    return longest


async def measure(bench: Bench, report: Report) -> None:
    async with bench.session({}) as session:
        await bench.timed_run({"code": CODE, "sessionName": session}, STDOUT)
        for how, end_leader, limit in (("killed", replicas.kill, 20), ("stopped", _stop, 3)):
            name = f"Longest run while the leader is {how}"
            with step(name):
                for _ in range(SAMPLES):
                    report.add(name, await _longest_run(bench, session, end_leader))
            report.targets.append(Target(f"{name}, s", max(report.milliseconds[name]) / 1000, "at most", limit))
    replicas.await_rollout()
    await bench.settle()
