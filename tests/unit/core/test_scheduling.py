"""The scheduler's pure decisions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun.api.run_status import Reason
from sandboxrun.core.scheduling.queue import Decision, Entry, Supply, decide
from sandboxrun.core.scheduling.start_limit import slot_seconds
from sandboxrun.core.verdicts import Waiting
from tests.unit.samples import T0, at

NEW, CREATING, ADOPTING = {"shape": ""}, {"in_flight": Decision.CREATE}, {"in_flight": Decision.ADOPT}
OTHER, PATIENT = {"class_name": "other", "shape": "other"}, {"pool_deadline": at(1)}
WARM, STARTING, FULL = Supply(ready={"small": 1}), Supply(starting={"small": 1}), Supply(full_classes={"default"})


def refused(seconds, *, holds_up_others=True):
    return {"refusal": Waiting(Reason.QUOTA_EXCEEDED, "", at(seconds), holds_up_others)}


def set_aside(seconds):
    return refused(seconds, holds_up_others=False)


def decisions(rows, supply):
    defaults = {"namespace": "team", "class_name": "default", "first_seen": T0, "shape": "small"}
    queue = [Entry(str(index), rank=("", index), **defaults | row) for index, row in enumerate(rows)]
    decided = decide(queue, supply, T0)
    return [decided[entry].name if entry in decided else None for entry in queue]


CASES = {
    "only the head creates": ([{}, {}], Supply(), ["CREATE", None]),
    "a head without a plan keeps its place": ([NEW, {}], Supply(), ["PLAN", None]),
    "and so does one whose Pod is being created": ([CREATING, {}], Supply(), ["CREATE", None]),
    "an adoption holds up nobody": ([ADOPTING, {}], Supply(), ["ADOPT", "CREATE"]),
    "a warm Pod goes to the first of its shape": ([OTHER, {}, {}], WARM, ["CREATE", "ADOPT", None]),
    "but not to one that cannot use it": ([{"cold_until": at(1)}, {}], WARM, ["CREATE", "ADOPT"]),
    "a starting Pod is awaited by one": ([PATIENT, PATIENT], STARTING, ["AWAIT_POOL", "CREATE"]),
    "and not for ever": ([{"pool_deadline": T0}], STARTING, ["CREATE"]),
    "a full class holds up only its own": ([{}, {}, OTHER], FULL, ["AWAIT_ROOM", None, "CREATE"]),
    "a full quota holds up all": ([refused(1), OTHER], Supply(), ["AWAIT_RETRY", None]),
    "but a warm Pod needs no quota": ([refused(1)], WARM, ["ADOPT"]),
    "a refused head tries again": ([refused(0), {}], Supply(), ["CREATE", None]),
    "one that is set aside is passed": ([set_aside(1), {}], WARM, ["AWAIT_RETRY", "ADOPT"]),
    "those retry one at a time": ([set_aside(0), set_aside(0), {}], Supply(), ["CREATE", None, "CREATE"]),
}


@pytest.mark.parametrize(("rows", "supply", "expected"), CASES.values(), ids=CASES)
def test_who_gets_the_next_pod(rows, supply, expected):
    assert decisions(rows, supply) == expected


ROWS = st.lists(st.sampled_from([{}, NEW, OTHER, PATIENT, refused(0), refused(1), set_aside(0), set_aside(1)]))
COUNTS = st.dictionaries(st.sampled_from(["small", "other", "default"]), st.integers(0, 3))


@given(ROWS, ROWS, st.builds(Supply, COUNTS, COUNTS, COUNTS))
def test_no_pod_is_given_twice_and_no_later_entry_changes_a_decision(rows, later, supply):
    decided = decisions(rows, supply)
    assert decisions(rows + later, supply)[: len(rows)] == decided
    adopting = [row.get("shape", "small") for row, decision in zip(rows, decided, strict=True) if decision == "ADOPT"]
    assert all(adopting.count(shape) <= supply.ready[shape] for shape in adopting)
    assert not rows or decided[0], "the head always gets a decision, so a queue cannot stand still unnoticed"


@pytest.mark.parametrize(
    ("taken", "own", "length", "seconds"),
    [(5, 5, 10, 8), (6, 1, 10, None), (11, 0, 10, 8), (12, 0, 10, None), (1, 1, 51, 30), (2, 2, 51, None)],
)
def test_start_slots_on_two_cores(taken, own, length, seconds):
    assert slot_seconds(cores=2, taken=taken, taken_by_namespace=own, queue_length=length) == seconds
