"""Root against no root, snapshots against tar, and sessions from a template against others."""

import asyncio
import json
import resource
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from bench.client import Bench, unique
from bench.parts.cold import CODE, STDOUT
from bench.parts.sessions import expect, seconds_of
from bench.parts.warm import PAUSE_SECONDS, full_pool, warm_run
from bench.report import Report, Target
from cluster import registry
from cluster.shell import run, step
from dev import images
from sandboxrun import Client, SandboxLostError, Session, kube
from sandboxrun.common.constants import KIB, MIB, Object

RUN_SAMPLES, SESSION_SAMPLES, SNAPSHOT_SAMPLES = 20, 12, 3
SMALL_IMAGE = images.Image("test-stock", "tests/images/stock")
# 200 MiB: a few large files, and many small ones.
CHANGES = """import os
for number in range(2018):
    os.makedirs(folder := f"/opt/changes/{number // 100}", exist_ok=True)
    with open(f"{folder}/{number}", "wb") as file:
        file.write(os.urandom(10 * 2**20 if number < 18 else 10486))
"""
WALK = "find / -xdev -cnewer /proc/self -printf ''"
FILE_BYTES = 32 * MIB
OVERRUN = f"for i in $(seq 100); do dd if=/dev/zero of=/fill$i bs=1M count={FILE_BYTES // MIB}; echo $i; done"
WRITTEN = "cat /fill* | wc -c"


async def measure(bench: Bench, report: Report) -> None:
    default = json.loads(run("kubectl", "get", "sandboxclass/default", "--output=json"))["spec"]
    spec = default | {"allowedPrivileges": ["Root", "Engine"], "allowedImages": ["*"]}
    images.deliver(bench.provider, SMALL_IMAGE)
    async with bench.existing(kube.CLASSES, "SandboxClass", spec, "") as class_name:
        with Client(bench.namespace) as client, tempfile.TemporaryDirectory() as folder:
            with step("Warm runs with root"):
                await _warm_runs(bench, report, class_name)
            with step("Snapshots"):
                await _snapshots(bench, report, client, class_name, Path(folder))
            with step("Sessions from a template"):
                await _templates(bench, report, client, class_name)
            with step("Cold machines, and the disk's limit"):
                await _cold_machines(bench, report, client, class_name)


async def _warm_runs(bench: Bench, report: Report, class_name: str) -> None:
    plain = {"className": class_name, "language": "dev"}
    shapes = {"Warm run with Root": plain | {"privileges": "Root"}, "Warm run without": plain}
    async with AsyncExitStack() as pools:
        refills = [await pools.enter_async_context(full_pool(bench, 1, [], shape=each)) for each in shapes.values()]
        for _ in range(RUN_SAMPLES):
            for (name, shape), refill in zip(shapes.items(), refills, strict=True):
                await asyncio.sleep(PAUSE_SECONDS)
                report.add(name, (await warm_run(bench, CODE, STDOUT, shape=shape))[0])
                await refill()
    report.targets.append(Target("Warm run with Root / without", report.ratio(*shapes), "at most", 1.2))


def _runners_mebibytes(box: Session) -> float:
    return int(box.exec("grep VmRSS /proc/1/status").stdout.split()[1]) / KIB


