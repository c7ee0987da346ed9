"""Two replicas, and one Lease. `make bench` has the times."""

import json
from datetime import datetime

import pytest

from dev import replicas
from sandboxrun.kube.leader_election import HOLD_SECONDS
from tests.e2e.faults import OPERATOR, TO_OPERATOR, copy_of_pod, scaled_to_zero, system
from tests.e2e.harness import KubectlError, eventually, manifest, unique

pytestmark = pytest.mark.disruptive
WAITS = "echo going; until [ -e /tmp/go ]; do sleep 0.2; done; echo done"


@pytest.fixture(autouse=True)
def both_replicas():
    replicas.await_rollout()
    yield
    replicas.await_rollout()


def test_a_stopped_leader_hands_over_without_waiting_for_the_lease(space, witness):
    """The standby is held still, so that the free Lease can be seen."""
    name = space.submit(**witness.spec(WAITS))
    pod, old = space.printed(name, "going"), replicas.leader()
    (standby,) = set(replicas.pods()) - {old}
    replicas.send_signal(standby, "SIGSTOP")
    try:
        system.kubectl("delete", "pod", old, "--wait=false")
        eventually(lambda: replicas.holder() == "", 30)
    finally:
        replicas.send_signal(standby, "SIGCONT")
    space.kubectl("exec", pod, "--", "touch", "/tmp/go")
    assert space.ending(name)["stdout"] == "going\ndone\n"
    assert witness.starts() == ["start"]


def test_a_leader_that_lost_its_lease_starts_nothing(space, witness):
    """It wakes to a run that it has not seen, and no other replica is awake to take that run first."""
    old = replicas.leader()
    (new,) = set(replicas.pods()) - {old}
    restarts = system.get("pod", old)["status"]["containerStatuses"][0]["restartCount"]
    replicas.send_signal(old, "SIGSTOP")
    eventually(lambda: replicas.holder() == new)
    assert space.output(code="print(1)") == "1\n"
    replicas.send_signal(new, "SIGSTOP")
    try:
        name = space.submit(**witness.spec("true"))
        replicas.send_signal(old, "SIGCONT")
        eventually(lambda: system.get("pod", old)["status"]["containerStatuses"][0]["restartCount"] > restarts)
        uid = space.get("sbr", name)["metadata"]["uid"]
        assert (space.get("pod", f"sandbox-{uid}"), space.status(name).get("phase")) == (None, None)
    finally:
        replicas.send_signal(new, "SIGCONT")
    lines = map(json.loads, system.kubectl("logs", "--previous", old).splitlines())
    assert "another replica holds the Lease" in [line["message"] for line in lines]
    assert space.ending(name)["reason"] == "Completed"
    assert witness.starts() == ["start"]


def test_a_deleted_lease_comes_back_only_once_its_holder_has_stopped(space):
    renewed = system.get("lease", replicas.OPERATOR)["spec"]["renewTime"]
    system.kubectl("delete", "lease", replicas.OPERATOR)
    created = eventually(lambda: system.get("lease", replicas.OPERATOR))["metadata"]["creationTimestamp"]
    assert (datetime.fromisoformat(created) - datetime.fromisoformat(renewed)).total_seconds() > HOLD_SECONDS
    assert space.output(code="print(1)") == "1\n"


def test_two_operators_never_serve_one_namespace_at_once(space):
    """As while an upgrade gives the namespace to a new shard."""
    shard, waits = unique("shard"), "another operator serves some of our namespaces"
    system.kubectl("create", "role", shard, "--verb=get,patch", "--resource=leases", f"--resource-name={shard}")
    system.kubectl("create", "rolebinding", shard, f"--role={shard}", TO_OPERATOR)
    arguments = system.get("deployment", replicas.OPERATOR)["spec"]["template"]["spec"]["containers"][0]["args"]
    try:
        with copy_of_pod(
            replicas.OPERATOR, args=[*arguments, f"--lease={shard}", f"--watch-namespace={space.name}"]
        ) as pod:
            eventually(lambda: waits in system.kubectl("logs", pod))
            assert space.output(code="print(1)") == "1\n"
            assert '"leading"' not in system.kubectl("logs", pod)
            with scaled_to_zero(OPERATOR):
                assert space.output(code="print(2)") == "2\n"
            eventually(lambda: all(waits in system.kubectl("logs", each) for each in replicas.pods()))
            assert replicas.holder() not in replicas.pods()
    finally:
        system.kubectl("delete", "role,rolebinding,lease", shard, "--ignore-not-found")
    assert space.output(code="print(3)") == "3\n"


def test_sandboxes_are_proven_with_one_canary_gone_and_a_drain_cannot_take_both(space):
    first, second = replicas.pods("sandboxrun-canary")
    system.wait("sandboxrun-canary", "jsonpath={.status.disruptionsAllowed}=1", kind="pdb")
    # So that no new one takes its place.
    system.create(manifest("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    try:
        system.evict(first)
        with pytest.raises(KubectlError, match="disruption budget"):
            system.evict(second)
        assert space.output(code="print(1)") == "1\n"
        assert replicas.pods("sandboxrun-canary") == [second]
    finally:
        system.kubectl("delete", "quota", "none")
        replicas.await_rollout("sandboxrun-canary")


def test_a_proxy_that_is_deleted_while_it_starts_does_not_sit_out_its_grace_period():
    # Like the proxy during its imports, this has no handler for SIGTERM.
    with copy_of_pod("sandboxrun-proxy", command=["python", "-c", "import time; time.sleep(600)"], args=[]) as pod:
        grace = system.get("pod", pod)["spec"]["terminationGracePeriodSeconds"]
        system.kubectl("delete", "pod", pod, "--wait=false")
        eventually(lambda: not system.get("pod", pod), grace / 5)
