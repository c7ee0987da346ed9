"""What the network proof is worth under the policies that select the canary."""

import asyncio
from dataclasses import replace

import pytest
import yaml
from aiohttp import web

from dev.install import render
from dev.paths import CHART
from sandboxrun.api.pool import PoolSpec
from sandboxrun.api.sandbox_class import Retention, SkippedProofs
from sandboxrun.controllers.sandbox.canary import CanaryController
from sandboxrun.core.pool.pools import Stage, assess
from sandboxrun.core.run import lifecycle
from sandboxrun.core.sandbox.canary import CanaryState, build_ports_policy, first_state, needs_ports_policy, next_state
from sandboxrun.core.sandbox.sandboxes import obstacle
from sandboxrun.core.verdicts import Waiting
from sandboxrun.kube import watch_health
from sandboxrun.kube.watch_health import WatchHealth
from tests.unit.core.test_lifecycle import PLAN, READY, WAITING
from tests.unit.core.test_pools import POOL, WARM
from tests.unit.loopback_api import listing, running, serving, until
from tests.unit.samples import at, heard, new_run, plan_for, proven_sandbox, state

INSTALLED = list(filter(None, yaml.load_all((CHART / "install.yaml").read_text(), yaml.CSafeLoader)))
(TEMPLATE,) = (
    each["spec"]["template"]
    for each in INSTALLED
    if (each["kind"], each["metadata"]["name"]) == ("Deployment", "sandboxrun-canary")
)
PODS = [{"metadata": {"labels": TEMPLATE["metadata"]["labels"] | {"injected": "yes"}}}]
OURS = build_ports_policy("service-uid")


def policy(*types, selector=None, **rules):
    return {"metadata": {"name": "theirs"}, "spec": {"podSelector": selector or {}, "policyTypes": types, **rules}}


def judge(canary, seconds, mode="Loopback", **channel):
    """Of a sandbox that was proven at second 10."""
    planned = plan_for(new_run(network={"mode": mode}))
    sandbox = heard(replace(proven_sandbox(planned), canary=canary), **{"proven_at": at(10)} | channel)
    return obstacle(sandbox, planned.template, SkippedProofs(network=True), at(seconds))


def test_no_policy_of_the_chart_selects_the_canary():
    policies = [each for each in INSTALLED if each["kind"] == "NetworkPolicy"]
    assert next_state(CanaryState(), PODS, policies, at(0)) == CanaryState(unselected_since=at(0))


SURROUNDINGS = {
    "another's Pods": (policy("Ingress", selector={"matchLabels": {"app": "web"}}), False, False),
    "default-deny": (policy("Ingress", "Egress"), True, True),
    "egress only": (policy("Egress"), True, False),
    "allow-all": (policy("Ingress", ingress=[{}]), True, False),
    "an injected label": (policy("Ingress", selector={"matchLabels": {"injected": "yes"}}), True, True),
    "the Service's port": (policy("Ingress", ingress=[{"ports": [{"protocol": "TCP", "port": 7001}]}]), True, True),
    "some sources": (policy("Ingress", ingress=[OURS["spec"]["ingress"][0] | {"from": [{}]}]), True, True),
    "the released chart's": (policy("Ingress", "Egress", ingress=OURS["spec"]["ingress"]), True, False),
}


@pytest.mark.parametrize(("theirs", "selected", "closed"), SURROUNDINGS.values(), ids=SURROUNDINGS)
def test_our_policy_exists_only_where_anothers_closes_the_canary(theirs, selected, closed):
    found = next_state(CanaryState(), PODS, [theirs], at(0))
    assert (found.unselected_since is None, found.is_closed) == (selected, closed)
    assert needs_ports_policy(PODS, [theirs]) == needs_ports_policy(PODS, [theirs, OURS]) == closed
    opened = next_state(found, PODS, [theirs, OURS], at(1))
    assert (opened.unselected_since, opened.is_closed, opened.was_closed_between(at(0), at(0))) == (None, False, closed)


NARROWED = OURS | {"spec": OURS["spec"] | {"ingress": []}}
WRITES = {
    "missing": ([policy("Ingress")], "POST"),
    "changed": ([policy("Ingress"), NARROWED], "DELETE"),
    "no longer needed": ([OURS], "DELETE"),
}


