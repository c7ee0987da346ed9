"""What the runner's memory watch costs, and whether it saves the session."""

import asyncio
import statistics
from collections.abc import Callable
from contextlib import suppress

from bench.client import Bench
from bench.parts.sessions import expect
from bench.report import Report, Target
from cluster.shell import step
from sandboxrun import Client, RunResult, SandboxError, Session

TRIES, PAIRS, IDLE_SECONDS = 50, 150, 10
# The watch reads more often near the limit. This is what the code holds, in MiB of the default 512.
HELD = {"far from the limit": 0, "near the limit": 400}
# Stopping the runner stops its watch, so one process can time both in turn.
ALTERNATE = f"""
import os, signal, time
for _ in range({PAIRS}):
    for number in (signal.SIGSTOP, signal.SIGCONT):
        os.kill(1, number)
        began = time.perf_counter()
        sum(n * n for n in range(1_000_000))
        print(time.perf_counter() - began)
"""
FORKS = "import os, time\nfor _ in range(40):\n    if not os.fork(): held = b'x' * 2**24; break\ntime.sleep(99)"
# The watch reads less often while the use is steady.
LEAP = "import time; held = b'x' * (320 << 20); time.sleep(0.3); b'x' * 2**31"
OVERRUNS: dict[str, Callable[[Session], RunResult]] = {
    "one huge allocation": lambda box: box.exec(["python", "-c", "b'x' * 2**31"]),
    "a leap from near the limit": lambda box: box.exec(["python", "-c", LEAP]),
    "slow growth": lambda box: box.run("held = []\nwhile True: held.append(b'x' * 10**5)"),
    "many small children": lambda box: box.exec(["python", "-c", FORKS]),
    "files in scratch": lambda box: box.exec("cat /dev/zero > /tmp/fill"),
}


async def measure(bench: Bench, report: Report) -> None:
    with Client(bench.namespace) as client:
        with step("The memory watch's cost"), client.session() as box:
            for place, mebibytes in HELD.items():
                names = f"CPU-bound job {place}, the runner stopped", f"CPU-bound job {place}, watched"
                result = box.run(f"held = b'x' * ({mebibytes} << 20){ALTERNATE}", timeout_seconds=300)
                expect(result.reason, "Completed")
                for index, seconds in enumerate(result.stdout.split()):
                    report.add(names[index % 2], float(seconds))
                # The machine's speed changes by more than the watch costs, so each time is set against its neighbour.
                pairs = zip(*(report.milliseconds[name] for name in names), strict=True)
                slowdown = statistics.median(watched / alone for alone, watched in pairs)
                report.targets.append(Target(f"CPU-bound job {place} / without the watch", slowdown, "at most", 1.03))
            # The watch goes on for a second after the last job.
            await asyncio.sleep(3)
            before = _runners_cpu_ms(box)
            await asyncio.sleep(IDLE_SECONDS)
            idle_ms = _runners_cpu_ms(box) - before
        # The two readings themselves can take one tick.
        report.targets.append(Target(f"Runner's CPU in {IDLE_SECONDS} idle seconds, ms", idle_ms, "at most", 10))
        for name, overrun in OVERRUNS.items():
            with step(f"{TRIES} overruns: {name}"):
                report.targets.append(Target(f"Sessions lost to {name}", _count_losses(client, overrun), "at most", 0))
    await bench.settle()


def _runners_cpu_ms(box: Session) -> int:
    user, system = box.read("/proc/1/stat").split()[13:15]
    return 10 * (int(user) + int(system))


def _count_losses(client: Client, overrun: Callable[[Session], RunResult]) -> int:
    """One session takes all the tries, unless it is lost."""
    tries = losses = 0
    while tries < TRIES:
        with client.session(scratch="512Mi") as box, suppress(SandboxError):
            while tries < TRIES:
                tries, losses = tries + 1, losses + 1
                expect(overrun(box).reason, "OutOfMemory")
                losses -= box.exec("rm -f /tmp/fill").ok
    return losses
