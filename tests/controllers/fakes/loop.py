"""An event loop whose clock jumps to the next timer, and whose processes can be frozen or killed."""

import asyncio
import selectors
from contextvars import ContextVar, copy_context
from datetime import UTC, datetime, timedelta

from sandboxrun.kube.clock import Clock, current_clock

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
current_process = ContextVar("process", default=None)


class Process:
    """All tasks and timers that descend from one coroutine. A killed process is one that stays frozen."""

    def __init__(self):
        self.is_frozen = False
        self._parked = []

    def start(self, coroutine):
        context = copy_context()
        context.run(current_process.set, self)
        return asyncio.get_running_loop().create_task(coroutine, context=context)

    def freeze(self):
        self.is_frozen = True

    def thaw(self):
        self.is_frozen, parked, self._parked = False, self._parked, []
        for callback, arguments, context in parked:
            asyncio.get_running_loop().call_soon(callback, *arguments, context=context)

    def call(self, callback, arguments, context):
        if self.is_frozen:
            self._parked.append((callback, arguments, context))
        else:
            callback(*arguments)


def spawn(coroutine):
    """Starts a task of the cluster's own, which goes on whatever becomes of the caller's process."""
    context = copy_context()
    context.run(current_process.set, None)
    loop = asyncio.get_running_loop()
    loop.cluster_tasks.add(task := loop.create_task(coroutine, context=context))
    task.add_done_callback(loop.cluster_tasks.discard, context=context)
    return task


class SkippingSelector(selectors.SelectSelector):
    seconds = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.seconds += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop, Clock):
    """Fails its test on an exception that no task handled, which in the operator would be a silent fault."""

    def __init__(self):
        self._time = SkippingSelector()
        super().__init__(self._time)
        self.cluster_tasks, self.errors, self._processes = set(), [], set()
        self.set_exception_handler(lambda _, report: self.errors.append(report))

    def time(self):
        return self._time.seconds

    monotonic = time

    def advance(self, seconds):
        """Lets time pass inside a step, as it does on a real clock."""
        self._time.seconds += seconds

    def now(self):
        return EPOCH + timedelta(seconds=self.time())

    def call_soon(self, callback, *arguments, context=None):
        context = copy_context() if context is None else context
        return super().call_soon(*self._in_process(callback, arguments, context), context=context)

    def call_at(self, when, callback, *arguments, context=None):
        context = copy_context() if context is None else context
        return super().call_at(when, *self._in_process(callback, arguments, context), context=context)

    def _in_process(self, callback, arguments, context):
        if not (process := context.get(current_process)):
            return callback, *arguments
        self._processes.add(process)
        return process.call, callback, arguments, context

    def run_test(self, coroutine):
        token = current_clock.set(self)
        try:
            self.run_until_complete(coroutine)
            assert not self.errors
        finally:
            self.run_until_complete(self._end_tasks())
            self.close()
            current_clock.reset(token)

    async def _end_tasks(self):
        for process in self._processes:
            process.thaw()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.sleep(0)
