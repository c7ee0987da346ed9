"""What a warm run costs the leader under steady traffic, with its refill and its expiry. The node is simulated."""

import asyncio
import time
from functools import partial

from bench.client import Bench
from bench.parts.cold import CODE, STDOUT
from bench.parts.costs import Meter
from bench.report import Report, Target
from bench.simulation.node import simulated_node
from sandboxrun import kube

RUNS, CLIENTS, POOL, TTL_SECONDS = 400, 4, 40, 10
# Runs are sent as fast as the pool refills, which leaves this many Pods in it. Some of those are still being prepared.
LEAST_IN_POOL = 12
NAME = "A warm run under steady traffic"


async def measure(bench: Bench, report: Report) -> None:
    await (meter := Meter(report)).learn_idle_cost()
    default, pools = (await bench.api.get(kube.CLASSES, "", "default") or {})["spec"], await bench.watch(kube.POOLS)
    async with (
        simulated_node(bench) as placement,
        bench.existing(kube.CLASSES, "SandboxClass", default | {"pod": placement}, "") as class_name,
    ):
        spec = {"className": class_name, "replicas": POOL}
        async with bench.existing(kube.POOLS, "SandboxPool", spec, bench.namespace) as pool:
            await pools.status(pool, lambda status: status.get("readyReplicas") == POOL)
            async with meter.measuring(NAME, RUNS):
                await _send_runs(bench, report, class_name)
                await pools.status(pool, lambda status: status.get("readyReplicas") == POOL)
        await bench.pods.until(lambda: len(bench.pods.objects) == 1)
    await bench.settle()
    report.targets += [
        Target("Leader's CPU for a warm run and its refill, ms", report.figures[f"{NAME}: CPU, ms"], "at most", 14),
        Target("Writes for a warm run and its refill", report.figures[f"{NAME}: writes"], "at most", 6),
    ]


async def _send_runs(bench: Bench, report: Report, class_name: str) -> None:
    """Returns once they have all expired."""
    spec, numbers = {"code": CODE, "className": class_name, "ttlSecondsAfterFinished": TTL_SECONDS}, iter(range(RUNS))
    earlier, warm = len(bench.runs.objects), list[bool]()

    started: set[str] = set()

    def has_pod_for(number: int) -> bool:
        started.update(name for name, pod in bench.pods.objects.items() if pod["status"]["phase"] == "Running")
        return len(started) > number + LEAST_IN_POOL

    async def client() -> None:
        for number in numbers:
            await bench.pods.until(partial(has_pod_for, number))
            _, status = await bench.run(spec)
            if status["stdout"] != STDOUT:
                raise RuntimeError(f"A run went wrong: {status['message']}")
            warm.append(status["sandbox"]["warm"])

    began = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    ended = time.perf_counter()
    await bench.runs.until(lambda: len(bench.runs.objects) <= earlier)
    report.figures |= {
        f"{NAME}: runs a second": RUNS / (ended - began),
        f"{NAME}: share that were warm, %": 100 * sum(warm) / RUNS,
        f"{NAME}: the last one's expiry is late by, s": time.perf_counter() - ended - TTL_SECONDS,
    }
