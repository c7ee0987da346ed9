from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun.api.pool import PoolSpec
from sandboxrun.core.names import WARMUP_ANNOTATION
from sandboxrun.core.pool.plans import plan_pool, preference
from sandboxrun.core.pool.pools import Member, Stage, assess, backoff, decide_changes
from sandboxrun.core.spec.references import Referenced
from sandboxrun.core.verdicts import RefusedError
from tests.unit.samples import INSTALLATION, at, changed, heard, new_run, plan_for, proven_sandbox, sandbox_class, state

KINDS = {
    "ready": (Stage.READY, False),
    "old": (Stage.READY, True),
    "starting": (Stage.STARTING, False),
    "stale": (Stage.STALE, True),
    "dead": (Stage.DEAD, False),
}


def members(kinds):
    return [
        Member({"metadata": {"creationTimestamp": at(age).isoformat()}, "kind": kind}, *KINDS[kind])
        for age, kind in enumerate(kinds)
    ]


def plan(**spec):
    return plan_pool(PoolSpec(**spec), sandbox_class(), Referenced("team", "", {}), INSTALLATION)


@given(st.lists(st.sampled_from(list(KINDS)), max_size=10), st.integers(0, 8), st.integers(1, 3))
def test_any_pool_settles_without_dipping_or_swelling(kinds, replicas, pace):
    for _ in range(20):
        before = members(kinds)
        changes = decide_changes(before, replicas, pace)
        kept = [member.pod["kind"] for member in before if member not in changes.remove]
        serving = [sum(map(group.count, ("ready", "old"))) for group in (kinds, kept)]
        assert serving[1] >= min(serving[0], replicas)
        assert not changes.add or (
            kept.count("starting") + changes.add <= pace and len(kept) + changes.add <= replicas + 1
        )
        kinds = ["ready" if kind == "starting" else kind for kind in kept] + ["starting"] * changes.add
    assert kinds == ["ready"] * replicas


def test_stale_pods_go_gradually():
    changes = decide_changes(members(["stale"] * 10), 10, 2)
    assert (len(changes.remove), changes.add) == (2, 2)


def test_an_old_pod_makes_way_where_there_is_no_room_for_its_replacement():
    assert decide_changes(members(["old"]), 1, 1).remove == []
    assert len(decide_changes(members(["old"]), 1, 1, short_of_room=True).remove) == 1


def test_the_backoff_doubles_up_to_five_minutes():
    assert [backoff(failures).total_seconds() for failures in (1, 2, 3, 100)] == [5, 10, 20, 300]


def test_a_shape_is_the_pod_and_not_its_spelling_or_its_work():
    run = plan_for(new_run(language="shell", timeoutSeconds=5, resources={"memory": "0.5Gi", "cpu": "1000m"}))
    assert plan(preload=["pandas"]).template.hash == run.template.hash
    assert plan(resources={"processes": 65}).template.hash != run.template.hash


def test_a_run_prefers_the_pool_whose_preloads_it_names():
    pools = {"pandas": plan(preload=["pandas"]), "plain": plan(), "shell": plan(language="shell")}
    for code, best in (("import pandas", "pandas"), ("print(1)", "plain")):
        run = plan_for(new_run(code=code))
        assert max(pools, key=lambda name: preference(pools[name], run.demand)) == best


def test_only_python_can_preload():
    with pytest.raises(RefusedError):
        plan(language="shell", preload=["pandas"])


POOL = plan(preload=["numpy"])
WARM = changed(
    heard(proven_sandbox(plan_for(new_run())), state=state(warmup="ready"), was_warm=True),
    lambda pod: pod["metadata"].update(
        creationTimestamp=at(0).isoformat(),
        annotations=pod["metadata"]["annotations"] | {WARMUP_ANNOTATION: POOL.warmup_hash},
    ),
)
DIED = heard(WARM, state=state(warmup="failed"))
UNHEARD = heard(WARM, state=None, connected=False, last_outage_at=at(99))


def not_ready(containers_ready="True"):
    conditions = [{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": containers_ready}]
    return changed(WARM, lambda pod: pod["status"].update(conditions=conditions))


STAGES = {
    "ready": (WARM, POOL, 100, Stage.READY),
    "proven": (heard(WARM, state=state()), POOL, 1, Stage.PROVEN),
    "preloading": (heard(WARM, state=state(warmup="preparing")), POOL, 1, Stage.STARTING),
    "another shape": (WARM, plan(size="micro"), 100, Stage.STALE),
    "other preloads still serve": (WARM, plan(), 100, Stage.READY),
    "and survive a restart": (UNHEARD, plan(), 100, Stage.STARTING),
    "a late death is nobody's fault": (DIED, POOL, 100, Stage.DEAD),
    "an early one is backed off from": (DIED, POOL, 3, Stage.FAILED),
    "a lost node is nobody's fault, however early": (not_ready(), POOL, 3, Stage.DEAD),
    "a container that has yet to be reported is no lost node": (not_ready("False"), POOL, 3, Stage.READY),
    "a breach from birth is backed off from": (replace(WARM, policies=[]), POOL, 0, Stage.FAILED),
}


@pytest.mark.parametrize(("sandbox", "pool", "seconds", "stage"), STAGES.values(), ids=STAGES)
def test_the_stage_of_a_pod(sandbox, pool, seconds, stage):
    assert assess(sandbox, pool, PoolSpec(), at(seconds)).stage == stage
