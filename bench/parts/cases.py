"""Isolated cases, against a bare fork and against cold runs."""

import asyncio
import time
from collections.abc import Iterator

from bench.client import Bench
from bench.parts.cold import CODE, STDOUT
from bench.parts.sessions import expect, seconds_of
from bench.parts.warm import PAUSE_SECONDS
from bench.report import Report, Target
from cluster.shell import step
from sandboxrun import Client
from sandboxrun.common.constants import Object

ROUNDS, SAMPLES_PER_ROUND = 10, 20
CASES, FIRST_CASES, RATE_CASES = 10_000, 1000, 1000
COLD_RUNS, COLD_CLIENTS = 36, 6
CASE, RUSHED = "Isolated print(42)", "Isolated print(42), without a pause"
FORK, COMMAND = "Bare Python fork", "Isolated command, true"
FORKS = f"""
import os, time
for _ in range({SAMPLES_PER_ROUND}):
    began = time.perf_counter()
    os.waitpid(os.fork() or os._exit(0), 0)
    print(time.perf_counter() - began)
"""
SOLUTION = "import collections, heapq, itertools, json, math, re\nprint(math.prod(map(int, input().split())))"


def _cases(count: int) -> Iterator[Object]:
    return ({"code": SOLUTION, "stdin": f"{number} 2", "expected_stdout": str(2 * number)} for number in range(count))


def _ending_times(client: Client, count: int, sandboxes: int) -> list[float]:
    """The seconds from the call until each result."""
    began, times = time.perf_counter(), []
    for result in client.map(_cases(count), sandboxes=sandboxes):
        expect(result.reason, "Completed")
        times.append(time.perf_counter() - began)
    return times


async def measure(bench: Bench, report: Report) -> None:
    with Client(bench.namespace) as client:
        with step("Isolated cases, in turn with bare forks"), client.session() as box:

            def print_42() -> None:
                expect(box.run(CODE, isolated=True).stdout, STDOUT)

            print_42()
            for _ in range(ROUNDS):
                await asyncio.sleep(PAUSE_SECONDS)
                for seconds in box.exec(["python", "-c", FORKS]).stdout.split():
                    report.add(FORK, float(seconds))
                for _ in range(SAMPLES_PER_ROUND):
                    report.add(RUSHED, seconds_of(print_42))
                for _ in range(SAMPLES_PER_ROUND // 4):
                    await asyncio.sleep(PAUSE_SECONDS)
                    report.add(CASE, seconds_of(print_42))
                for _ in range(3):
                    report.add(COMMAND, seconds_of(lambda: expect(box.exec(["true"], isolated=True).ok, True)))
        await bench.settle()
        with step(f"{RATE_CASES:,} cases in two sandboxes"):
            rate = report.figures["Cases a second"] = RATE_CASES / _ending_times(client, RATE_CASES, 2)[-1]
        await bench.settle()
    with step(f"{COLD_RUNS} cold runs, {COLD_CLIENTS} at a time"):
        cold_rate = report.figures["Cold runs a second"] = await _cold_rate(bench)
    report.targets += [
        Target(f"{CASE} / bare fork", report.ratio(CASE, FORK), "at most", 1.5),
        Target(f"{RUSHED} / bare fork", report.ratio(RUSHED, FORK), "at most", 1.5),
        Target("Rate of cases / of cold runs", rate / cold_rate, "at least", 15),
    ]


async def measure_growth(bench: Bench, report: Report) -> None:
    """An old and a new sandbox take turns, so that the machine's drift cancels out."""
    with Client(bench.namespace) as client, client.session() as old, step(f"{CASES:,} cases in one sandbox"):
        for case in _cases(CASES - FIRST_CASES):
            expect(old.run(**case, isolated=True).reason, "Completed")
        with client.session() as new:
            boxes = {f"A case among the first {FIRST_CASES:,}": new, f"A case among the last of {CASES:,}": old}
            for case in _cases(FIRST_CASES):
                for name, box in boxes.items():
                    began = time.perf_counter()
                    expect(box.run(**case, isolated=True).reason, "Completed")
                    report.add(name, time.perf_counter() - began)
    await bench.settle()
    report.targets.append(
        Target(f"A case at {CASES:,} / at {FIRST_CASES:,}", report.ratio(*reversed(boxes)), "at most", 1.1)
    )


async def _cold_rate(bench: Bench) -> float:
    """It includes the removal of the Pods, which steady traffic would also pay for."""
    numbers, began = iter(range(COLD_RUNS)), time.perf_counter()

    async def client() -> None:
        for _ in numbers:
            await bench.timed_run({"code": SOLUTION, "stdin": "21 2"}, STDOUT)

    await asyncio.gather(*(client() for _ in range(COLD_CLIENTS)))
    await bench.settle()
    return COLD_RUNS / (time.perf_counter() - began)
