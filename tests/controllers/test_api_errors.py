"""A workload for which the API server keeps failing says so, ends on time, and holds up nobody else."""

import asyncio

import pytest

from sandboxrun import kube
from tests.controllers.fakes.cluster import TEAM, until


def is_of_the_broken_class(request):
    return request.name == "broken" or "broken" in str(request.body or "")


FAULTS = {
    "its class cannot be read": ("GET", kube.CLASSES, 500),
    "the read of its class hangs": ("GET", kube.CLASSES, None),
    "a webhook fails for its Pod": ("POST", kube.PODS, 500),
    "the creation of its Pod hangs": ("POST", kube.PODS, None),
}


def breaking(cluster, verb, resource, status):
    cluster.sandbox_class("broken", timeouts={"defaultStartSeconds": 60})
    return cluster.fault(verb, resource, where=is_of_the_broken_class, status=status, message="webhook is down")


@pytest.mark.parametrize("resource", [kube.RUNS, kube.SESSIONS], ids=["run", "session"])
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
async def test_it_gets_a_status_and_a_deadline_and_others_pass_it(cluster, fault, resource):
    with breaking(cluster, *fault):
        stuck = cluster.workload(resource, className="broken")
        await asyncio.sleep(0.1)
        # A request that hangs is given up after 15 s.
        assert await cluster.run().output(5 if fault[2] else 20) == "done\n"
        status = await stuck.reaches(1, phase="Pending")
        assert fault[1].plural in status["message"]
        assert await cluster.run().output(2) == "done\n"
        status = await stuck.ending(100)
    assert (status["reason"], fault[1].plural in status["message"]) == ("StartTimedOut", True)


async def test_many_of_them_hold_others_up_no_longer_than_one_and_go_in_order_once_it_is_mended(cluster):
    with breaking(cluster, "POST", kube.PODS, 500):
        runs = [cluster.run(className="broken") for _ in range(30)]
        assert await cluster.run().output(6) == "done\n"
        assert "webhook is down" in runs[-1].status["message"]
        before = cluster.server.count("POST", kube.PODS)
        await asyncio.sleep(10)
        assert cluster.server.count("POST", kube.PODS) - before <= 60
    assert [await run.output(30) for run in runs] == ["done\n"] * 30


async def test_one_failed_request_costs_no_run_its_place(cluster):
    cluster.default_class.edit(namespaces=[{"name": "*", "maxPods": 1}])
    with cluster.fault("POST", kube.PODS, status=500) as fault:
        runs = [cluster.run() for _ in range(3)]
        await until(lambda: fault.hits)
    await runs[-1].ending()
    assert cluster.started(runs) == runs


async def test_a_resume_that_cannot_be_planned_stalls_and_keeps_the_session(cluster):
    cluster.default_class.edit(timeouts={"defaultStartSeconds": 60})
    session = await cluster.session(storage={"size": "1Gi"})
    session.edit(suspend=True)
    await session.reaches(phase="Suspended")
    with cluster.fault("GET", kube.CLASSES, status=500):
        session.edit(suspend=False)
        status = await session.reaches(70, reason="StartTimedOut")
        assert {each["type"] for each in status["conditions"] if each["status"] == "True"} == {"Stalled"}
    await session.reaches(70, phase="Ready")


async def test_a_run_of_a_session_says_why_its_inputs_cannot_be_read(cluster):
    name, env = (await cluster.session()).name, cluster.env_from_config_map()
    with cluster.fault("GET", where=lambda request: request.plural == "configmaps", status=500):
        stuck, behind = cluster.run(sessionName=name, env=env, startTimeoutSeconds=20), cluster.run(sessionName=name)
        assert "configmaps" in (await stuck.reaches(5, phase="Pending"))["message"]
        assert (await stuck.ending(30))["reason"] == "StartTimedOut"
        assert await behind.output(1) == "done\n"


