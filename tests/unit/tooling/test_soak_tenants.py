"""The number of stored objects must level off, or the leader's memory cannot. Deleting them must hide no leak."""

from unittest.mock import Mock

import pytest

from soak import tenants

LONG_AGO = "2020-01-01T00:00:00Z"


def stored(kind, name, ended=LONG_AGO):
    return {"kind": kind, "metadata": {"name": name, "uid": name}, "status": {"completionTime": ended} if ended else {}}


def pod(label, uid):
    return {"metadata": {"name": uid, "labels": {f"sandboxrun.dev/{label}": uid}}, "status": {"phase": "Running"}}


@pytest.fixture
def tenant(monkeypatch):
    monkeypatch.setattr(tenants, "Client", Mock())
    tenant = tenants.Tenant("team", "/witness", Mock(), "image")
    tenant._sessions, tenant._finished = 1, {"run-0", "run-2"}
    objects = [
        stored("SandboxRun", "run-0"),
        stored("SandboxRun", "run-1"),
        stored("SandboxRun", "run-2", ended=None),
        stored("SandboxSession", "session-0"),
        stored("SandboxSession", "session-1"),
    ]
    pods = [pod("run-uid", "run-0"), pod("run-uid", "run-2"), pod("session-uid", "session-0")]
    monkeypatch.setattr(tenant, "_list", lambda plurals: pods if plurals == "pods" else objects)
    return tenant


def test_old_runs_and_sessions_go_unless_a_client_would_create_them_again(tenant):
    tenant.delete_old()
    deleted = [call.args[1].partition("/team/")[2] for call in tenant._client.request.call_args_list]
    assert deleted == ["sandboxruns/run-0", "sandboxsessions/session-0"]


def test_the_pods_that_they_left_count_as_leaks(tenant):
    assert tenant.delete_old() == ["pod/run-0", "pod/session-0"]
