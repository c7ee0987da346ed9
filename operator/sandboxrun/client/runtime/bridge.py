"""Runs a call on the SDK's event loop for a caller that blocks, or for one that awaits on a loop of its own.

The SDK has one loop in each process, on a background thread. So a client works from any thread and any event loop,
its connections are kept alive while the caller is busy, and clean-up finishes however often the caller is cancelled.
The caller's own functions, such as listeners, are sent back to the caller's thread.
"""

import asyncio
import contextvars
import functools
import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

from sandboxrun.client.runtime.process import PerProcess
from sandboxrun.client.runtime.tasks import resolve, spawn

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Calls = TypeVar("Calls")
Work = Callable[[], Coroutine[Any, Any, Returned]]
# Work that gives its results one by one, to the function that it is called with.
Producer = Callable[[Callable[[Returned], Awaitable[None]]], Coroutine[Any, Any, None]]
# Ctrl-C does not wake a waiting thread on Windows, nor where another thread has received the signal.
SIGNAL_CHECK_SECONDS = 0.5


class _LoopThread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        if threading.current_thread() is self._thread:
            raise RuntimeError("The SDK was called from its own thread, perhaps by a __del__ method.")
        if sys.is_finalizing():
            # Starting the thread would hang.
            raise RuntimeError("An asynchronous call cannot be made while the interpreter shuts down.")
        with self._lock:
            if not self._loop:
                loop = asyncio.SelectorEventLoop()
                self._thread = threading.Thread(target=self._run, args=(loop,), name="sandboxrun-loop", daemon=True)
                self._thread.start()
                self._loop = loop
            return self._loop

    def is_running_elsewhere(self, loop: asyncio.AbstractEventLoop) -> bool:
        return loop is self._loop and threading.current_thread() is not self._thread and not sys.is_finalizing()

    @staticmethod
    def _run(loop: asyncio.AbstractEventLoop) -> None:
        while True:
            # The caller's iterators can raise these. asyncio hands them to the call, and also stops the loop.
            with suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()


_loop_thread = PerProcess(_LoopThread)


class Caller(Protocol):
    """The thread or event loop that made the current call."""

    # True if `ask` awaits what the function returns.
    can_await: bool

    async def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Run one of the caller's functions there, and wait for its result."""

    def tell(self, function: Callable[..., object], *arguments: object) -> None:
        """Run one of the caller's functions there, without waiting."""


_caller: contextvars.ContextVar[Caller] = contextvars.ContextVar("caller")


def caller() -> Caller:
    return _caller.get()


class Call(Generic[Returned]):
    """A task on the SDK's loop that another thread starts, cancels at most once, and is told the end of."""

    def __init__(self, work: Work[Returned], made_by: Caller, on_end: Callable[[], object]) -> None:
        self._work, self._on_end, self._loop = work, on_end, _loop_thread.get().loop()
        self._context = contextvars.copy_context()
        self._context.run(_caller.set, made_by)
        self._task: asyncio.Task[Returned] | None = None
        self.has_ended = False

    def start(self) -> None:
        self._loop.call_soon_threadsafe(self._start)

    def cancel(self) -> None:
        # The second hop lets the task take its first step, so that a call that is itself a clean-up gets to begin.
        self._loop.call_soon_threadsafe(self._loop.call_soon, self._cancel)

    def can_be_awaited(self) -> bool:
        """False on the SDK's own thread, in a forked child, and while the interpreter shuts down."""
        return _loop_thread.get().is_running_elsewhere(self._loop)

    def result(self) -> Returned:
        assert self._task
        return self._task.result()

    def _start(self) -> None:
        async def run() -> Returned:
            return await self._work()

        self._task = spawn(run(), self._context)
        self._task.add_done_callback(self._end)

    def _cancel(self) -> None:
        self._task.cancel() if self._task else self._end()

    def _end(self, *_: object) -> None:
        self.has_ended = True
        self._on_end()


class _Message(NamedTuple):
    function: Callable[[], Any]
    # None if nobody waits for the result.
    reply: asyncio.Future[Any] | None


