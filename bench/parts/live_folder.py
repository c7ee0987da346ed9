"""`sandboxrun sync` on a large tree: how soon an edit crosses, and what it costs while nothing happens."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench.client import Bench
from bench.parts.sessions import SANDBOXRUN, expect, seconds_of
from bench.report import Report, Target, percentile
from cluster.shell import SetupError, step
from sandboxrun import Client, Session
from sandboxrun.common.constants import KIB

FILES, FILES_PER_FOLDER, SAMPLES, IDLE_SECONDS = 20_000, 20, 20, 60
POLL_SECONDS, PATIENCE_SECONDS = 0.005, 30
AWAIT = """
import pathlib, time
def wait(path, text):
    while not (path.exists() and path.read_bytes() == text.encode()):
        time.sleep(0.005)
"""
HELPERS_STAT = "for each in /proc/[0-9]*; do grep -qa 'runner.syn[c]' $each/cmdline && cat $each/stat; done; true"


async def measure(bench: Bench, report: Report) -> None:
    _measure(bench, report)
    await bench.settle()


def _measure(bench: Bench, report: Report) -> None:
    with (
        Client(bench.namespace) as client,
        client.session(memory="2Gi", storage="1Gi") as box,
        tempfile.TemporaryDirectory() as folder,
    ):
        root = Path(folder, "tree")
        for number in range(FILES):
            (path := root / f"{number % 10}/{number // 10 // FILES_PER_FOLDER}/{number}").parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_bytes(os.urandom(KIB))
        command = [str(SANDBOXRUN), "-n", bench.namespace, "sync", box.name, str(root)]
        variables = os.environ | {"XDG_STATE_HOME": f"{folder}/state"}
        with step(f"A live folder of {FILES} files"):
            for name in ("First sync", "Sync with nothing new"):
                seconds = seconds_of(
                    lambda: subprocess.run([*command, "--once"], env=variables, check=True, capture_output=True)
                )
                report.add(f"{name}, {FILES:,} files", seconds)
            expect(box.exec("find . -type f | wc -l").stdout, f"{FILES}\n")
            with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE) as process:
                try:
                    assert process.stderr
                    process.stderr.readline()
                    _edits(report, box, root)
                    _idle(report, box, process.pid)
                finally:
                    process.terminate()


def _edits(report: Report, box: Session, root: Path) -> None:
    box.run(AWAIT)
    for number in range(SAMPLES):
        for kind, name in (("An edit", "0/0/0"), ("A file in a new folder", f"new{number}/file")):
            for way, cross in (("in", _cross_in), ("out", _cross_out)):
                time.sleep(0.3)
                began = time.monotonic()
                cross(box, root, f"{way}-{name}" if name.startswith("new") else name, f"{way} {number}")
                report.add(f"{kind} crosses {way}", time.monotonic() - began)
    slowest = max(percentile(samples, 95) for name, samples in report.milliseconds.items() if " crosses " in name)
    report.targets.append(Target("An edit crosses a live folder: ms, 95th percentile", slowest, "at most", 1000))


def _cross_in(box: Session, root: Path, name: str, text: str) -> None:
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(text)
    expect(box.run(f"wait(pathlib.Path({name!r}), {text!r})", timeout_seconds=PATIENCE_SECONDS).reason, "Completed")


def _cross_out(box: Session, root: Path, name: str, text: str) -> None:
    box.run(f"path = pathlib.Path({name!r}); path.parent.mkdir(exist_ok=True); path.write_text({text!r})")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not ((root / name).exists() and (root / name).read_bytes() == text.encode()):
        if time.monotonic() > deadline:
            raise SetupError(f"{name} has not come back.")
        time.sleep(POLL_SECONDS)


def _cpu_seconds(stat: str) -> float:
    return sum(map(int, stat.rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


def _idle(report: Report, box: Session, client: int) -> None:
    def used() -> dict[str, float]:
        here, there = Path(f"/proc/{client}/stat").read_text(), box.exec(HELPERS_STAT).stdout
        expect(there.count("\n"), 1)
        return {"client": _cpu_seconds(here), "sandbox's helper": _cpu_seconds(there)}

    time.sleep(2)
    before = used()
    time.sleep(IDLE_SECONDS)
    for side, after in used().items():
        share = (after - before[side]) / IDLE_SECONDS * 100
        report.targets.append(Target(f"An idle live folder's {side}, % of a core", share, "at most", 2))
