"""The workloads of one namespace that wait for a Pod, and what they are told meanwhile."""

from bisect import insort
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta

from sandboxrun.api.run_status import Reason
from sandboxrun.core.scheduling.queue import Decision, Entry
from sandboxrun.core.verdicts import Waiting
from sandboxrun.kube.clock import now

QUEUED = Waiting(Reason.QUEUED, "Waiting for its turn, as other sandboxes are starting.")
FOR_THE_POOL = Waiting(Reason.QUEUED, "Waiting for a Pod that a pool is starting.")
# How often the first workload of a full class looks for a warm Pod to evict.
ROOM_RECHECK = timedelta(seconds=3)
SET_ASIDE_RETRY = timedelta(seconds=3)
# Neither lets a workload act, nor changes its status.
NOTHING_TO_DO = (Decision.AWAIT_RETRY, Decision.AWAIT_START_SLOT)
# The key of a shortage that hits every class, such as a full ResourceQuota.
ANY_CLASS = ""


class NamespaceQueue:
    def __init__(self) -> None:
        # In order of rank.
        self.entries: list[Entry] = []
        # Each wakes its entry's controller.
        self.wakers: dict[Entry, Callable[[], None]] = {}
        # How many entries want each shape.
        self.shapes = Counter[str]()
        # The classes of all entries so far.
        self.class_names: set[str] = set()
        # By shape: the error that keeps Pods of that shape from being created.
        self.errors: dict[str, Waiting] = {}
        self.decisions: dict[Entry, Decision] = {}
        # By class name or ANY_CLASS: why a workload lacks room right now.
        self._shortages: dict[str, Waiting] = {}
        # The same, but kept until the queue is empty. Otherwise each freed Pod would rewrite every queued status.
        self._reported_shortages: dict[str, Waiting] = {}

    def add(self, entry: Entry, wake: Callable[[], None]) -> None:
        insort(self.entries, entry, key=lambda each: each.rank)
        self.wakers[entry] = wake
        self.class_names.add(entry.class_name)

    def remove(self, entry: Entry) -> None:
        self.set_shape(entry, "")
        self.entries.remove(entry)
        self.decisions.pop(entry, None)
        del self.wakers[entry]

    def set_shape(self, entry: Entry, shape: str) -> None:
        self.shapes -= Counter([entry.shape])
        self.shapes.update([shape] if shape else [])
        entry.shape = shape

    def set_aside(self, entries: list[Entry], waiting: Waiting, attempt: timedelta) -> None:
        """Lets others pass these entries until their retry. The first one's attempt took `attempt`."""
        count = len({*entries, *(each for each in self.entries if each.is_set_aside)})
        # However many are set aside, they make a few tries a second between them.
        pause = SET_ASIDE_RETRY * max(1, count / 10)
        for entry in entries:
            # The one that made the attempt waits until each of the others could have made one too.
            until = now() + max(pause, attempt * (count - 1) if entry is entries[0] else pause)
            entry.refusal = replace(waiting, until=until, holds_up_others=False)
            if wake := self.wakers.get(entry):
                wake()

    def call_back(self, mended: Entry) -> None:
        """An obstacle has gone, so the entries that were set aside for it take their places again."""
        self.errors.pop(mended.shape, None)
        for entry in self.alike(mended):
            entry.refusal = entry.failing_since = None
            self.wakers[entry]()

    def alike(self, entry: Entry) -> list[Entry]:
        """The entries of its shape. For one that has no plan yet: those of its class that have none."""
        return [each for each in self.entries if (each.shape, each.class_name) == (entry.shape, entry.class_name)]

    def record(self, decisions: dict[Entry, Decision], full_classes: Mapping[str, Waiting]) -> None:
        """Wakes each entry whose decision is new, and all entries when a shortage first shows."""
        news = {entry: decision for entry, decision in decisions.items() if self.decisions.get(entry) != decision}
        woken = [entry for entry, decision in news.items() if decision not in NOTHING_TO_DO]
        self.decisions, self._shortages = decisions, {}
        for entry, decision in decisions.items():
            if decision == Decision.AWAIT_ROOM:
                self._shortages[entry.class_name] = full_classes[entry.class_name]
            elif entry.refusal and entry.refusal.reason == Reason.QUOTA_EXCEEDED and not entry.is_set_aside:
                self._shortages[ANY_CLASS] = replace(entry.refusal, until=None)
        if self._shortages.keys() - self._reported_shortages.keys():
            woken = self.entries
        self._reported_shortages |= self._shortages
        for entry in woken:
            self.wakers[entry]()

    def shortage(self, class_name: str) -> Waiting | None:
        return self._shortages.get(class_name) or self._shortages.get(ANY_CLASS)

    def explain_wait(self, entry: Entry) -> Waiting:
        decision = self.decisions.get(entry)
        if decision == Decision.AWAIT_POOL:
            return replace(FOR_THE_POOL, until=entry.pool_deadline)
        if decision == Decision.AWAIT_ROOM:
            return replace(self._shortages[entry.class_name], until=now() + ROOM_RECHECK)
        if entry.refusal:
            has_timer = decision == Decision.AWAIT_RETRY or entry.awaits_retry(now())
            return entry.refusal if has_timer else replace(entry.refusal, until=None)
        return self._reported_shortages.get(entry.class_name) or self._reported_shortages.get(ANY_CLASS) or QUEUED
