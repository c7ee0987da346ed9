"""The soak's tasks that go straight to a session. Each returns its ending in the shape of a run's status."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from sandboxrun import (
    Client,
    ClusterError,
    NotStartedError,
    PermissionDeniedError,
    RunResult,
    SandboxError,
    SandboxLostError,
    Session,
)
from sandboxrun.common.constants import Object
from soak.workload import AMPLE_SECONDS, MARKS, Task

T = TypeVar("T")
PATIENCE_SECONDS = 300
# A starting API server can refuse anybody.
OUTAGES = (ClusterError, PermissionDeniedError)


def in_the_background(client: Client, task: Task, live_session: Callable[[], str]) -> Object:
    """Start a process, and wait for it over as many connections as it takes."""

    def spawn() -> tuple[str, str]:
        session = live_session()
        return session, client.get_session(session).spawn(task.code, timeout_seconds=task.timeout_seconds).id

    def wait() -> RunResult:
        box = client.get_session(session)
        if "completionTime" in box.status:
            return RunResult("SandboxLost", box.status["message"])
        return box.get_process(process).wait(timeout_seconds=PATIENCE_SECONDS)

    try:
        # These errors promise that nothing has started. The witness shows if that is true.
        session, process = despite((*OUTAGES, NotStartedError), spawn)
    except SandboxLostError as error:
        return _status(RunResult("ConnectionLost", error.message))
    return _status(despite((*OUTAGES, NotStartedError, SandboxLostError), wait))


def through_snapshots(client: Client, task: Task) -> Object:
    """Leave marks in the task's session, suspend it, and read them after the resume and in a copy."""
    read = f"for mark in {' '.join(MARKS)}; do cat $mark 2>/dev/null || echo; done"

    def first_start() -> Object:
        with suppress(NotStartedError):
            client.get_session(task.name).resume()
        return dict(client.get_session(task.name).status)

    def leave_marks() -> None:
        box = _resumed(client.get_session(task.name))
        _output(box, f"echo {task.name} | tee {' '.join(MARKS)}")
        box.suspend()

    def read_marks() -> RunResult:
        box = _resumed(client.get_session(task.name))
        with client.session(source=box) as copy:
            printed = b"".join(_output(each, read) for each in (box, copy))
        return RunResult("Completed", "", stdout_bytes=printed)

    if "completionTime" in (status := despite(OUTAGES, first_start)):
        return status | {"stdout": ""}
    # Both steps are safe to repeat after any failure.
    met: list[SandboxError] = []
    despite((SandboxError,), leave_marks, met)
    result = despite((SandboxError,), read_marks, met)
    despite(OUTAGES, lambda: client.get_session(task.name).delete())
    failures = [error.message for error in met if not isinstance(error, (*OUTAGES, NotStartedError, SandboxLostError))]
    return _status(result) | {"failures": failures[:3]}


def _resumed(box: Session) -> Session:
    """A resume whose start has failed stays stalled until the next suspend, as its message says."""
    if any((each["type"], each["status"]) == ("Stalled", "True") for each in box.status.get("conditions", [])):
        box.suspend()
    box.resume()
    return box


def _output(box: Session, command: str) -> bytes:
    if not (result := box.exec(command, timeout_seconds=AMPLE_SECONDS)).ok:
        raise SandboxError(result.reason, result.message)
    return result.stdout_bytes


def despite(errors: tuple[type[SandboxError], ...], step: Callable[[], T], met: list[SandboxError] | None = None) -> T:
    """Repeat a step until it raises none of the errors, or the patience is up. `met` gets those that it raised."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return step()
        except errors as error:
            if met is not None:
                met.append(error)
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def _status(result: RunResult) -> Object:
    told = {"reason": result.reason, "message": result.message, "exitCode": result.exit_code}
    return told | {
        "stdout": result.stdout,
        "stderrBytes": len(result.stderr_bytes),
        "startTime": "",
        "completionTime": "",
    }
