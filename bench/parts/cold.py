"""Runs that each get a new Pod, against Jobs."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from bench.client import Bench, unique
from bench.jobs import Jobs
from bench.report import Report, Target
from cluster.shell import step
from dev import replicas
from sandboxrun import kube
from sandboxrun.common.constants import API_VERSION

SAMPLES = 15
BURST = 30
CODE, STDOUT = "print(42)", "42\n"


async def all_at_once(one: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await asyncio.gather(*(one() for _ in range(BURST)))
    return time.perf_counter() - began


async def measure(bench: Bench, report: Report) -> None:
    jobs = await Jobs.open(bench)
    with step(f"{SAMPLES} cold runs and Jobs, in turn"):
        await _one_by_one(bench, jobs, report)
    with step(f"{BURST} Jobs at once, then {BURST} cold runs"):
        report.add(f"{BURST} Jobs at once", await all_at_once(lambda: jobs.timed(CODE, STDOUT)))
        await jobs.clear()
        report.add(f"{BURST} cold runs at once", await all_at_once(lambda: bench.timed_run({"code": CODE}, STDOUT)))
        await bench.settle()
    with step("10 runs that print without end"):
        endless = {"command": ["yes"], "timeoutSeconds": 15, "ttlSecondsAfterFinished": 10}
        endings = await asyncio.gather(*(bench.run(endless) for _ in range(10)))
        if {status["reason"] for _, status in endings} != {"TimedOut"}:
            raise RuntimeError(f"The endless runs ended with {[status['message'] for _, status in endings]}")
        await bench.settle()
    report.mebibytes["Operator, peak since its start"] = peak = replicas.peak_mebibytes(replicas.leader())
    report.targets += [
        Target("Cold run / Job", report.ratio("Cold run", "Job and its log"), "at most", 0.5),
        Target("Injected runner / Job", report.ratio("Cold run, runner injected", "Job and its log"), "at most", 0.8),
        Target("Operator's peak memory, MiB", peak, "at most", 150),
    ]


async def _one_by_one(bench: Bench, jobs: Jobs, report: Report) -> None:
    # This class has the same image, but does not declare that it includes the runner, so the runner is injected.
    spec = (await bench.api.get(kube.CLASSES, "", "default") or {})["spec"]
    spec["languages"] = {"python": spec["languages"]["python"] | {"runnerIncluded": False}}
    manifest = {"apiVersion": API_VERSION, "kind": "SandboxClass", "metadata": {"name": unique("bench")}, "spec": spec}
    injecting = await bench.api.create(kube.CLASSES, "", manifest)
    injected = {"code": CODE, "className": injecting["metadata"]["name"]}
    paths: dict[str, Callable[[], Awaitable[float]]] = {
        "Cold run": lambda: bench.timed_run({"code": CODE}, STDOUT),
        "Cold run, runner injected": lambda: bench.timed_run(injected, STDOUT),
        "Job and its log": lambda: jobs.timed(CODE, STDOUT),
    }
    # The kubelet looks at its containers once a second. Pauses spread the samples evenly over that second.
    pauses = [index / SAMPLES for index in range(SAMPLES)]
    random.Random(0).shuffle(pauses)
    try:
        await paths["Cold run"]()
        for pause in pauses:
            for name, timed in paths.items():
                await jobs.clear()
                await bench.settle()
                await asyncio.sleep(pause)
                report.add(name, await timed())
    finally:
        await bench.api.delete(kube.CLASSES, injecting)
    await jobs.clear()
