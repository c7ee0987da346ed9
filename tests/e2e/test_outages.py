"""Each part of the installation goes away in turn, with real sandboxes at work.

tests/controllers has the operator's own ordering and timing. These tests show that real runners, a real proxy and a
real process behave as that tier assumes.
"""

import json
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from dev import replicas
from tests.e2e import test_custom_runs as custom_runs
from tests.e2e.egress import BEARER, CONNECT, CURL, new_path, output, status_of
from tests.e2e.faults import await_refused_write, operator_killed, phase_refused, scaled_to_zero, send_signal, system
from tests.e2e.harness import KubectlError, Namespace, eventually, kubectl, manifest, never_started, shell
from tests.e2e.outages import share_outage
from tests.e2e.test_doctor import failures

pytestmark = pytest.mark.disruptive
WAITS = "echo going; until [ -e /tmp/go ]; do sleep 0.2; done; echo done"
AUTHORITY, LINK = "sandboxrun-proxy-ca", "sandboxrun-proxy-link"


def a_run_goes_on(space, witness, outage):
    name = space.submit(**witness.spec(WAITS), timeoutSeconds=600)
    pod = space.printed(name, "going")
    with outage:
        space.kubectl("exec", pod, "--", "touch", "/tmp/go")
    assert space.ending(name)["stdout"] == "going\ndone\n"
    assert witness.starts() == ["start"]


def a_deleted_run_leaves_no_pod(space, outage):
    pod = space.printed(name := space.submit(**shell(WAITS, timeoutSeconds=600)), "going")
    with outage:
        space.kubectl("delete", "sbr", name)
        eventually(lambda: not space.get("pod", pod))


def code_that_never_arrived_is_sent_again(outage):
    """A frozen bridge swallows the request, so the runner is as if it had never been sent."""
    with Namespace.temporary() as space:
        with phase_refused(space, "Running"):
            await_refused_write(name := space.submit(**shell("echo once", timeoutSeconds=600)))
            pod = space.status(name)["sandbox"]["podName"]
            send_signal(space, pod, "bridge", "SIGSTOP")
        space.running(name)
        with outage:
            send_signal(space, pod, "bridge", "SIGKILL")
            assert space.kubectl("logs", pod) == ""
        assert space.ending(name)["stdout"] == "once\n"


def the_runner_keeps_a_result_past_its_deadline(outage):
    with Namespace.temporary() as space, ExitStack() as hold:
        hold.enter_context(phase_refused(space, "Failed"))
        await_refused_write(name := space.submit(**shell("echo going; sleep 600", timeoutSeconds=1)))
        with outage:
            hold.close()
            time.sleep(6)
        status = space.ending(name)
        assert (status["reason"], status["stdout"], "exitCode" in status) == ("TimedOut", "going\n", True)


def a_session_and_a_pool_stay(space, outage):
    shape = {"resources": {"memory": "256Mi"}}
    name, pool = space.session(), space.pool(**shape)
    waits = "import os, time; seen = ['first']\nwhile not os.path.exists('/tmp/go'): time.sleep(0.2)"
    first, _ = space.submit_many(
        [{"sessionName": name, "code": code, "timeoutSeconds": 600} for code in (waits, "seen += [2]")]
    )
    space.running(first)
    (warm,) = space.full(pool)
    with outage:
        assert space.client().get_session(name).exec("touch /tmp/go").ok
        last = space.submit(sessionName=name, code="print(seen)")
    assert space.ending(last)["stdout"] == "['first', 2]\n"
    space.full(pool)
    assert space.run(code="1", **shape)["sandbox"]["podName"] == warm


def a_custom_run_ends(space, outage):
    name = custom_runs.submit(space, {"command": ["sh", "-c", WAITS], "timeoutSeconds": "600"})
    pod = space.printed(custom_runs.running_run(space, name), "going")
    with outage:
        space.kubectl("exec", pod, "--", "touch", "/tmp/go")
    assert custom_runs.ending(space, name)["stdoutResult"] == "going\ndone\n"


@contextmanager
def tunnel(world):
    """A session in whose Python `held` is an open tunnel to an echo server."""
    target = f"{world.mock.other}:7000"
    with world.session(allow=[target]) as box:
        code = f"{CONNECT}held, _ = connect('{target}'); held.recv(6); held.sendall(b'name\\n'); held.settimeout(50)"
        output(box.run(code))
        yield box, target


def tunnels_are_cut(world, outage):
    with tunnel(world) as (box, target):
        with outage:
            eventually(lambda: "cannot reach the operator" in status_of(box, target), 30)
            assert output(box.run("print(held.recv(1))")) == "b''\n"
        eventually(lambda: status_of(box, target).startswith("200"))


def the_doctor_misses_the_operator_and_a_fence(space, outage):
    binding = ("validatingadmissionpolicybinding/sandboxrun-policies", "--type=merge", "-p")
    with outage:
        kubectl("patch", *binding, json.dumps({"spec": {"validationActions": ["Warn"]}}))
        try:
            assert failures(space, "--timeout=2s").keys() == {"replicas", "fences", "sandbox"}
        finally:
            kubectl("patch", *binding, json.dumps({"spec": {"validationActions": ["Deny"]}}))


