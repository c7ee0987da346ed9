"""One revision's turn: a short form of the parts `warm` and `sessions`, with that revision installed."""

import asyncio
import json
import os
import tempfile
from functools import partial
from pathlib import Path

from bench.client import Bench
from bench.comparison import sdk_calls
from bench.floor import Floor
from bench.parts.cold import CODE, STDOUT
from bench.parts.sessions import CLI, EXEC, STATEMENT, expect, seconds_of, seconds_until
from bench.parts.warm import PANDAS, SUM, WARM_PANDAS, WARM_PRINT, full_pool, warm_run
from bench.report import Report
from cluster.shell import run
from dev.revisions import Revision
from sandboxrun import kube
from sandboxrun.common.constants import MIB

# Samples in one turn.
PRINTS, PANDAS_SUMS, COMMANDS, FLOORS, STATEMENTS, EXECS, TRANSFERS, BATCHES = 9, 5, 3, 15, 200, 15, 2, 3
TRANSFER_MIB, BATCH_RUNS = 32, 20
# The operator deletes and replaces used Pods only after 200 ms without a run. With shorter pauses, one filling of a
# pool gives several samples, and no Pod's start disturbs them.
PAUSE_SECONDS = 0.1
SETTLE_SECONDS = 0.5
BATCH = f"{BATCH_RUNS} runs in a session, two at a time"
FLOOR = "Floor, which involves neither revision"


async def measure_turn(bench: Bench, floor: Floor, revision: Revision) -> dict[str, list[float]]:
    """The milliseconds of each figure's samples."""
    report = Report()
    await _warm_runs(bench, floor, revision, report)
    await _session(bench, revision, report)
    await bench.settle()
    return report.milliseconds


async def _warm_runs(bench: Bench, floor: Floor, revision: Revision, report: Report) -> None:
    for name, preload, code, stdout, count in (
        (WARM_PRINT, [], CODE, STDOUT, PRINTS),
        (WARM_PANDAS, ["pandas"], PANDAS, SUM, PANDAS_SUMS),
    ):
        # The first run is not timed, as it pays for what a new operator or pool has yet to load.
        async with full_pool(bench, 1 + count, preload):
            await asyncio.sleep(SETTLE_SECONDS)
            _, status = await warm_run(bench, code, stdout)
            for _ in range(count):
                await asyncio.sleep(PAUSE_SECONDS)
                report.add(name, (await warm_run(bench, code, stdout))[0])
        await bench.settle()
    async with full_pool(bench, 1, []) as refill:
        for _ in range(FLOORS):
            await asyncio.sleep(PAUSE_SECONDS / 2)
            report.add(FLOOR, await floor.timed({"code": CODE}, status))
        for _ in range(COMMANDS):
            await refill()
            await asyncio.sleep(PAUSE_SECONDS)
            report.add(CLI, await _timed_command(bench, revision, STDOUT, "run", "-c", CODE))
    await bench.settle()


async def _timed_command(bench: Bench, revision: Revision, stdout: str, *arguments: str | Path) -> float:
    command = partial(run, revision.python.with_name("sandboxrun"), "--namespace", bench.namespace, *arguments)
    return await asyncio.to_thread(seconds_of, lambda: expect(command(), stdout))


async def _session(bench: Bench, revision: Revision, report: Report) -> None:
    sessions = await bench.watch(kube.SESSIONS)
    async with bench.session({"resources": {"memory": "1Gi", "scratch": "512Mi"}}) as name:
        await sessions.status(name, lambda status: status.get("phase") == "Ready")
        script = (revision.python, "-P", sdk_calls.__file__, bench.namespace, name, str(STATEMENTS), str(EXECS))
        samples = json.loads(await asyncio.to_thread(run, *script))
        for figure, key in ((STATEMENT, "statement"), (EXEC, "exec")):
            for seconds in samples[key]:
                report.add(figure, seconds)

        async def lane() -> None:
            for _ in range(BATCH_RUNS // 2):
                await bench.timed_run({"code": CODE, "sessionName": name}, STDOUT)

        for _ in range(BATCHES):
            report.add(BATCH, await seconds_until(asyncio.gather(lane(), lane())))
        await _transfers(bench, revision, report, f"{name}:data")


async def _transfers(bench: Bench, revision: Revision, report: Report, remote: str) -> None:
    content = os.urandom(MIB) * TRANSFER_MIB
    with tempfile.TemporaryDirectory() as folder:
        source, back = Path(folder, "source"), Path(folder, "back")
        await asyncio.to_thread(source.write_bytes, content)
        for _ in range(TRANSFERS):
            for way, paths in (("up", (source, remote)), ("down", (remote, back))):
                seconds = await _timed_command(bench, revision, "", "cp", *paths)
                report.add(f"sandboxrun cp, {TRANSFER_MIB} MiB {way}", seconds)
            if await asyncio.to_thread(back.read_bytes) != content:
                raise RuntimeError("A file came back changed.")
