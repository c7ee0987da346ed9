"""Decides which of a namespace's queued workloads gets the next Pod."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto

from sandboxrun.core.verdicts import Waiting

# The creation time, then the resourceVersion at creation, since creation times are whole seconds.
Rank = tuple[str, int]


class Decision(Enum):
    # The workload may act now.
    PLAN = auto()
    ADOPT = auto()
    CREATE = auto()
    # It must wait.
    AWAIT_POOL = auto()
    AWAIT_ROOM = auto()
    AWAIT_RETRY = auto()
    AWAIT_START_SLOT = auto()


@dataclass(eq=False)
class Entry:
    """What the scheduler knows of one workload."""

    uid: str
    namespace: str
    class_name: str
    rank: Rank
    first_seen: datetime
    # The hash of the Pod template. Empty until the workload has been planned.
    shape: str = ""
    # Until this time, a Pod that a pool is starting is a better bet than a new one.
    pool_deadline: datetime | None = None
    # It gets no warm Pod until this time, since the last one was of no use to it.
    cold_until: datetime | None = None
    # ADOPT or CREATE, while that request is on its way to the API server.
    in_flight: Decision | None = None
    # Why the last attempt failed. Its `until` is the time of the next attempt.
    refusal: Waiting | None = None
    # The first and the latest in an unbroken series of failed requests.
    failing_since: datetime | None = None
    failed_at: datetime | None = None

    @property
    def is_set_aside(self) -> bool:
        """Whether it waits for something that the workloads behind it do not need."""
        return self.refusal is not None and not self.refusal.holds_up_others

    def awaits_retry(self, now: datetime) -> bool:
        return self.refusal is not None and self.refusal.until is not None and now < self.refusal.until


@dataclass(frozen=True)
class Supply:
    # The Pods of pools, by shape. Shapes that no entry wants may be left out, which shortens the scan.
    ready: Mapping[str, int] = field(default_factory=dict)
    starting: Mapping[str, int] = field(default_factory=dict)
    # The classes that have reached their `maxPods` in this namespace.
    full_classes: Container[str] = ()


def decide(queue: Iterable[Entry], supply: Supply, now: datetime) -> dict[Entry, Decision]:
    """`queue` is in order of rank. An entry that gets no decision awaits its turn.

    Warm Pods go to the earliest entries of their shape. New Pods are created one at a time and strictly in order, so
    that small workloads cannot starve a large one of quota. A full class holds up only its own entries. Entries that
    are set aside hold up nobody, and retry one at a time.
    """
    decisions: dict[Entry, Decision] = {}
    ready, starting = +Counter(supply.ready), +Counter(supply.starting)
    held_classes: set[str] = set()
    head_is_taken = retry_is_taken = False
    for entry in queue:
        if head_is_taken and not ready and not starting:
            break
        if entry.class_name in held_classes and not (ready or starting or entry.in_flight):
            # A shortcut for what follows: thousands can wait behind a full class.
            continue
        if warm := _warm_decision(entry, ready, starting, now):
            decisions[entry] = warm
            continue
        is_behind = head_is_taken or entry.class_name in held_classes or (entry.is_set_aside and retry_is_taken)
        if is_behind and not entry.in_flight:
            continue
        decisions[entry] = decision = _cold_decision(entry, supply, now)
        if decision == Decision.AWAIT_ROOM:
            held_classes.add(entry.class_name)
        elif not entry.is_set_aside:
            head_is_taken = True
        elif decision != Decision.AWAIT_RETRY:
            retry_is_taken = True
    return decisions


def _warm_decision(entry: Entry, ready: Counter[str], starting: Counter[str], now: datetime) -> Decision | None:
    """Takes the entry's Pod out of `ready` or `starting`."""
    if entry.in_flight:
        return Decision.ADOPT if entry.in_flight == Decision.ADOPT else None
    if (entry.cold_until and now < entry.cold_until) or (entry.is_set_aside and entry.awaits_retry(now)):
        return None
    if entry.shape in ready:
        ready -= Counter([entry.shape])
        return Decision.ADOPT
    if entry.shape in starting and entry.pool_deadline and now < entry.pool_deadline:
        starting -= Counter([entry.shape])
        return Decision.AWAIT_POOL
    return None


def _cold_decision(entry: Entry, supply: Supply, now: datetime) -> Decision:
    if entry.in_flight:
        return Decision.CREATE
    if entry.awaits_retry(now):
        return Decision.AWAIT_RETRY
    if not entry.shape:
        return Decision.PLAN
    if entry.class_name in supply.full_classes:
        return Decision.AWAIT_ROOM
    return Decision.CREATE
