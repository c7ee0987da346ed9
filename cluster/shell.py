"""Running programs, with progress and with errors that a person can act on."""

import fcntl
import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

Answer = TypeVar("Answer")

# The folder for tools and the cluster's state. All checkouts share it, as a machine has room for only one cluster.
HOME = Path(
    os.environ.get("SANDBOXRUN_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sandboxrun")
).resolve()
HEARTBEAT_SECONDS = 30


class SetupError(Exception):
    """A failure whose message is printed to the user, without a traceback."""


def run(*command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Run a command, and return its stdout. If it fails, raise SetupError with the end of its output."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, errors="replace", env={**os.environ, **(env or {})}, cwd=cwd
    )
    if done.returncode:
        output = "\n".join([*done.stdout.splitlines()[-20:], *done.stderr.splitlines()[-30:]])
        raise SetupError(f"{shlex.join(map(str, command))} ended with {done.returncode}:\n{output}")
    return done.stdout


def succeeds(*command: str | Path, timeout: float = 30) -> bool:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout).returncode == 0
    except (FileNotFoundError, subprocess.TimeoutExpired):
        return False


def holds_within(seconds: float, condition: Callable[[], Answer]) -> Answer:
    """Poll the condition. Returns its first true answer, or its last answer when the time is up."""
    deadline = time.monotonic() + seconds
    while not (answer := condition()) and time.monotonic() <= deadline:
        time.sleep(0.2)
    return answer


def say(line: str) -> None:
    """Print a line in a single write, so that lines of concurrent steps do not mix."""
    sys.stderr.write(f"{line}\n")


@contextmanager
def alone(task: str) -> Iterator[None]:
    """Hold a file lock named after the task, so that only one thread or process does it at a time."""
    (HOME / "locks").mkdir(parents=True, exist_ok=True)
    with (HOME / "locks" / task.replace("/", "-")).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def step(title: str) -> Iterator[None]:
    """Announce a long step, and print its elapsed time now and then until it ends."""
    began, ended = time.monotonic(), threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            say(f"    ... {time.monotonic() - began:.0f} s: {title}")

    say(f"==> {title}")
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
