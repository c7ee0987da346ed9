"""Lets several scenarios share one outage, since most of an outage's time goes into causing and mending it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier


class Outage:
    """One scenario's view. The fault begins when every scenario has entered, and ends when every one has left."""

    def __init__(self, barriers):
        self._remaining = list(barriers)

    def __enter__(self):
        self._remaining.pop(0).wait()

    def __exit__(self, *_):
        self._remaining.pop(0).wait()

    def sit_out(self):
        """Keeps a failed scenario from holding up the others. Returns whether it had missed any of the outage."""
        missed = bool(self._remaining)
        while self._remaining:
            self._remaining.pop(0).wait()
        return missed


def share_outage(fault, *scenarios):
    """Runs each `scenario(outage)` on a thread. `fault` is a context manager. Raises the failures of them all."""
    with ExitStack() as stack, ThreadPoolExecutor(len(scenarios)) as threads:
        barriers = [Barrier(len(scenarios), action) for action in (lambda: stack.enter_context(fault), stack.close)]

        def play(scenario):
            try:
                scenario(outage := Outage(barriers))
            finally:
                missed = outage.sit_out()
            assert not missed, "the scenario never entered the outage"

        futures = [threads.submit(play, scenario) for scenario in scenarios]
    if failures := [error for future in futures if (error := future.exception())]:
        raise ExceptionGroup("scenarios failed", failures)
