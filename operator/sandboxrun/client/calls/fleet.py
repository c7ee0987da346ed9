"""The sessions of one `Client.map`. Each takes one case at a time, and is replaced when it is lost."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime

from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls.cases import CaseRefusedError, run_case
from sandboxrun.client.cases import CasePlan
from sandboxrun.client.errors import (
    ClusterError,
    InvalidRequestError,
    NotFoundError,
    NotStartedError,
    SandboxError,
    SandboxLostError,
)
from sandboxrun.client.results import RunResult
from sandboxrun.client.runtime.tasks import resolve, spawn

# So many sandboxes in a row may be lost before their first case.
MOST_LOSSES = 5
# Another sandbox would not start either.
LASTING_REASONS = ("Rejected", "ImagePullFailed", "IsolationUnverified", "StartTimedOut", "SetupFailed")
# A session gets no case that could last until this close to the end of its lifetime.
LIFETIME_MARGIN_SECONDS = 90


@dataclass
class _Tally:
    """How many cases one session has been sent."""

    sent: int = 0


class Fleet:
    """`open_session` gives a session that is ready, and deletes it afterwards. `prepare` makes it fit for cases."""

    def __init__(
        self,
        size: int,
        open_session: Callable[[], AbstractAsyncContextManager[RemoteSession]],
        prepare: Callable[[RemoteSession], Awaitable[None]],
    ) -> None:
        self._size, self._open_session, self._prepare = size, open_session, prepare
        self._queue: deque[tuple[CasePlan, asyncio.Future[RunResult]]] = deque()
        self._has_work = asyncio.Event()
        self._workers: set[asyncio.Task[None]] = set()
        self._running = 0

    async def run(self, plan: CasePlan) -> RunResult:
        """A case that is lost or refused gives a result that says so. It raises only if no sandbox can be had."""
        self._queue.append((plan, ending := asyncio.get_running_loop().create_future()))
        self._has_work.set()
        if len(self._workers) < min(self._size, len(self._queue) + self._running):
            self._workers.add(worker := spawn(self._work()))
            worker.add_done_callback(self._on_exit)
        result: RunResult = await ending
        return result

    async def close(self) -> None:
        """Returns once the sessions are deleted."""
        for worker in self._workers:
            worker.cancel()
        await asyncio.gather(*self._workers, return_exceptions=True)

    def _on_exit(self, worker: asyncio.Task[None]) -> None:
        """The others go on without a worker that has failed, as under a quota on sessions."""
        self._workers.discard(worker)
        if worker.cancelled() or not (error := worker.exception()):
            return
        self._size = max(1, len(self._workers))
        while self._queue and not self._workers:
            if not (ending := self._queue.popleft()[1]).done():
                ending.set_exception(error)

    async def _work(self) -> None:
        losses = 0
        while True:
            await self._await_work()
            tally = _Tally()
            try:
                async with self._open_session() as session:
                    await self._prepare(session)
                    await self._serve(session, tally)
            except (NotStartedError, SandboxLostError, NotFoundError, ClusterError) as error:
                losses = 0 if tally.sent else losses + 1
                if losses == MOST_LOSSES or error.reason in LASTING_REASONS or isinstance(error, CaseRefusedError):
                    raise

    async def _await_work(self) -> None:
        while not self._queue:
            self._has_work.clear()
            await self._has_work.wait()

    async def _serve(self, session: RemoteSession, tally: _Tally) -> None:
        """Returns when the session is too old, and raises when it is lost."""
        status = session.stored["status"]
        lifetime = datetime.fromisoformat(status["expiryTime"]) - datetime.fromisoformat(status["startTime"])
        retirement = time.monotonic() + lifetime.total_seconds() - LIFETIME_MARGIN_SECONDS
        while True:
            await self._await_work()
            plan, ending = self._queue[0]
            if tally.sent and time.monotonic() + plan.request["case"]["limits"]["wallMs"] / 1000 > retirement:
                return
            self._queue.popleft()
            self._running += 1
            try:
                resolve(ending, await run_case(session, plan))
            except (CaseRefusedError, InvalidRequestError) as error:
                resolve(ending, RunResult("StartFailed", error.message))
            except SandboxLostError as error:
                resolve(ending, _lost(error))
                tally.sent += 1
                raise
            except SandboxError:
                # It was never sent, so another sandbox may have it.
                self._queue.appendleft((plan, ending))
                self._has_work.set()
                raise
            except Exception as error:
                if not ending.done():
                    ending.set_exception(error)
                raise
            finally:
                self._running -= 1
            tally.sent += 1


def _lost(error: SandboxLostError) -> RunResult:
    heard = error.result or RunResult("", "")
    message = f"The sandbox was lost, and the case may have run. {error.message}"
    return RunResult("SandboxLost", message, stdout_bytes=heard.stdout_bytes, stderr_bytes=heard.stderr_bytes)
