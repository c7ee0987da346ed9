"""`Client.map`: reads cases as there is room for them, and gives their results in order."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cache
from itertools import count

from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls.cases import judged, run_case
from sandboxrun.client.calls.fleet import Fleet
from sandboxrun.client.cases import Case, CasePlan, checked_arguments, plan_case
from sandboxrun.client.errors import InvalidRequestError, NotStartedError
from sandboxrun.client.manifests import SHORT_SESSION_IDLE_SECONDS
from sandboxrun.client.options import MapOptions, ShapeOptions, given
from sandboxrun.client.results import RunResult
from sandboxrun.client.runtime.bridge import caller
from sandboxrun.client.runtime.tasks import spawn, uninterrupted
from sandboxrun.common.constants import MIB, Object
from sandboxrun.common.wording import printable

DEFAULT_SANDBOXES, MAX_SANDBOXES = 4, 1000
DEFAULT_SETUP_SECONDS = 300
# One case runs in each sandbox, and one waits for it.
UNFINISHED_PER_SANDBOX = 2
# Results that wait behind a slow case are bounded in number and in size.
MOST_HELD_RESULTS, MOST_HELD_BYTES = 2000, 64 * MIB
SETUP = "setup"
_END = object()


@dataclass(frozen=True)
class MapPlan:
    sandboxes: int
    session_options: Object
    defaults: Object
    # Each new sandbox runs these first.
    setup: CasePlan | None
    preload: CasePlan | None


def plan_map(cases: object, options: MapOptions) -> MapPlan:
    if isinstance(cases, str | bytes | Mapping) or not isinstance(cases, Iterable | AsyncIterable):
        raise TypeError("cases must be an iterable of cases")
    settings = given(options, MapOptions)
    sandboxes = settings.get("sandboxes", DEFAULT_SANDBOXES)
    if not (isinstance(sandboxes, int) and 0 < sandboxes <= MAX_SANDBOXES):
        raise InvalidRequestError("Invalid", f"sandboxes is {sandboxes!r}. Use 1 to {MAX_SANDBOXES}.")
    shape = {name: settings[name] for name in (*ShapeOptions.__annotations__, "language") if name in settings}
    defaults = checked_arguments({"preload": settings.get("preload")}) | checked_arguments(settings.get("defaults", {}))
    setup = preload = None
    if settings.get("setup") or settings.get("files"):
        seconds = settings.get("setup_timeout_seconds", DEFAULT_SETUP_SECONDS)
        first = {"command": settings.get("setup") or ["true"], "files": settings.get("files")}
        setup = plan_case(first | {"timeout_seconds": seconds}).with_isolation(keep=SETUP)
    if defaults.get("preload"):
        preload = plan_case({"code": "", "preload": defaults["preload"]})
    return MapPlan(sandboxes, shape | {"idle_timeout_seconds": SHORT_SESSION_IDLE_SECONDS}, defaults, setup, preload)


async def map_cases(
    plan: MapPlan,
    cases: Iterable[Case] | AsyncIterable[Case],
    open_session: Callable[[], AbstractAsyncContextManager[RemoteSession]],
    emit: Callable[[RunResult], Awaitable[None]],
) -> None:
    probe = plan_case({"command": ["true"]})

    async def prepare(session: RemoteSession) -> None:
        if not (steps := [step for step in (plan.setup, plan.preload) if step]):
            # It raises in a sandbox that cannot isolate, which would otherwise refuse every case.
            await run_case(session, probe)
        for step in steps:
            if not (result := await run_case(session, step)).ok:
                raise _setup_error(result)

    # Checkers get sandboxes of their own, so that no expected output enters one that runs cases.
    fleet = Fleet(plan.sandboxes, open_session, prepare)
    checkers = Fleet(plan.sandboxes, open_session, lambda _: asyncio.sleep(0))

    async def check(checker: CasePlan) -> RunResult:
        # A checker is the caller's own code, and may run twice.
        result = await checkers.run(checker)
        return await checkers.run(checker) if result.reason == "SandboxLost" else result

    @cache
    def first_checker() -> asyncio.Task[RunResult]:
        return spawn(checkers.run(probe))

    async def grade(case: CasePlan) -> RunResult:
        if case.checker:
            # Under a quota, the cases would take every Pod and then wait for a checker.
            await first_checker()
        return await judged(case, await fleet.run(case.with_isolation(shared=SETUP) if plan.setup else case), check)

    window = _Window(UNFINISHED_PER_SANDBOX * plan.sandboxes)
    try:
        await window.pass_through(_planned(cases, plan.defaults), grade, emit)
    finally:
        window.cancel()
        await uninterrupted(_close(fleet, checkers))


async def _close(*fleets: Fleet) -> None:
    await asyncio.gather(*(fleet.close() for fleet in fleets))


def _setup_error(result: RunResult) -> NotStartedError:
    printed = printable((result.stderr or result.stdout)[-1000:])
    error = NotStartedError("SetupFailed", f"The setup failed. {result.message} {printed}")
    error.result = result
    return error


async def _planned(
    cases: Iterable[Case] | AsyncIterable[Case], defaults: Object
) -> AsyncIterator[CasePlan | Exception]:
    """Reads on the caller's thread or loop. An error is the last item, so that the results before it come first."""

    def read(source: Iterator[Case]) -> object:
        try:
            return next(source, _END)
        except Exception as error:
            return error

    async def read_async(source: AsyncIterator[Case]) -> object:
        try:
            return await anext(source, _END)
        except Exception as error:
            return error

    is_async = isinstance(cases, AsyncIterable) and caller().can_await
    source = await caller().ask(aiter if is_async else iter, cases)
    for index in count():
        if (case := await caller().ask(read_async if is_async else read, source)) is _END:
            return
        try:
            planned = case if isinstance(case, Exception) else plan_case(case, defaults)
        except InvalidRequestError as error:
            planned = InvalidRequestError(error.reason, f"The case at index {index}: {error.message}")
        yield planned


