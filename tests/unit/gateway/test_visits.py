"""The limits of time, on a clock of the test's own, and the reading of keys."""

import asyncio
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from sandboxrun import ClusterError, PermissionDeniedError
from sandboxrun.client.kube.cluster import Cluster
from sandboxrun.client.kube.kubeconfig import Target
from sandboxrun.gateway import limits, visits
from sandboxrun.gateway.tenants import keys


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    for module in (limits, visits, keys):
        monkeypatch.setattr(module, "time", clock)
    return clock


async def never(*_):
    await asyncio.Future()


@pytest.mark.parametrize(("waits_for", "seconds"), [("body", 30), ("upload", 60), ("reader", 60)])
def test_a_stalled_client_is_cut_off(clock, waits_for, seconds):
    link, made = Mock(), []

    async def serve():
        made.append(visit := visits.Visit({"type": "http", "headers": [], "state": {"link": link}}, never, never))
        if waits_for == "upload":
            visit.allow_upload(9)
        await (visit.send({"type": "http.response.body"}) if waits_for == "reader" else visit.receive())

    async def main():
        task, states = asyncio.create_task(serve()), []
        for step in (seconds - 1, 2):
            await asyncio.sleep(0)
            clock.now += step
            made[0].review()
            states.append(bool(task.cancelling() or link.abort.called))
        return states

    assert asyncio.run(main()) == [False, True]


def test_a_rate_refills_and_says_when(clock):
    rate = limits.Rate()
    for pause in (0, 0, 30):
        clock.now += pause
        rate.take(2)
    clock.now += 15
    with pytest.raises(limits.LimitError) as refusal:
        rate.take(2)
    assert refusal.value.retry_seconds == 15


def test_no_key_is_believed_once_the_cluster_is_out_of_reach(clock):
    known = keys.Keys(None, None, [])
    asyncio.run(known.read())
    known.require_fresh()
    clock.now += 9
    with pytest.raises(ClusterError):
        known.require_fresh()


def test_neither_an_odd_key_nor_a_deleted_namespace_stops_the_other_keys():
    def stored(key_id, **spec):
        return {"metadata": {"name": "a", "namespace": "kept"}, "spec": {"id": key_id * 12, "hash": "0" * 64} | spec}

    async def pages(path, _):
        if "/gone/" in path:
            raise PermissionDeniedError("Forbidden", "")
        return [{"items": [stored("a", expiryTime="0000-01-01T00:00:00Z"), stored("b")]}]

    async def main():
        cluster = Cluster(Target({"server": "https://127.0.0.1"}, {}, "kept"), None)
        cluster.pages = pages
        await (known := keys.Keys(cluster, None, ["kept", "gone"])).read()
        return await known.find(("kept", "b" * 12))

    assert asyncio.run(main()).name == "a"
