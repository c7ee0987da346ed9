"""Sessions, the SDK and the command line, each against what users would do by hand."""

import asyncio
import json
import os
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path

from bench.client import Bench, unique
from bench.floor import Floor
from bench.parts.cold import CODE, STDOUT
from bench.parts.warm import PAUSE_SECONDS, full_pool
from bench.report import Report, Target
from cluster.shell import run, step
from sandboxrun import Client, Session, kube
from sandboxrun.common.constants import API_VERSION, CONTAINER, MIB
from sandboxrun.kube.exec import ExecClient

SANDBOXRUN = str(Path(sysconfig.get_path("scripts"), "sandboxrun"))
STATEMENTS, EXECS, SESSIONS, RUNS_EACH, TRANSFERS, COMMANDS = 300, 30, 4, 50, 3, 15
TRANSFER_MIB = 200
STATEMENT, ROUND_TRIP = "SDK: print(42) in a session", "Bare round trip on an open exec"
EXEC, NEW_EXEC = "SDK: exec of true", "Bare new pods/exec of true"
SESSION_RUNS, BARE_WRITES = (
    f"{SESSIONS * RUNS_EACH} runs in {SESSIONS} sessions",
    f"Floor for {SESSIONS * RUNS_EACH} runs",
)
CLI, KUBECTL = "sandboxrun run -c, warm", "kubectl create, wait and get, warm"


def seconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


