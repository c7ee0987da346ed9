"""The workloads of one namespace that wait for a Pod, and what they are told meanwhile."""

from bisect import insort
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from sandboxrun.api.run_status import Reason
from sandboxrun.core.scheduling import tenancy
from sandboxrun.core.scheduling.queue import Decision, Entry
from sandboxrun.core.verdicts import Waiting
from sandboxrun.kube.clock import now

QUEUED = Waiting(Reason.QUEUED, "Waiting for its turn, as other sandboxes are starting.")
FOR_THE_POOL = Waiting(Reason.QUEUED, "Waiting for a Pod that a pool is starting.")
# How often the first workload of a full class looks for a warm Pod to evict.
ROOM_RECHECK = timedelta(seconds=3)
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
        # The classes that have had an entry with `max_pods`.
        self.limited_classes: set[str] = set()
        self.decisions: dict[Entry, Decision] = {}
        # By class name or ANY_CLASS: why a workload lacks room right now.
        self._shortages: dict[str, Waiting] = {}
        # The same, but kept until the queue is empty. Otherwise each freed Pod would rewrite every queued status.
        self._reported_shortages: dict[str, Waiting] = {}

    def add(self, entry: Entry, wake: Callable[[], None]) -> None:
        insort(self.entries, entry, key=lambda each: each.rank)
        self.wakers[entry] = wake

    def remove(self, entry: Entry) -> None:
        self.set_shape(entry, "", None)
        self.entries.remove(entry)
        self.decisions.pop(entry, None)
        del self.wakers[entry]

    def set_shape(self, entry: Entry, shape: str, max_pods: int | None) -> None:
        self.shapes -= Counter([entry.shape])
        self.shapes.update([shape] if shape else [])
        self.limited_classes.update([] if max_pods is None else [entry.class_name])
        entry.shape, entry.max_pods = shape, max_pods

    def record(self, decisions: dict[Entry, Decision]) -> None:
        """Wakes each entry whose decision is new, and all entries when a shortage first shows."""
        news = {entry: decision for entry, decision in decisions.items() if self.decisions.get(entry) != decision}
        woken = [entry for entry, decision in news.items() if decision not in NOTHING_TO_DO]
        self.decisions, self._shortages = decisions, {}
        for entry, decision in decisions.items():
            if decision == Decision.AWAIT_ROOM:
                self._shortages[entry.class_name] = tenancy.full_class(entry.class_name, entry.max_pods or 0)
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
            return entry.refusal if entry.awaits_retry(now()) else replace(entry.refusal, until=None)
        return self._reported_shortages.get(entry.class_name) or self._reported_shortages.get(ANY_CLASS) or QUEUED
