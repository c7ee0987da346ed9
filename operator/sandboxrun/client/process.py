"""`Process` and `AsyncProcess`. The methods' code and documentation are in calls/processes.py."""

from collections.abc import Sequence
from datetime import datetime

from sandboxrun.client.calls.processes import ProcessCalls
from sandboxrun.client.runtime.bridge import Facade, awaitable, blocking


class BaseProcess(Facade[ProcessCalls]):
    """The members that do no I/O. They show the process as this object last saw it."""

    def __init__(self, calls: ProcessCalls) -> None:
        self._calls = calls

    @property
    def id(self) -> str:
        return self._calls.state.id

    @property
    def pid(self) -> int:
        """Its process ID inside the sandbox."""
        return self._calls.state.pid

    @property
    def command(self) -> Sequence[str]:
        """The program and its arguments, cut after 1,000 bytes."""
        return self._calls.state.command

    @property
    def start_time(self) -> datetime:
        return self._calls.state.start_time

    @property
    def running(self) -> bool:
        return self._calls.state.ending is None

    @property
    def reason(self) -> str | None:
        """Why it ended, as in a `RunResult`."""
        return ending.reason if (ending := self._calls.state.ending) else None

    @property
    def exit_code(self) -> int | None:
        return ending.exit_code if (ending := self._calls.state.ending) else None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.reason or 'Running'}>"


class Process(BaseProcess):
    """A command in the background of a session. Get one from a `Session`."""

    wait = blocking(ProcessCalls.wait)
    output = blocking(ProcessCalls.output)
    send = blocking(ProcessCalls.send)
    kill = blocking(ProcessCalls.kill)


class AsyncProcess(BaseProcess):
    """`Process` for asyncio. Get one from an `AsyncSession`."""

    wait = awaitable(ProcessCalls.wait)
    output = awaitable(ProcessCalls.output)
    send = awaitable(ProcessCalls.send)
    kill = awaitable(ProcessCalls.kill)
