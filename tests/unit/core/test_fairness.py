import hashlib

import pytest

from sandboxrun.core.run.audit import audit_record
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import adoption_fields, held_by, kept_by_pool
from sandboxrun.core.sandbox.pod_builder import build_pod
from sandboxrun.core.scheduling import tenancy
from sandboxrun.core.verdicts import RefusedError
from tests.unit.samples import in_state, new_run, plan_for, proven_sandbox, sandbox_class

SHARED = sandbox_class(namespaces=[{"name": "team-big"}, {"name": "team-*", "maxPods": 2}])


def test_the_first_matching_namespace_gives_the_limit():
    assert tenancy.lack_of_room("team-big", SHARED, 1000) is None
    assert tenancy.lack_of_room("team-a", SHARED, 1) is None
    assert "2 Pods" in tenancy.lack_of_room("team-a", SHARED, 2).message
    assert tenancy.lack_of_room("anybody", sandbox_class(), 1000) is None


@pytest.mark.parametrize("chosen", [SHARED, sandbox_class(namespaces=[])])
def test_an_unlisted_namespace_is_refused(chosen):
    with pytest.raises(RefusedError) as refusal:
        tenancy.tenant_of("my-team-a", chosen)
    assert "spec.namespaces" in refusal.value.failure.message


def test_a_pod_that_is_kept_for_its_log_takes_no_room():
    live = proven_sandbox(plan_for(new_run()))
    assert [tenancy.counted_class(each.pod) for each in (live, in_state(live, terminated={}))] == ["default", ""]


@pytest.mark.parametrize(
    ("amounts", "holds_up_others"),
    [
        ("requested: pods=1, used: pods=2, limited: pods=2", True),
        ("requested: pods=1, used: pods=0, limited: pods=0", False),
        ("requested: limits.cpu=1500m,limits.memory=512Mi, used: x=1, limited: limits.cpu=2,limits.memory=1Gi", True),
        ("requested: limits.memory=2Gi, used: limits.memory=0, limited: limits.memory=1500M", False),
    ],
)
def test_a_run_that_no_freed_room_would_hold_lets_others_pass(amounts, holds_up_others):
    waiting = pod_status.explain_refusal(f'pods "a" is forbidden: exceeded quota: team, {amounts}')
    assert (waiting.reason, waiting.holds_up_others) == ("QuotaExceeded", holds_up_others)


def test_a_claimed_pod_has_the_labels_of_a_cold_one():
    keys = ["cost", "project", "fixed", "sandboxrun.dev/network", "sandboxrun.dev/pool-uid"]
    template = plan_for(new_run(), pod={"inheritLabels": keys, "labels": {"fixed": "class"}}).template
    labels = dict.fromkeys([*keys, "other"], "run")
    del labels["project"]
    run = Run(new_run().stored | {"metadata": new_run().metadata | {"labels": labels}})
    pool = {"metadata": {"name": "pool", "uid": "pool-uid", "labels": {"cost": "pool", "project": "pool"}}}
    warm = build_pod(template, kept_by_pool(pool, "", template), "", 1)
    cold = build_pod(template, held_by(run, template), "", 1)["metadata"]["labels"]
    assert warm["metadata"]["labels"]["project"] == "pool"
    assert adoption_fields(warm, run, template)["/metadata/labels"] == cold
    assert [cold.get(key) for key in (*keys, "other")] == ["run", None, "class", "none", None, None]


def test_an_audit_record_has_the_codes_hash_and_none_of_its_text():
    record = audit_record(new_run(code="print('é')", stdin="private", env=[{"name": "A", "value": "private"}]), None)
    assert record["codeSha256"] == hashlib.sha256("print('é')".encode()).hexdigest()
    assert (record["reason"], record["started"]) == ("Deleted", False)
    assert "print" not in str(record)
    assert "private" not in str(record)
    assert record["specSha256"] != audit_record(new_run(code="print('é')"), None)["specSha256"]
