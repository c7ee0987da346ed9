"""Runs on a full pool, against the floor and against Jobs."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import datetime

from bench.client import Bench, unique
from bench.floor import Floor
from bench.jobs import Jobs
from bench.parts.cold import BURST, CODE, STDOUT, all_at_once
from bench.report import Report, Target, percentile
from cluster.shell import run, step
from sandboxrun import kube
from sandboxrun.common.constants import API_VERSION, MIB, Object
from sandboxrun.core.names import POOL_UID_LABEL

SAMPLES = 50
PAUSE_SECONDS = 0.25
PANDAS, SUM = "import pandas; print(pandas.Series([1, 2, 3]).sum())", "6\n"
WARM_PRINT, WARM_PANDAS, WARM_BURST = "Warm print(42)", "Warm pandas sum", f"{BURST} warm runs at once"
JOB_PANDAS = "Job with pandas, and its log"
Refill = Callable[[], Awaitable[None]]


@asynccontextmanager
async def full_pool(
    bench: Bench, replicas: int, preload: list[str], network: Object | None = None, shape: Object | None = None
) -> AsyncIterator[Refill]:
    """Creates a pool, and yields a function that waits until it is full again and the used Pods are gone."""
    name, pools = unique("pool"), await bench.watch(kube.POOLS)
    spec = {"replicas": replicas, "preload": preload} | ({"network": network} if network else {}) | (shape or {})
    manifest = {"apiVersion": API_VERSION, "kind": "SandboxPool", "metadata": {"name": name}, "spec": spec}

    def owners() -> list[str | None]:
        """None stands for a used Pod. One that was lent keeps its pool's label until it is gone."""
        used = {each.get("status", {}).get("sandbox", {}).get("podName") for each in bench.runs.objects.values()}
        return [
            None if each["name"] in used or "deletionTimestamp" in each else each.get("labels", {}).get(POOL_UID_LABEL)
            for each in (pod["metadata"] for pod in bench.pods.objects.values())
        ]

    async def refill() -> None:
        await bench.pods.until(lambda: all(owners()) and owners().count(stored["metadata"]["uid"]) == replicas)
        await pools.status(name, lambda status: status.get("readyReplicas") == replicas)

    stored = await bench.api.create(kube.POOLS, bench.namespace, manifest)
    await refill()
    yield refill
    await bench.api.delete(kube.POOLS, stored)
    await bench.pods.until(lambda: all(owners()) and stored["metadata"]["uid"] not in owners())


async def warm_run(
    bench: Bench, code: str, stdout: str, network: Object | None = None, shape: Object | None = None
) -> tuple[float, Object]:
    seconds, status = await bench.run({"code": code} | ({"network": network} if network else {}) | (shape or {}))
    if status["stdout"] != stdout or not status["sandbox"]["warm"]:
        raise RuntimeError(f"A run went wrong or was cold: {status}")
    return seconds, status


async def measure(bench: Bench, report: Report) -> None:
    jobs = await Jobs.open(bench)
    async with Floor.open(bench) as floor:
        with step(f"{SAMPLES} warm runs of print(42), in turn with the floor"):
            async with full_pool(bench, 2, []) as refill:
                await sample_beside_floor(bench, floor, refill, report, WARM_PRINT, CODE, STDOUT, SAMPLES)
        with step(f"{SAMPLES} warm runs with pandas, in turn with the floor"):
            async with full_pool(bench, 2, ["pandas"]) as refill:
                await sample_beside_floor(bench, floor, refill, report, WARM_PANDAS, PANDAS, SUM, SAMPLES)
                await sample_beside_floor(bench, floor, refill, report, "Warm print(42), pandas pool", CODE, STDOUT, 5)
                await refill()
                overhead = await _idle_overhead(bench, jobs, report)
    with step("Jobs with pandas"):
        for _ in range(3):
            report.add(JOB_PANDAS, await jobs.timed(PANDAS, SUM))
            await jobs.clear()
    with step(f"{BURST} runs at once on a pool of {BURST}"):
        async with full_pool(bench, BURST, []):
            await asyncio.sleep(2)
            report.add(WARM_BURST, await all_at_once(lambda: warm_run(bench, CODE, STDOUT)))
    tails = [percentile(report.milliseconds[name], 95) for name in (WARM_PRINT, f"Floor beside {WARM_PRINT}")]
    report.targets += [
        Target("Warm print(42) / floor, median", report.ratio(WARM_PRINT, f"Floor beside {WARM_PRINT}"), "at most", 2),
        Target("Warm print(42) / floor, 95th percentile", tails[0] / tails[1], "at most", 2),
        Target("Warm pandas sum / floor", report.ratio(WARM_PANDAS, f"Floor beside {WARM_PANDAS}"), "at most", 2.5),
        Target("Job with pandas / warm pandas sum", report.ratio(JOB_PANDAS, WARM_PANDAS), "at least", 60),
        Target("Idle warm Pod beyond its interpreter, MiB", overhead, "at most", 15),
    ]


async def sample_beside_floor(
    bench: Bench, floor: Floor, refill: Refill, report: Report, name: str, code: str, stdout: str, samples: int
) -> None:
    _, status = await warm_run(bench, code, stdout)
    for _ in range(samples):
        await refill()
        await asyncio.sleep(PAUSE_SECONDS)
        report.add(f"Floor beside {name}", await floor.timed({"code": code}, status))
        await asyncio.sleep(PAUSE_SECONDS)
        status = await sample_in_stages(bench, report, name, code, stdout)


async def sample_in_stages(
    bench: Bench, report: Report, name: str, code: str, stdout: str, network: Object | None = None
) -> Object:
    began = time.time()
    seconds, status = await warm_run(bench, code, stdout, network)
    report.add(name, seconds)
    report.add_stages(name, _stages(began, seconds, status))
    return status


def _stages(began: float, seconds: float, status: Object) -> dict[str, float]:
    """Splits a run's time. The first and last stage compare our clock with the operator's, so need a local cluster."""
    start, end = (
        (datetime.fromisoformat(status[key]).timestamp() - began) * 1000 for key in ("startTime", "completionTime")
    )
    startup, code = status["timing"]["startupMs"], status["timing"]["runMs"]
    return {
        "Create, until the operator sees it": start - startup,
        "Plan it, pick a Pod": startup,
        "Write Running, send the code, hear the result": end - start - code,
        "The code, and Python's exit": code,
        "Write the ending, until the watch has it": seconds * 1000 - end,
    }


async def _idle_overhead(bench: Bench, jobs: Jobs, report: Report) -> float:
    warm, name = list(bench.pods.objects), unique("alone")
    spec = jobs.pod_spec("python", "-c", "import pandas, time; time.sleep(3600)")
    alone = await bench.api.create(kube.PODS, bench.namespace, {"metadata": {"name": name}, "spec": spec})
    # The kubelet samples memory every 10 to 20 s.
    await asyncio.sleep(25)
    sizes: dict[str, float] = {}
    for node in {pod["spec"]["nodeName"] for pod in bench.pods.objects.values()}:
        summary = json.loads(run("kubectl", "get", "--raw", f"/api/v1/nodes/{node}/proxy/stats/summary"))
        sizes |= {
            pod["podRef"]["name"]: pod.get("memory", {}).get("workingSetBytes", 0) / MIB for pod in summary["pods"]
        }
    await bench.api.delete(kube.PODS, alone)
    report.mebibytes["Idle warm Pod with pandas"] = ours = sum(sizes[pod] for pod in warm) / len(warm)
    report.mebibytes["Python with pandas alone under gVisor"] = sizes[name]
    return ours - sizes[name]
