"""What one run costs the leader, from its own metrics."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.client import Bench
from bench.parts.cold import CODE, STDOUT
from bench.parts.warm import full_pool, warm_run
from bench.report import Report
from cluster.shell import step
from dev import replicas

RUNS, SESSION_RUNS = 20, 200
IDLE_SECONDS, IDLE_TRIES, MOST_IDLE_CPU_SHARE = 10, 30, 0.015
# The operator defers Events and deletions until it is idle. This wait lets them count.
TRAILING_SECONDS = 3
CPU, REQUESTS = "process_cpu_seconds_total", "sandboxrun_api_requests_total"


class Meter:
    def __init__(self, report: Report) -> None:
        self._report, self._leader, self._idle_cpu_share = report, replicas.leader(), 0.0

    async def learn_idle_cost(self) -> None:
        """Measures the idle cost once earlier work has ended, since that work would make every run look cheap."""
        for _ in range(IDLE_TRIES):
            before = replicas.Scrape(self._leader)
            await asyncio.sleep(IDLE_SECONDS)
            self._idle_cpu_share = (replicas.Scrape(self._leader).total(CPU) - before.total(CPU)) / IDLE_SECONDS
            if self._idle_cpu_share <= MOST_IDLE_CPU_SHARE:
                self._report.figures["Idle leader: CPU, ms a second"] = 1000 * self._idle_cpu_share
                return
        raise RuntimeError(f"The leader does not come to rest: it uses {self._idle_cpu_share:.1%} of a core.")

    @asynccontextmanager
    async def measuring(self, name: str, runs: int) -> AsyncIterator[None]:
        before, began = replicas.Scrape(self._leader), time.monotonic()
        with step(f"The cost of {name.lower()}"):
            yield
            await asyncio.sleep(TRAILING_SECONDS)
        after, idle = replicas.Scrape(self._leader), self._idle_cpu_share * (time.monotonic() - began)
        reads = after.total(REQUESTS, method="GET") - before.total(REQUESTS, method="GET")
        self._report.figures |= {
            f"{name}: reads": reads / runs,
            f"{name}: writes": (after.total(REQUESTS) - before.total(REQUESTS) - reads) / runs,
            f"{name}: CPU, ms": 1000 * (after.total(CPU) - before.total(CPU) - idle) / runs,
        }


async def measure(bench: Bench, report: Report) -> None:
    await (meter := Meter(report)).learn_idle_cost()
    async with meter.measuring("A cold run", RUNS):
        await asyncio.gather(*(bench.timed_run({"code": CODE}, STDOUT) for _ in range(RUNS)))
        await bench.settle()
    async with full_pool(bench, 2, []) as refill, meter.measuring("A warm run and its refill", RUNS):
        for _ in range(RUNS):
            await warm_run(bench, CODE, STDOUT)
            await refill()
    async with bench.session({}) as session:
        await bench.timed_run(spec := {"code": CODE, "sessionName": session}, STDOUT)
        async with meter.measuring("A run in a session", SESSION_RUNS):
            for _ in range(SESSION_RUNS):
                await bench.timed_run(spec, STDOUT)
    await bench.settle()
