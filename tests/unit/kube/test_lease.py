"""A replica that finds no Lease."""

import asyncio

import pytest
from aiohttp import web

from sandboxrun.kube import leader_election as lease
from tests.unit.loopback_api import failure, listing, running, serving, until

FREE = {"metadata": {"name": "operator", "namespace": "home", "resourceVersion": "1"}, "spec": {}}


def replica(name, ready):
    return {"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": str(ready)}]}}


def cluster(pods, first_reads=()):
    reads = iter(first_reads)

    def answer(call):
        if call.path.endswith("/pods"):
            return listing(*pods)
        if call.method != "GET":
            return web.json_response(FREE)
        return listing() if call.path.endswith("/leases") else next(reads, failure(404))

    return answer


def test_the_first_lease_is_made_at_once():
    async def check():
        async with serving(cluster([replica("us", True), replica("other", False)])) as served:
            ours = lease.Lease(served.api, "home", "operator", "us")
            await ours.acquire()
            assert ours.is_held()
            assert [call.method for call in served.calls if "/leases" in call.path][:2] == ["GET", "POST"]

    asyncio.run(check())


@pytest.mark.parametrize("seen", [False, True], ids=["another replica is ready", "we saw it before"])
def test_a_deleted_lease_waits_until_its_holder_has_stopped(monkeypatch, seen):
    monkeypatch.setattr(lease, "DURATION_SECONDS", 0.5)
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.01)
    held = FREE | {"spec": {"holderIdentity": "other", "leaseDurationSeconds": 12}}

    async def check():
        answer = cluster([], [web.json_response(held)]) if seen else cluster([replica("other", True)])
        async with serving(answer) as served:
            async with running(lease.Lease(served.api, "home", "operator", "us").acquire()):
                await until(lambda: "POST" in served.verbs())
            assert served.calls[served.verbs().index("POST")].at - served.calls[0].at >= 0.5

    asyncio.run(check())
