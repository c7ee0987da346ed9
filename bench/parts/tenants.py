"""One tenant's run, while another has a thousand waiting."""

import asyncio

from bench.client import Bench
from bench.parts.cold import CODE, STDOUT
from bench.parts.warm import full_pool, warm_run
from bench.report import Report
from cluster.shell import run, step

FLOOD, SAMPLES = 1000, 5


async def _sample(bench: Bench, report: Report, circumstances: str) -> None:
    for _ in range(SAMPLES):
        report.add(f"Warm run {circumstances}", (await warm_run(bench, CODE, STDOUT))[0])
        cold = {"code": CODE, "resources": {"memory": "400Mi"}}
        report.add(f"Cold run {circumstances}", await bench.timed_run(cold, STDOUT))


async def measure(bench: Bench, report: Report) -> None:
    async with full_pool(bench, SAMPLES, []) as refill:
        await _sample(bench, report, "alone")
        await refill()
        async with bench.unwatched_namespace() as greedy:
            with step(f"Runs beside {FLOOD} of another tenant's"):
                for _ in range(FLOOD // 10):
                    await asyncio.gather(*(bench.submit(greedy, {"code": CODE}) for _ in range(10)))
                await _sample(bench, report, f"beside another's {FLOOD}")
        run("kubectl", "wait", "--for=delete", f"namespace/{greedy}", "--timeout=10m")