def _size(result: RunResult) -> int:
    return (
        len(result.stdout_bytes) + len(result.stderr_bytes) + sum(len(each or b"") for each in result.outputs.values())
    )


class _Window:
    """The cases that have been read, and whose results the caller has not had yet."""

    def __init__(self, most_unfinished: int) -> None:
        self._most_unfinished = most_unfinished
        self._tasks: deque[asyncio.Task[RunResult]] = deque()
        self._unfinished = self._held_bytes = 0
        self._has_failed = False
        self._changed = asyncio.Event()

    async def pass_through(
        self,
        cases: AsyncIterator[CasePlan | Exception],
        grade: Callable[[CasePlan], Awaitable[RunResult]],
        emit: Callable[[RunResult], Awaitable[None]],
    ) -> None:
        while case := await self._read(cases, emit):
            if isinstance(case, Exception):
                await self._drain(emit)
                raise case
            self._unfinished += 1
            self._tasks.append(spawn(self._count(grade, case)))
            # Reading and giving alternate, so that neither a slow reader nor a slow source leaves sandboxes idle.
            if self._tasks[0].done():
                await self._step(emit)
            while not self._has_room():
                await self._step(emit)
        await self._drain(emit)

    async def _read(
        self, cases: AsyncIterator[CasePlan | Exception], emit: Callable[[RunResult], Awaitable[None]]
    ) -> CasePlan | Exception | None:
        """Gives results while it waits, because a source may make its next case from the last result."""

        async def read() -> CasePlan | Exception | None:
            return await anext(cases, None)

        reading = spawn(read())
        try:
            while self._tasks:
                await asyncio.wait([reading, self._tasks[0]], return_when=asyncio.FIRST_COMPLETED)
                if reading.done():
                    break
                await self._step(emit)
            return await reading
        finally:
            reading.cancel()

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _has_room(self) -> bool:
        is_full = len(self._tasks) >= MOST_HELD_RESULTS + self._most_unfinished or self._held_bytes > MOST_HELD_BYTES
        return self._unfinished < self._most_unfinished and not is_full and not self._has_failed

    async def _drain(self, emit: Callable[[RunResult], Awaitable[None]]) -> None:
        while self._tasks:
            await self._step(emit)

    async def _step(self, emit: Callable[[RunResult], Awaitable[None]]) -> None:
        """Gives the next result if it is there, and otherwise waits until any case has ended."""
        if self._tasks[0].done():
            result = self._tasks.popleft().result()
            self._held_bytes -= _size(result)
            await emit(result)
        else:
            self._changed.clear()
            await self._changed.wait()

    async def _count(self, grade: Callable[[CasePlan], Awaitable[RunResult]], case: CasePlan) -> RunResult:
        try:
            result = await grade(case)
            self._held_bytes += _size(result)
            return result
        except Exception:
            self._has_failed = True
            raise
        finally:
            self._unfinished -= 1
            self._changed.set()