class BlockedThread:
    can_await = False

    def __init__(self) -> None:
        # None marks the end of the call.
        self.inbox: SimpleQueue[_Message | None] = SimpleQueue()

    async def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        reply = asyncio.get_running_loop().create_future()
        self.inbox.put(_Message(functools.partial(function, *arguments), reply))
        return await reply

    def tell(self, function: Callable[..., object], *arguments: object) -> None:
        self.inbox.put(_Message(functools.partial(function, *arguments), None))

    def serve(self) -> Iterator[None]:
        """Runs the functions that the call sends, until its end. It yields after each."""
        timeout = SIGNAL_CHECK_SECONDS if threading.current_thread() is threading.main_thread() else None
        while True:
            try:
                message = self.inbox.get(timeout=timeout)
            except Empty:
                continue
            if message is None:
                return
            returned = message.function()
            if message.reply:
                message.reply.get_loop().call_soon_threadsafe(resolve, message.reply, returned)
            yield

    def await_clean_up(self, call: Call[Any]) -> None:
        """Listeners hear no more, but `progress` still learns that the wait is over."""
        while not (call.has_ended and self.inbox.empty()):
            with suppress(Exception):
                if (message := self.inbox.get(timeout=SIGNAL_CHECK_SECONDS)) and not message.reply:
                    message.function()


class AwaitingLoop:
    can_await = True

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    async def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        async def run() -> Any:
            return await returned if inspect.isawaitable(returned := function(*arguments)) else returned

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), self._loop))

    def tell(self, function: Callable[..., object], *arguments: object) -> None:
        # The caller's loop may have been closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function, *arguments)


class _SameLoop:
    can_await = True

    async def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        return await returned if inspect.isawaitable(returned := function(*arguments)) else returned

    def tell(self, function: Callable[..., object], *arguments: object) -> None:
        function(*arguments)


def call_from_this_loop() -> None:
    """Lets the current task await the SDK's core itself, with no thread between. That is for a server with one loop."""
    _caller.set(_SameLoop())


class _LastThread:
    """A caller during the interpreter's shutdown, such as `__del__`. No other thread runs, so it drives a loop."""

    can_await = False

    def __init__(self) -> None:
        self._loop = asyncio.SelectorEventLoop()

    async def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        return function(*arguments)

    def tell(self, function: Callable[..., object], *arguments: object) -> None:
        function(*arguments)

    def run(self, work: Work[Returned]) -> Returned:
        context = contextvars.copy_context()
        context.run(_caller.set, self)
        return self._loop.run_until_complete(self._loop.create_task(work(), context=context))


_last_thread = PerProcess(_LastThread)


def block_on(work: Work[Returned]) -> Returned:
    """Ctrl-C or a listener's exception cancels the work and waits for its clean-up, until a second Ctrl-C."""
    if sys.is_finalizing():
        return _last_thread.get().run(work)
    thread = BlockedThread()
    call = Call(work, thread, lambda: thread.inbox.put(None))
    try:
        call.start()
        for _ in thread.serve():
            pass
    except BaseException:
        call.cancel()
        thread.await_clean_up(call)
        raise
    return call.result()


async def wait_on(work: Work[Returned]) -> Returned:
    """Cancelling the awaiting task cancels the work and waits for its clean-up. A second cancellation does not wait."""
    loop, ended = AwaitingLoop(), asyncio.Event()
    call = Call(work, loop, lambda: loop.tell(ended.set))
    call.start()
    try:
        await ended.wait()
    except asyncio.CancelledError:
        call.cancel()
        await ended.wait()
        raise
    return call.result()


class Facade(Generic[Calls]):
    """A public class whose methods are those of `_calls`, wrapped by `blocking` or `awaitable`."""

    _calls: Calls


def blocking(
    method: Callable[Concatenate[Calls, Arguments], Coroutine[Any, Any, Returned]],
) -> Callable[Concatenate[Facade[Calls], Arguments], Returned]:
    @functools.wraps(method)
    def call(self: Facade[Calls], /, *arguments: Any, **options: Any) -> Returned:
        return block_on(functools.partial(method, self._calls, *arguments, **options))

    return call


def awaitable(
    method: Callable[Concatenate[Calls, Arguments], Coroutine[Any, Any, Returned]],
) -> Callable[Concatenate[Facade[Calls], Arguments], Coroutine[Any, Any, Returned]]:
    @functools.wraps(method)
    async def call(self: Facade[Calls], /, *arguments: Any, **options: Any) -> Returned:
        return await wait_on(functools.partial(method, self._calls, *arguments, **options))

    return call