async def _snapshots(bench: Bench, report: Report, client: Client, class_name: str, folder: Path) -> None:
    options: Object = {"class_name": class_name, "privileges": "Root"}
    snapshot, archive, sessions = folder / "snapshot.tar", folder / "changes.tar", await bench.watch(kube.SESSIONS)
    clients_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with client.session(storage="2Gi", **options) as box:
        expect(box.run(CHANGES, standalone=True).reason, "Completed")
        runners_growth = 0.0
        for _ in range(SNAPSHOT_SAMPLES):
            before = _runners_mebibytes(box)
            report.add("A walk of the image", seconds_of(lambda: box.exec(WALK)))
            with archive.open("wb") as file:
                report.add("tar, out", seconds_of(lambda: box.exec("tar c /opt/changes", on_stdout=file.write)))
            report.add("Export", seconds_of(lambda: box.export(snapshot)))
            runners_growth = max(runners_growth, _runners_mebibytes(box) - before)
            report.add("tar, to the claim", seconds_of(lambda: box.exec("tar cf a.tar /opt/changes && sync a.tar")))
            box.exec("rm a.tar")
            began = time.perf_counter()
            suspending = asyncio.create_task(asyncio.to_thread(box.suspend))
            await sessions.status(box.name, lambda status: status.get("reason") in ("Suspending", "Suspended"))
            report.add("Saving at a suspend", time.perf_counter() - began)
            await suspending
            report.add("Resume with Root, until Ready", await asyncio.to_thread(seconds_of, box.resume))
            await sessions.status(box.name, lambda status: status.get("phase") == "Ready")
    async with full_pool(bench, 1, [], shape={"className": class_name, "privileges": "Root"}) as refill:
        for _ in range(SNAPSHOT_SAMPLES):
            with client.session(**options) as box, archive.open("rb") as file:
                report.add("tar, in", seconds_of(lambda: box.exec("tar xC /", stdin=file)))
            await refill()
            began = time.perf_counter()
            with client.session(source=snapshot) as box:
                report.add("A session from an export, on a warm Pod", time.perf_counter() - began)
                expect(box.exec("find /opt/changes -type f | wc -l").stdout, "2018\n")
            await refill()
    for ours, theirs in (
        ("Export", "tar, out"),
        ("Saving at a suspend", "tar, to the claim"),
        ("A session from an export, on a warm Pod", "tar, in"),
    ):
        allowed = 1.5 * report.median(theirs) + report.median("A walk of the image")
        report.targets.append(
            Target(f"{ours} / (1.5 x {theirs} + a walk)", report.median(ours) / allowed, "at most", 1)
        )
    clients_growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - clients_peak) / KIB
    report.targets.append(Target("Runner's growth over a snapshot, MiB", runners_growth, "at most", 20))
    report.targets.append(Target("Client's growth over the snapshots, MiB", clients_growth, "at most", 40))


async def _templates(bench: Bench, report: Report, client: Client, class_name: str) -> None:
    base, options = (
        SMALL_IMAGE.reference(images.registry_of(bench.provider)),
        {"className": class_name, "privileges": "Root"},
    )
    with client.session(class_name=class_name, privileges="Root", image=base) as box:
        expect(box.run(CHANGES).reason, "Completed")
        home = registry.ADDRESS if bench.provider.local else images.registry_of(bench.provider)
        template = box.save(f"{home}/{unique('template')}:1")
    await bench.settle()
    ways = {"Warm session from a template": template, "Warm session from its base": base}
    async with AsyncExitStack() as pools:
        refills = [
            await pools.enter_async_context(full_pool(bench, 1, [], shape=options | {"image": image}))
            for image in ways.values()
        ]
        for _ in range(SESSION_SAMPLES):
            for (name, image), refill in zip(ways.items(), refills, strict=True):
                await asyncio.sleep(PAUSE_SECONDS)
                began = time.perf_counter()
                with client.session(class_name=class_name, privileges="Root", image=image) as box:
                    report.add(name, time.perf_counter() - began)
                    expect(box.status["sandbox"]["warm"], True)
                await asyncio.sleep(1)
                await refill()
    # The two are meant to be equal. The rest is for the noise of so few samples.
    report.targets.append(Target("Warm session from a template / its base", report.ratio(*ways), "at most", 1.2))


async def _cold_machines(bench: Bench, report: Report, client: Client, class_name: str) -> None:
    for privileges in ("None", "Root", "Engine") * SNAPSHOT_SAMPLES:
        options: Object = {"class_name": class_name, "privileges": privileges, "language": "dev"}
        began = time.perf_counter()
        with client.session(**options):
            report.add(f"Cold session with privileges {privileges}", time.perf_counter() - began)
        await asyncio.sleep(1)
        await bench.settle()
    with client.session(class_name=class_name, privileges="Root", disk="256Mi") as box:
        expect(box.exec(OVERRUN).limits_reached, ["disk"])
        report.mebibytes["Written past the disk by a job"] = int(box.exec(WRITTEN).stdout) / MIB - 256
    # A stopped runner passes no output on, so the count goes to the claim.
    with client.session(class_name=class_name, privileges="Root", disk="256Mi", storage="1Gi") as box:
        with suppress(SandboxLostError):
            box.exec(f"sleep 1; kill -STOP 1; ({OVERRUN}) >count")
        box.resume()
        written = FILE_BYTES * (len(box.read("count").split()) + 1)
        report.mebibytes["Written past the disk with the runner stopped, at most"] = written / MIB - 256
    await bench.settle()
