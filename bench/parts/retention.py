"""The operator's memory and speed while thousands of large results are kept, and while they expire."""

import asyncio
import time
from contextlib import AsyncExitStack

from bench.client import Bench
from bench.floor import Floor
from bench.parts.cold import CODE, STDOUT
from bench.parts.warm import full_pool, sample_beside_floor
from bench.report import Report, Target
from cluster.shell import holds_within, step
from dev import replicas
from sandboxrun import kube
from sandboxrun.common.constants import KIB

STAGES, SESSIONS, BATCH, SAMPLES = (500, 5000), 5, 10, 30
LARGE = f"print('x' * {64 * KIB - 1})"
MOST_MEBIBYTES = 250
EXPIRING = f"Warm run while {STAGES[-1]} expire"


async def _keep(bench: Bench, namespace: str, class_name: str, count: int) -> None:
    """Stores large results by making real runs, so that every result passes through the leader."""

    async def fill(session: str) -> None:
        for _ in range(count // SESSIONS // BATCH):
            names = [await bench.submit(namespace, {"code": LARGE, "sessionName": session}) for _ in range(BATCH)]
            status: dict[str, object] = {}
            while "completionTime" not in status:
                await asyncio.sleep(0.5)
                status = (await bench.api.get(kube.RUNS, namespace, names[-1]) or {})["status"]
            if status["stdoutBytes"] != 64 * KIB:
                raise RuntimeError(f"A run went wrong: {status['message']}")

    async with AsyncExitStack() as stack:
        spec = {"className": class_name}
        sessions = [await stack.enter_async_context(bench.session(spec, namespace)) for _ in range(SESSIONS)]
        await asyncio.gather(*map(fill, sessions))


def _note_memory(report: Report, name: str) -> None:
    report.mebibytes[name] = peak = max(map(replicas.peak_mebibytes, replicas.pods()))
    report.targets.append(Target(f"{name}, MiB", peak, "at most", MOST_MEBIBYTES))


def _restart() -> float:
    began = time.monotonic()
    replicas.kubectl("delete", "pods", *replicas.pods())
    replicas.await_rollout()
    replicas.leader()
    return time.monotonic() - began


def _stored() -> float:
    return replicas.Scrape(replicas.leader()).total("sandboxrun_stored_runs")


async def measure(bench: Bench, report: Report) -> None:
    default = await bench.api.get(kube.CLASSES, "", "default") or {}
    async with (
        bench.existing(kube.CLASSES, "SandboxClass", default["spec"], "") as class_name,
        bench.unwatched_namespace() as namespace,
        Floor.open(bench) as floor,
        full_pool(bench, 2, []) as refill,
    ):

        async def sample(name: str, samples: int = SAMPLES) -> None:
            """Samples the floor too. It involves no operator, so it shows the machine's drift between the stages."""
            await sample_beside_floor(bench, floor, refill, report, name, CODE, STDOUT, samples)

        await sample(baseline := "Warm run with none kept")
        for before, count in zip((0, *STAGES), STAGES, strict=False):
            with step(f"Keeping {count} runs of 64 KiB"):
                await _keep(bench, namespace, class_name, count - before)
                _note_memory(report, f"Operator's peak with {count} kept")
                report.add(f"Restart of both replicas with {count} kept", await asyncio.to_thread(_restart))
                await sample(name := f"Warm run with {count} kept")
                _note_memory(report, f"Operator's peak with {count} kept, after a restart")
            report.targets.append(Target(f"{name} / with none", report.ratio(name, baseline), "at most", 1.2))
        with step("Expiring them all"):
            others, began = _stored() - STAGES[-1], time.monotonic()
            stored = await bench.api.get(kube.CLASSES, "", class_name) or {}
            await bench.api.patch(kube.CLASSES, stored, {"/spec/ttl/defaultSeconds": 10})
            await sample(EXPIRING, SAMPLES // 3)
            if _stored() < others + SAMPLES:
                raise RuntimeError("The runs had expired before the samples were taken.")
            if not holds_within(600, lambda: _stored() < others + SAMPLES):
                raise RuntimeError("The runs did not expire within 10 minutes.")
            report.add(f"Expiry of {STAGES[-1]}", time.monotonic() - began)
        report.targets.append(Target(f"{EXPIRING} / with none", report.ratio(EXPIRING, baseline), "at most", 3))
