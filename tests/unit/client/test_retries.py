import json

import pytest

from sandboxrun import Client, ClusterError, InvalidRequestError, PermissionDeniedError
from sandboxrun.client.kube import cluster as cluster_module
from sandboxrun.client.kube import connections
from sandboxrun.client.kube.cluster import RUNS, SESSIONS
from sandboxrun.client.runtime.bridge import block_on
from tests.unit.client.api import WAIT_SECONDS, Request, reply

RUN = {"metadata": {"name": "one"}, "spec": {"code": "1"}}
ABSENT = reply(404, {"reason": "NotFound", "details": {"name": "one"}})
EXISTS = reply(409, {"reason": "AlreadyExists", "message": "It already exists."})


def half_an_answer(request):
    request.answer(201, b"{", Content_Length=99)
    request.cut()


IN_DOUBT = {
    "cut": Request.cut,
    "silence": Request.stay_silent,
    "half an answer": half_an_answer,
    "not JSON": reply(200, b"<html>"),
    "500": reply(500),
    "502": reply(502),
    "a gateway's 503": reply(503),
    "504 with Retry-After": reply(504, Retry_After=1),
}


def create(cluster, plural=RUNS):
    return cluster.create(cluster.path(plural), RUN)


@pytest.fixture
def in_doubt(request, monkeypatch):
    if request.param == "silence":
        monkeypatch.setattr(cluster_module, "REQUEST_TIMEOUT_SECONDS", 1)
    return IN_DOUBT[request.param]


@pytest.mark.parametrize("in_doubt", IN_DOUBT, indirect=True)
def test_a_run_that_may_have_come_and_gone_is_not_sent_again(api, configure, pauses, in_doubt):
    api.script(in_doubt, ABSENT)
    with Client(kubeconfig=configure()) as client, pytest.raises(ClusterError, match="not sent again"):
        client.run("print(1)", ttl_seconds_after_finished=0)
    assert api.seen("method").count("POST") == 1
    # In case it is stored after all.
    assert json.loads(api.requests[-1].body) == {"spec": {"cancel": True}}


@pytest.mark.parametrize("in_doubt", IN_DOUBT, indirect=True)
def test_a_run_whose_answer_was_lost_is_found_even_if_it_is_stored_late(api, connect, pauses, in_doubt):
    api.script(in_doubt, reply(503), ABSENT, reply(200, RUN))
    assert create(connect()) == RUN
    assert api.seen("method") == ["POST", "GET", "GET", "GET"]


@pytest.mark.parametrize("first", [Request.cut, EXISTS])
def test_another_run_of_the_same_name_is_not_taken_for_ours(api, connect, first):
    api.script(first, reply(200, RUN | {"spec": {"code": "2"}}))
    with pytest.raises(InvalidRequestError, match="already exists"):
        create(connect())


def test_a_session_is_sent_again_since_it_starts_no_code(api, connect):
    api.script(Request.cut, EXISTS, reply(200, RUN))
    assert create(connect(), SESSIONS) == RUN
    assert api.seen("method") == ["POST", "POST", "GET"]


def test_a_run_is_sent_again_after_a_connection_that_was_refused(api, connect, pauses, monkeypatch):
    api.script(reply(200, RUN))
    cluster = connect()
    cluster.get(RUNS, "one")
    dial = cluster.server.dial

    def refuse_twice(tls):
        if len(pauses) < 2:
            raise ConnectionRefusedError
        return dial(tls)

    monkeypatch.setattr(cluster.server, "dial", refuse_twice)
    assert (create(cluster), api.seen("method")) == (RUN, ["GET", "POST"])


@pytest.mark.parametrize("status", [429, 503])
def test_a_create_that_is_turned_away_waits_as_long_as_it_is_told(api, connect, pauses, status):
    api.script(*[reply(status, b"Too many requests", Retry_After=8)] * 3, reply(201, RUN))
    assert (create(connect()), pauses) == (RUN, [8, 8, 8])


@pytest.mark.parametrize("value", ["", "soon", "-1", "1.5", "²", "Wed, 21 Oct 2099 07:28:00 GMT"])
def test_a_429_without_usable_seconds_backs_off(api, connect, pauses, value):
    api.script(*[reply(429, Retry_After=value)] * 12, reply(201, RUN))
    assert create(connect()) == RUN
    assert (max(pauses), sum(pauses) > cluster_module.BRIEF_PATIENCE_SECONDS) == (1, True)


@pytest.mark.parametrize(("seconds", "attempts"), [(25, 3), (3600, 1)])
def test_throttling_without_end_is_named(api, connect, pauses, seconds, attempts):
    api.script(reply(429, Retry_After=seconds))
    with pytest.raises(ClusterError, match="too many requests"):
        create(connect())
    assert len(api.requests) == attempts


def test_a_watch_honours_retry_after(api, connect, pauses):
    api.script(reply(500, Retry_After=4), reply(200, b"event"))
    cluster = connect().inner

    async def watch():
        async with cluster.stream("/watch") as response:
            return await response.read_all(WAIT_SECONDS)

    assert (block_on(watch), pauses) == (b"event", [4])


@pytest.mark.parametrize(
    ("status", "error", "words"),
    [(413, InvalidRequestError, "too large for"), (500, ClusterError, "failed the request: No")],
)
def test_a_server_that_answers_is_not_called_out_of_reach(api, connect, pauses, status, error, words):
    api.script(reply(status, {"message": "No."}))
    with pytest.raises(error, match=words):
        create(connect(), SESSIONS)


@pytest.mark.parametrize(
    ("details", "is_advised"),
    [
        ({"group": "sandboxrun.dev"}, True),
        ({"kind": "pods"}, False),
        ({"group": "sandboxrun.dev", "causes": [{}]}, False),
    ],
)
def test_the_advice_on_roles_depends_on_a_refusals_fields_and_not_on_its_text(api, connect, details, is_advised):
    api.script(reply(403, {"message": "Worded anew.", "details": details}))
    with pytest.raises(PermissionDeniedError) as refusal:
        create(connect())
    assert ("create rolebinding" in refusal.value.message) == is_advised


CALLS = {
    "create": create,
    "edit": lambda cluster: cluster.edit(RUNS, "one", {}),
    "delete": lambda cluster: cluster.delete(RUNS, "one"),
    "get": lambda cluster: cluster.get(RUNS, "one", patience=0),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_connection_that_was_dropped_in_silence_fails_no_call_and_gets_no_write(api, connect, monkeypatch, call):
    monkeypatch.setattr(cluster_module, "POOLED_TIMEOUT_SECONDS", 0.2)
    cluster = connect()
    cluster.get(RUNS, "one")
    dropped = api.requests.pop().connection
    api.respond = lambda request: request.stay_silent() if request.connection is dropped else request.answer(200, RUN)
    CALLS[call](cluster)
    assert [each is dropped for each in api.seen("connection")] == ([True, False] if call == "get" else [False])


def test_a_connection_is_used_again_until_it_has_been_idle_for_long(api, connect, monkeypatch):
    cluster = connect()
    cluster.get(RUNS, "one")
    cluster.get(RUNS, "one")
    monkeypatch.setattr(connections, "TRUSTED_IDLE_SECONDS", 0)
    cluster.get(RUNS, "one")
    first, second, third = api.seen("connection")
    assert first is second is not third
