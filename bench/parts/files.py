"""Streamed output and many small files, each against `kubectl exec`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from bench.client import Bench
from bench.parts.sessions import SANDBOXRUN, expect, seconds_of
from bench.report import Report, Target
from cluster.shell import step
from sandboxrun import Client, Session
from sandboxrun.common.constants import KIB, MIB

SAMPLES, STREAM_MIB, FEW, MANY, FILES_PER_FOLDER = 3, 100, 5000, 50_000, 100


async def measure(bench: Bench, report: Report) -> None:
    with (
        Client(bench.namespace) as client,
        client.session(memory="2Gi", scratch="512Mi") as box,
        tempfile.TemporaryDirectory() as folder,
    ):
        kubectl = f"kubectl -n {bench.namespace} exec -i {box.status['sandbox']['podName']} --"
        ours = f"{SANDBOXRUN} -n {bench.namespace}"
        with step("Streamed stdout"):
            _stream(report, box, Path(folder), ours, kubectl)
        with step("Small files"):
            _small_files(report, box, Path(folder), ours, kubectl)
    await bench.settle()


def _timed(command: str, folder: Path) -> float:
    return seconds_of(lambda: subprocess.run(command, shell=True, check=True, cwd=folder, stdin=subprocess.DEVNULL))


def _stream(report: Report, box: Session, folder: Path, ours: str, kubectl: str) -> None:
    box.write("data", os.urandom(MIB) * STREAM_MIB)
    ways = {f"sandboxrun exec, {STREAM_MIB} MiB of stdout": f"{ours} exec {box.name} --"}
    ways[f"kubectl exec, {STREAM_MIB} MiB of stdout"] = kubectl
    for _ in range(SAMPLES):
        for name, command in ways.items():
            report.add(name, _timed(f"{command} cat /workspace/data > out", folder))
            expect((folder / "out").stat().st_size, STREAM_MIB * MIB)
    box.exec("rm data")
    report.targets.append(Target("Speed of stdout / kubectl exec's", report.ratio(*reversed(ways)), "at least", 0.8))


def _small_files(report: Report, box: Session, folder: Path, ours: str, kubectl: str) -> None:
    copy = {"up": f"{ours} cp tree {box.name}:", "down": f"{ours} cp {box.name}:tree back/"}
    tar = {"up": f"tar c tree | {kubectl} tar xC /workspace", "down": f"{kubectl} tar cC /workspace tree | tar xC back"}
    for count, samples, tools in (
        (FEW, SAMPLES, {"tar": tar, "sandboxrun cp": copy}),
        (MANY, 1, {"sandboxrun cp": copy}),
    ):
        for number in range(count):
            (path := folder / f"tree/{number // FILES_PER_FOLDER}/{number}").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(KIB))
        for _ in range(samples):
            for tool, commands in tools.items():
                box.exec("rm -rf tree")
                (folder / "back").mkdir()
                for way, command in commands.items():
                    report.add(f"{tool}, {count:,} files {way}", _timed(command, folder))
                expect(len(list(folder.glob("back/tree/*/*"))), count)
                shutil.rmtree(folder / "back")
    for way in copy:
        few = f"sandboxrun cp, {FEW:,} files {way}"
        to_tar = report.ratio(few, f"tar, {FEW:,} files {way}")
        growth = report.ratio(f"sandboxrun cp, {MANY:,} files {way}", few)
        report.targets.append(Target(f"{FEW:,} files {way} / tar", to_tar, "at most", 1.5))
        report.targets.append(Target(f"{MANY:,} files {way} / {FEW:,}", growth, "at most", 12))
