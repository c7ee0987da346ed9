"""`resume` beside another client's."""

import asyncio
from unittest.mock import Mock

import pytest

from sandboxrun import InvalidRequestError
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.kube.cluster import Cluster
from sandboxrun.client.kube.kubeconfig import Target

STALLED = {"phase": "Pending", "reason": "Rejected", "conditions": [{"type": "Stalled", "status": "True"}]}
LOST = {"phase": "Suspended", "reason": "SandboxLost"}


def session(version, status):
    metadata = {"name": "box", "uid": "a", "generation": 1, "resourceVersion": version}
    return {"metadata": metadata, "spec": {}, "status": status | {"observedGeneration": 1, "startTime": "then"}}


@pytest.mark.parametrize("status", [STALLED, LOST])
def test_a_session_that_has_become_ready_meanwhile_is_not_suspended(status):
    answers, stored_edits = [session("1", status)], []

    async def request(_method, _path, edit, **_):
        if edit.get("metadata") == {"resourceVersion": "1"}:
            raise InvalidRequestError("Conflict", "")
        stored_edits.append(edit["spec"])
        return answers.pop() if answers else session("2", {"phase": "Ready"})

    async def main():
        cluster = Cluster(Target({"server": "https://127.0.0.1"}, {}, "team"), None)
        cluster.request = request
        await SessionCalls(RemoteSession(cluster, answers[0], Mock(), Mock())).resume()

    asyncio.run(main())
    assert stored_edits == [{"suspend": None}] * 2
