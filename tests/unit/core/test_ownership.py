"""The names and annotations of Pods that serve a pool, a run or a session."""

import pytest

from sandboxrun.core.names import warm_pod_name
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox.budgets import BUSY_ANNOTATIONS, SAFE_TO_EVICT
from sandboxrun.core.sandbox.ownership import adoption_fields, held_by, kept_by_pool, pool_uid_of
from sandboxrun.core.sandbox.pod_builder import build_pod
from sandboxrun.core.session.sessions import Session
from tests.unit.samples import new_run, plan_for

POOL = {"metadata": {"name": "agent", "uid": "pool-uid"}}


def on_eks(name):
    """What its agent keeps a Pod's rules under."""
    return name.rpartition("-")[0]


@pytest.mark.parametrize("pool", ["agent", "a.b", "a" * 46 + ".b", "a" * 253])
def test_a_warm_pod_shares_its_rules_on_eks_with_no_other(pool):
    names = [warm_pod_name(pool, token * 10) for token in "12"]
    assert len({on_eks(name) for name in (*names, f"{pool}-0")}) == 3
    assert all(len(name) <= 63 and ".-" not in name for name in names)


@pytest.mark.parametrize("kind", [Run, Session])
def test_a_cold_pod_does_so_too_under_its_released_name(kind):
    """Another name would not collide with a Pod that the released operator had begun to create."""
    uids = [f"{digit * 8}-0000-4000-8000-000000000000" for digit in "12"]
    names = [kind({"metadata": {"uid": uid}}).pod_name for uid in uids]
    assert names == [f"sandbox-{uid}" for uid in uids]
    assert len({on_eks(name) for name in (*names, "sandbox-0")}) == 3


def test_a_warm_pod_with_a_released_name_is_still_its_pools():
    template = plan_for(new_run()).template
    pod = build_pod(template, kept_by_pool(POOL, "", template) | {"name": "agent-0123456789"}, "", 1)
    assert pool_uid_of(pod) == "pool-uid"


@pytest.mark.parametrize(
    ("spared", "of_the_class", "wanted"),
    [(True, {}, BUSY_ANNOTATIONS), (False, {}, {}), (False, {SAFE_TO_EVICT: "false"}, {SAFE_TO_EVICT: "false"})],
)
def test_a_busy_pod_holds_up_autoscalers_only_if_it_is_spared(spared, of_the_class, wanted):
    run = new_run()
    template = plan_for(run, pod={"annotations": of_the_class}).template
    cold = build_pod(template, held_by(run, template, spared=spared), "", 1)["metadata"]["annotations"]
    warm = build_pod(template, kept_by_pool(POOL, "", template), "", 1)
    for annotations in (cold, adoption_fields(warm, run, template, spared=spared)["/metadata/annotations"]):
        assert {key: annotations[key] for key in BUSY_ANNOTATIONS if key in annotations} == wanted
