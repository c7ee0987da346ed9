"""The one implementation of the methods of `Process` and `AsyncProcess`."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sandboxrun.client.attach.inputs import input_frames
from sandboxrun.client.attach.messages import checked, raise_for_answer, result_from_runner
from sandboxrun.client.attach.output import Output
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.errors import InvalidRequestError, WaitTimeoutError, protocol_error
from sandboxrun.client.options import Input, Listener
from sandboxrun.client.results import ProcessOutput, RunResult
from sandboxrun.common.constants import Object
from sandboxrun.common.wording import printable

# Linux's numbers, which the client's own system may not share.
SIGNALS = {"HUP": 1, "INT": 2, "QUIT": 3, "KILL": 9, "USR1": 10, "USR2": 12, "TERM": 15, "CONT": 18, "STOP": 19}
MAX_SIGNAL = 64
# In seconds, the last time that every system's datetime can hold.
LATEST_TIME = 2**31 - 1


@dataclass(frozen=True)
class ProcessState:
    id: str
    pid: int
    command: tuple[str, ...]
    start_time: datetime
    # None while the process runs.
    ending: RunResult | None
    # What its spawn said of it.
    note: str


def states_in(answer: Object | None) -> list[ProcessState]:
    """Raises the error in an operation's last message, or else returns the processes in it."""
    raise_for_answer(answer)
    described: list[object] = checked(answer, "processes", [])
    return list(map(_state, described))


def _state(described: object) -> ProcessState:
    words: list[object] = checked(described, "command", [])
    ending: Object = checked(described, "result", {})
    return ProcessState(
        id=printable(checked(described, "id", ""), 64),
        pid=checked(described, "pid", 0),
        command=tuple(map(str, words)),
        start_time=datetime.fromtimestamp(min(max(checked(described, "startTime", 0), 0), LATEST_TIME), UTC),
        ending=result_from_runner(ending) if ending else None,
        note=checked(described, "note", ""),
    )


def only_state_in(answer: Object | None) -> ProcessState:
    if len(states := states_in(answer)) != 1:
        raise protocol_error("an answer without its process")
    return states[0]


class ProcessCalls:
    def __init__(self, remote: RemoteSession, state: ProcessState) -> None:
        self._remote, self.state = remote, state

    async def wait(
        self,
        *,
        timeout_seconds: float | None = None,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
    ) -> RunResult:
        """Take the output that is kept, and the rest as it comes. Giving up the wait does not end the process."""
        output = Output({"on_stdout": on_stdout, "on_stderr": on_stderr})
        try:
            async with asyncio.timeout(timeout_seconds) as patience:
                is_cut = await self._read(output, follow=True)
        except TimeoutError:
            if not patience.expired():
                raise
            message = f"The process {self.state.id} has not ended within {timeout_seconds} s. It is still running."
            raise WaitTimeoutError("WaitTimedOut", message) from None
        if not self.state.ending:
            raise protocol_error("a result without an outcome")
        result = output.added_to(self.state.ending)
        return replace(result, stdout_truncated=True, stderr_truncated=True) if is_cut else result

    async def output(self) -> ProcessOutput:
        """The output that is kept so far. It does not wait for more."""
        output = Output({})
        is_cut = await self._read(output, follow=False)
        kept = output.added_to(RunResult("", ""))
        return ProcessOutput(kept.stdout_bytes, kept.stderr_bytes, is_cut)

    async def send(self, data: Input = b"", *, close: bool = False) -> None:
        """Write to the process's stdin. With `close`, its input ends after that."""
        async with self._remote.operate({"operation": "send", "id": self.state.id, "closeInput": close}) as operation:
            operation.feed(input_frames(data))
            await operation.wait()
        raise_for_answer(operation.answer)

    async def kill(self, signal: str | int = "KILL") -> None:
        """Signal the process and all that it has started. With KILL, they have ended when this returns."""
        request = {"operation": "kill", "id": self.state.id, "signal": _signal_number(signal)}
        async with self._remote.operate(request) as operation:
            await operation.wait()
        self.state = only_state_in(operation.answer)

    async def follow(self, listeners: Object, on_ready: Callable[[], Awaitable[object]] | None = None) -> RunResult:
        """Like `wait`, but the process waits for the listeners, so they miss nothing.

        With `on_ready`, they get only the output from the moment of that call.
        """
        request = {"operation": "output", "id": self.state.id, "follow": True, "paced": True, "fromEnd": bool(on_ready)}
        async with self._remote.operate(request) as operation:
            if on_ready:
                await operation.wait_until_ready()
                await on_ready()
            await Output(listeners).read_from(operation)
        if not (ending := only_state_in(operation.answer).ending):
            raise protocol_error("a result without an outcome")
        return replace(ending, stdout_truncated=checked(operation.answer, "outputCut", False))

    async def resize(self, rows: int, columns: int) -> None:
        request = {"operation": "resize", "id": self.state.id, "terminal": {"rows": rows, "columns": columns}}
        async with self._remote.operate(request) as operation:
            await operation.wait()
        raise_for_answer(operation.answer)

    async def _read(self, output: Output, *, follow: bool) -> bool:
        """Returns whether some output was no longer kept."""
        async with self._remote.operate({"operation": "output", "id": self.state.id, "follow": follow}) as operation:
            await output.read_from(operation)
        self.state = only_state_in(operation.answer)
        return checked(operation.answer, "outputCut", False)


def _signal_number(signal: str | int) -> int:
    # A member of Python's `signal.Signals` goes by its name, as its number is this system's.
    name = str(getattr(signal, "name", signal)).upper().removeprefix("SIG")
    number = int(name) if name.isdecimal() else SIGNALS.get(name, 0)
    if not 0 < number <= MAX_SIGNAL:
        raise InvalidRequestError("Invalid", f"{signal!r} is not a signal. Use {', '.join(SIGNALS)}, or a number.")
    return number