async def test_a_run_that_waits_for_the_proxys_keys_holds_up_no_other(cluster):
    """This cluster has no Service for the proxy, so the keys never come."""
    cluster.leader.terminate()
    cluster.start_operator(proxy=True)
    await asyncio.sleep(2)
    waiting = cluster.run(network={"mode": "Proxy"})
    assert await cluster.run().output(5) == "done\n"
    assert "the proxy's keys" in waiting.status["message"]


@pytest.mark.parametrize("fault", [("POST", kube.PODS), ("GET", kube.CLASSES)], ids=["create", "class"])
async def test_many_whose_requests_hang_hold_others_up_no_longer_than_one(cluster, fault):
    cluster.sandbox_class("broken")
    with cluster.fault(*fault, where=is_of_the_broken_class):
        for _ in range(30):
            cluster.run(className="broken")
        await asyncio.sleep(1)
        assert await cluster.run().output(20) == "done\n"


@pytest.mark.parametrize("resource", [kube.RUNS, kube.SESSIONS], ids=["run", "session"])
@pytest.mark.parametrize("status", [409, 404, 429])
async def test_other_errors_give_a_status_and_let_others_pass(cluster, resource, status):
    cluster.sandbox_class("broken")
    with cluster.fault("POST", kube.PODS, where=is_of_the_broken_class, status=status):
        stuck = cluster.workload(resource, className="broken")
        await asyncio.sleep(0.1)
        other = cluster.run()
        await asyncio.sleep(20)
        assert (stuck.status.get("phase"), other.status.get("reason")) == ("Pending", "Completed")


async def test_a_run_whose_session_cannot_be_read_ends(cluster):
    with cluster.fault("GET", kube.SESSIONS, status=500):
        status = await cluster.run(sessionName="absent", startTimeoutSeconds=10).ending(15)
    assert (status["reason"], "sandboxsessions" in status["message"]) == ("StartTimedOut", True)


async def test_two_that_hang_do_not_starve_a_third_that_is_set_aside(cluster):
    cluster.sandbox_class("broken")
    cluster.node.quotas[TEAM] = 600
    with cluster.fault("POST", kube.PODS, where=is_of_the_broken_class):
        for _ in range(2):
            cluster.run(className="broken")
        await asyncio.sleep(1)
        giant = cluster.run(resources={"memory": "1Gi"})
        await giant.reaches(reason="QuotaExceeded")
        cluster.node.quotas.clear()
        assert await giant.output(120) == "done\n"


async def test_two_single_failures_a_minute_apart_cost_no_place(cluster):
    cluster.default_class.edit(namespaces=[{"name": "*", "maxPods": 1}])
    await cluster.run("wait go", timeoutSeconds=600).reaches(phase="Running")
    first = cluster.run()
    await first.reaches(reason="QuotaExceeded")
    with cluster.fault("PATCH", kube.RUNS, status=500) as fault:
        second = cluster.run()
        await until(lambda: fault.hits)
    await asyncio.sleep(60)
    with cluster.fault("POST", kube.PODS, status=500) as fault:
        cluster.node.signal("go")
        await fault.was_hit.wait()
    await second.ending()
    assert cluster.started([first, second]) == [first, second]


async def test_a_stalled_resume_does_not_hold_up_its_namespace_again_and_again(cluster):
    cluster.sandbox_class("broken", timeouts={"defaultStartSeconds": 60})
    session = await cluster.session(className="broken", storage={"size": "1Gi"})
    session.edit(suspend=True)
    await session.reaches(phase="Suspended")
    with cluster.fault("POST", kube.PODS, where=is_of_the_broken_class) as fault:
        session.edit(suspend=False)
        await session.reaches(120, reason="StartTimedOut")
        await asyncio.sleep(300)
        seen = len(fault.hits)
        await until(lambda: len(fault.hits) > seen, 120)
        assert await cluster.run().output(5) == "done\n"