async def seconds_until(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise RuntimeError(f"Wanted {wanted!r}, got {actual!r}.")


async def measure(bench: Bench, report: Report) -> None:
    with Client(bench.namespace) as client:
        with client.session(scratch="512Mi", memory="1Gi") as box:
            stored = await bench.api.get(kube.SESSIONS, bench.namespace, box.name) or {}
            pod = stored["status"]["sandbox"]["podName"]
            with step("Statements and commands in a session"):
                await _calls(bench, report, box, pod)
            with step(f"{TRANSFER_MIB} MiB up and down"), tempfile.TemporaryDirectory() as folder:
                _transfers(bench, report, box, pod, Path(folder))
        with step(f"Runs in {SESSIONS} sessions"), ExitStack() as stack:
            await _rate(bench, report, [stack.enter_context(client.session()).name for _ in range(SESSIONS)])
    await bench.settle()
    with step("The command line on a warm pool"):
        await _command_line(bench, report)
    report.targets += [
        Target("Statement / bare round trip", report.ratio(STATEMENT, ROUND_TRIP), "at most", 3),
        Target("New pods/exec / exec in a session", report.ratio(NEW_EXEC, EXEC), "at least", 4),
        Target("Rate of runs in sessions / floor's", report.ratio(BARE_WRITES, SESSION_RUNS), "at least", 0.5),
        Target("sandboxrun run / kubectl create, wait and get", report.ratio(CLI, KUBECTL), "at most", 1),
    ]


async def _calls(bench: Bench, report: Report, box: Session, pod: str) -> None:
    execs = ExecClient(bench.configuration)
    async with execs.open(bench.namespace, pod, CONTAINER, ["cat"]) as stream:
        echoes = (data async for data in stream if data)
        for _ in range(STATEMENTS):
            report.add(ROUND_TRIP, await seconds_until(stream.send(b"x")) + await seconds_until(anext(echoes)))
            report.add(STATEMENT, seconds_of(lambda: expect(box.run(CODE).stdout, STDOUT)))

    async def new_exec() -> None:
        async with execs.open(bench.namespace, pod, CONTAINER, ["true"]) as stream:
            async for _ in stream:
                pass

    for _ in range(EXECS):
        await asyncio.sleep(PAUSE_SECONDS)
        report.add(NEW_EXEC, await seconds_until(new_exec()))
        await asyncio.sleep(PAUSE_SECONDS)
        report.add(EXEC, seconds_of(lambda: expect(box.exec(["true"]).exit_code, 0)))
    for _ in range(EXECS):
        report.add(f"{EXEC}, without a pause", seconds_of(lambda: expect(box.exec(["true"]).exit_code, 0)))
    await execs.close()


def _peak_mib_of(*command: str) -> float:
    """A command's peak memory. A small process starts it, because a child's peak begins at its parent's size."""
    watcher = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    return int(run(Path(SANDBOXRUN).with_name("python"), "-Sc", watcher, *command)) / 1024


def _transfers(bench: Bench, report: Report, box: Session, pod: str, folder: Path) -> None:
    def runner_mib() -> float:
        return int(box.read("/proc/1/statm").split()[1]) * 4096 / MIB

    source, back, small = folder / "source", folder / "back", folder / "small"
    source.write_bytes(os.urandom(MIB) * TRANSFER_MIB)
    small.write_bytes(b"x")
    copy, remote = [SANDBOXRUN, "cp", "-n", bench.namespace], f"{box.name}:data"
    kubectl = f"kubectl -n {bench.namespace} exec"
    ways = {
        "up": ([*copy, str(source), remote], f"{kubectl} -i {pod} -- sh -c 'cat > /workspace/data' < {source}"),
        "down": ([*copy, remote, str(back)], f"{kubectl} {pod} -- cat /workspace/data > {back}"),
    }
    before = runner_mib()
    for way, (ours, theirs) in ways.items():
        names = f"sandboxrun cp, {TRANSFER_MIB} MiB {way}", f"kubectl exec with cat, {TRANSFER_MIB} MiB {way}"
        for _ in range(TRANSFERS):
            for name, command in zip(names, (ours, ["sh", "-c", theirs]), strict=True):
                back.unlink(missing_ok=True)
                if way == "up":
                    box.exec(["rm", "-f", "data"])
                report.add(name, seconds_of(lambda command=command: subprocess.run(command, check=True)))  # type: ignore[misc]
                expect(box.list_files()[0].size if way == "up" else back.stat().st_size, TRANSFER_MIB * MIB)
        report.mebibytes[f"sandboxrun cp, peak, {TRANSFER_MIB} MiB {way}"] = _peak_mib_of(*ours)
        report.targets.append(Target(f"Speed {way} / kubectl exec's", report.ratio(*reversed(names)), "at least", 0.8))
    report.mebibytes["sandboxrun cp, peak, 1 byte"] = _peak_mib_of(*copy, str(small), remote)
    report.mebibytes |= {"Runner before the transfers": before, "Runner after them": runner_mib()}


async def _rate(bench: Bench, report: Report, sessions: list[str]) -> None:
    """Times many runs in sessions against the floor. Each keeps two objects under way for each session."""

    async def lanes(work: Callable[[str], Awaitable[object]]) -> None:
        async def lane(name: str) -> None:
            for _ in range(RUNS_EACH // 2):
                await work(name)

        await asyncio.gather(*map(lane, sessions * 2))

    endings = [(await bench.run({"code": CODE, "sessionName": name}))[1] for name in sessions]
    async with Floor.open(bench) as floor:
        for _ in range(3):
            bare = lanes(lambda name: floor.write({"code": CODE, "sessionName": name}, endings[0]))
            report.add(BARE_WRITES, await seconds_until(bare))
            ours = lanes(lambda name: bench.timed_run({"code": CODE, "sessionName": name}, STDOUT))
            report.add(SESSION_RUNS, await seconds_until(ours))


async def _command_line(bench: Bench, report: Report) -> None:
    def with_kubectl() -> None:
        kubectl, name = ["kubectl", "-n", bench.namespace], unique("run")
        manifest = {"apiVersion": API_VERSION, "kind": "SandboxRun", "metadata": {"name": name}, "spec": {"code": CODE}}
        run(*kubectl, "create", "-f-", stdin=json.dumps(manifest))
        run(*kubectl, "wait", "--for=condition=Finished", f"sandboxrun/{name}")
        expect(run(*kubectl, "get", f"sandboxrun/{name}", "-ojsonpath={.status.stdout}"), STDOUT)

    def with_ours() -> None:
        expect(run(SANDBOXRUN, "run", "-n", bench.namespace, "-c", CODE), STDOUT)

    async with full_pool(bench, 1, []) as refill:
        for _ in range(COMMANDS):
            for name, way in ((KUBECTL, with_kubectl), (CLI, with_ours)):
                await asyncio.sleep(PAUSE_SECONDS)
                await refill()
                await asyncio.sleep(PAUSE_SECONDS)
                report.add(name, await asyncio.to_thread(seconds_of, way))