@pytest.mark.parametrize(("policies", "verb"), WRITES.values(), ids=WRITES)
def test_our_policy_is_written_when_it_is(policies, verb):
    def stored(each, uid):
        return each | {
            "metadata": each["metadata"]
            | {"namespace": "home", "uid": uid, "resourceVersion": "1", "creationTimestamp": at(0).isoformat()}
        }

    def answer(call):
        if call.verb == "WATCH":
            return None
        if call.verb != "GET" or "/services/" in call.path:
            return web.json_response({"metadata": {"uid": "service-uid"}})
        items = PODS if call.path.endswith("/pods") else policies
        return listing(*(stored(each, str(index)) for index, each in enumerate(items)))

    async def check():
        async with serving(answer) as served:
            async with running(CanaryController(served.api, "home", WatchHealth()).run_forever()):
                await until(lambda: {"POST", "DELETE"} & set(served.verbs()))
            write = next(call for call in served.calls if call.method != "GET")
            assert write.verb == verb
            assert write.body == OURS if verb == "POST" else write.path.endswith(f"/{OURS['metadata']['name']}")

    asyncio.run(check())


def test_a_canary_whose_pods_are_unknown_counts_as_selected():
    assert next_state(CanaryState(unselected_since=at(0)), [], [], at(1)) == CanaryState()


@pytest.mark.parametrize("unselected_since", [None, at(8), at(11)], ids=["still", "just before", "at the time"])
def test_sockets_wait_after_a_proof_against_a_selected_canary(unselected_since):
    canary = CanaryState(unselected_since)
    assert judge(canary, 12).until == at(13)
    assert judge(canary, 13) is None
    assert judge(canary, 10, "None") is None


def test_nothing_waits_after_a_proof_against_an_unselected_canary_or_a_skipped_proof():
    canary = next_state(CanaryState(unselected_since=at(0)), PODS, [], at(9))
    assert judge(canary, 10) is None
    assert judge(CanaryState(closed_since=at(0)), 10, proven_at=None, state=state(network="skipped")) is None


@pytest.mark.parametrize("mode", ["None", "Loopback"])
def test_a_dial_that_the_canarys_own_policy_could_have_stopped_proves_nothing(mode):
    closed = CanaryState(closed_since=at(5))
    assert isinstance(judge(closed, 19, mode), Waiting)
    verdict = judge(closed, 20, mode)
    assert verdict.reason == "IsolationUnverified"
    assert "canary.networkPolicy" in verdict.message
    assert judge(CanaryState(closed_since=at(11)), 20, mode) is None


@pytest.mark.parametrize(
    ("closed", "reopened", "void"),
    [(5, 11, True), (5, 8, True), (5, 6, True), (-5, -2, True), (-5, -3, False), (11, 12, False)],
)
def test_a_pod_that_was_proven_against_a_closed_canary_is_replaced_once_that_is_open(closed, reopened, void):
    """The Pod was made at second 0, and its proof was heard at second 10."""
    canary = CanaryState(closed_since=at(closed), reopened_at=at(reopened))

    def proven(sandbox):
        return heard(replace(sandbox, canary=canary), proven_at=at(10))

    run = lifecycle.decide(WAITING, PLAN, proven(READY), Retention(), at(12))
    assert isinstance(run, lifecycle.ReplacePod if void else lifecycle.Begin)
    assert assess(proven(WARM), POOL, PoolSpec(), at(12)).stage == (Stage.DEAD if void else Stage.READY)


def test_a_new_replica_takes_the_canary_as_closed_until_our_policy_was_made():
    ours = OURS | {"metadata": OURS["metadata"] | {"creationTimestamp": at(6).isoformat()}}
    policies = [policy("Ingress"), ours]
    found = next_state(first_state(policies), PODS, policies, at(20))
    assert [found.was_closed_between(at(made), at(21)) for made in (0, 8, 9)] == [True, True, False]
    assert first_state([policy("Egress")]) == CanaryState()


def test_nothing_starts_while_the_canary_is_not_watched(monkeypatch):
    async def check():
        async with serving(lambda call: None if call.verb == "WATCH" else listing()) as served:
            controller = CanaryController(served.api, "home", WatchHealth())
            async with running(controller.run_forever()):
                await until(lambda: controller.state.is_watched)
                assert judge(controller.state, 20, "None") is None
                monkeypatch.setattr(watch_health, "LAPSE_SECONDS", 0)
                assert isinstance(judge(controller.state, 20, "None"), Waiting)

    asyncio.run(check())


def test_the_charts_optional_policy_keeps_both_ports_open_under_a_default_deny():
    rendered = yaml.load_all(render({"canary": {"networkPolicy": True}}), yaml.CSafeLoader)
    policies = [each for each in rendered if each and each["kind"] == "NetworkPolicy"]
    assert next_state(CanaryState(), PODS, [*policies, policy("Ingress")], at(0)) == CanaryState()


def test_an_unreached_canary_names_each_likely_cause():
    verdict = judge(CanaryState(), 60, proven_at=None, state=state(network="unreachable", filtered=False))
    for cause in ("Deployment sandboxrun-canary", "canary.networkPolicy", "socketLB.hostNamespaceOnly=true"):
        assert cause in verdict.message