def test_the_operator_is_killed(space, common, witness, world):
    share_outage(
        operator_killed(),
        partial(a_run_goes_on, space, witness),
        partial(a_deleted_run_leaves_no_pod, space),
        code_that_never_arrived_is_sent_again,
        the_runner_keeps_a_result_past_its_deadline,
        partial(a_session_and_a_pool_stay, space),
        partial(a_custom_run_ends, space),
        partial(tunnels_are_cut, world),
        partial(the_doctor_misses_the_operator_and_a_fence, common),
    )


@contextmanager
def leader_stopped():
    """The standby is held still for a moment, so that the Lease can be seen to be freed, and not to expire."""
    replicas.await_rollout()
    (standby,) = set(replicas.pods()) - {old := replicas.leader()}
    replicas.send_signal(standby, "SIGSTOP")
    try:
        system.kubectl("delete", "pod", old, "--wait=false")
        eventually(lambda: replicas.holder() == "", 30)
    finally:
        replicas.send_signal(standby, "SIGCONT")
    yield
    replicas.await_rollout()


def a_tunnel_stays(world, outage):
    with tunnel(world) as (box, target):
        with outage:
            replicas.leader()
        assert status_of(box, target).startswith("200")
        assert output(box.run("held.sendall(b'a'); print(held.recv(1))")) == "b'a'\n"


def trusted(world, sandbox):
    return output(sandbox.exec(f"{CURL} https://{world.mock.api}/unlogged && head -5 $SSL_CERT_FILE"))


def a_replaced_authority_still_serves_old_sandboxes(world, outage):
    """The old CA must not live in the leader's memory alone."""

    def authority():
        return (system.get("secret", AUTHORITY) or {}).get("data")

    pool = world.space.pool(**world.shape(mode="Proxy"))
    with world.session(credentials=["TOKEN=token"]) as box:
        stale, before, old = world.space.full(pool), authority(), trusted(world, box)
        system.kubectl("delete", "secret", AUTHORITY)
        eventually(lambda: authority() not in (None, before) and world.space.full(pool) != stale)
        with outage:
            world.space.kubectl("delete", "sandboxpool", pool)
        with world.session(credentials=["TOKEN=token"]) as fresh:
            assert trusted(world, fresh) != old
        assert trusted(world, box) == old


def test_the_leader_hands_over(space, witness, world):
    share_outage(
        leader_stopped(),
        partial(a_run_goes_on, space, witness),
        partial(a_tunnel_stays, world),
        partial(a_replaced_authority_still_serves_old_sandboxes, world),
    )


def test_with_the_proxy_down_nothing_gets_out_and_a_new_link_voids_old_tokens(world):
    mock, path = world.mock, new_path()
    with world.session(credentials=["TOKEN=token"]) as box:
        with scaled_to_zero("deployment/sandboxrun-proxy"):
            system.kubectl("delete", "secret", LINK)
            fetch = f"{CURL} --max-time 3 {BEARER} https://{mock.api}{path}"
            assert not box.exec(f"{fetch} || {fetch} --noproxy '*' --resolve {mock.api}:443:{mock.addresses[0]}").ok
            eventually(lambda: system.get("secret", LINK))
            assert failures(world.space).keys() == {"replicas", "proxy"}
        assert mock.requests(path) == []
        eventually(lambda: "407" in box.exec(f"{CURL} --max-time 3 https://{mock.api}/unlogged").stderr)
    with world.session(credentials=["TOKEN=token"]) as fresh:
        assert trusted(world, fresh)


def test_with_policies_ignored_nothing_starts(space, common, provider, make_class, witness):
    unproven = make_class(unsafeSkipProofs={"network": True})

    @contextmanager
    def policies_ignored():
        provider.enforce_policies(False)
        try:
            yield
        finally:
            provider.enforce_policies(True)

    def a_run_is_refused(outage):
        with outage:
            never_started(space.run(**witness.spec("true")), "IsolationUnverified", "does not enforce NetworkPolicy")
        assert witness.starts() == []

    def the_doctor_fails(outage):
        with outage:
            assert "does not enforce NetworkPolicy" in failures(common)["sandbox"]

    def without_the_proof_code_runs_and_the_doctor_still_fails(outage):
        with outage:
            assert space.output(code="print(1)", className=unproven) == "1\n"
            assert "reached the API server and another Pod" in failures(space, "--class", unproven)["network"]

    share_outage(
        policies_ignored(), a_run_is_refused, the_doctor_fails, without_the_proof_code_runs_and_the_doctor_still_fails
    )


def test_one_canary_is_enough_a_drain_cannot_take_both_and_without_any_nothing_starts(space, common, witness):
    def a_run_is_refused(outage):
        with outage:
            never_started(space.run(**witness.spec("true")), "IsolationUnverified", "sandboxrun-canary")

    def the_doctor_fails(outage):
        with outage:
            assert "did not reach the canary" in failures(common)["sandbox"]

    first, second = replicas.pods("sandboxrun-canary")
    system.wait("sandboxrun-canary", "jsonpath={.status.disruptionsAllowed}=1", kind="pdb")
    # Keeps a new Pod from taking the place of an evicted one.
    system.create(manifest("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    try:
        system.evict(first)
        with pytest.raises(KubectlError, match="disruption budget"):
            system.evict(second)
        assert space.output(code="print(1)") == "1\n"
        assert replicas.pods("sandboxrun-canary") == [second]
    finally:
        system.kubectl("delete", "quota", "none")
    share_outage(scaled_to_zero("deployment/sandboxrun-canary"), a_run_is_refused, the_doctor_fails)
    assert witness.starts() == []
