import asyncio

import pytest

import sandboxrun
from sandboxrun import AsyncClient, Client, InvalidRequestError, NotFoundError, NotStartedError
from tests.unit.client.scripted import COMPLETED, TIME
from tests.unit.client.waiting import run, until


@pytest.fixture
def client(cluster):
    with Client(kubeconfig=cluster.kubeconfig) as client:
        yield client


def test_runs_are_submitted_listed_over_pages_awaited_cancelled_and_deleted(cluster, client):
    first, second, third = (client.submit(name, name=name) for name in "abc")
    assert (first.name, first.phase, first.message, first.ended) == ("a", "Pending", "Queued.", False)
    client.cancel_run(second)
    client.delete_run(third.name)
    client.submit("d", name="d")
    listed = [(each.name, each.resource["spec"].get("cancel")) for each in client.list_runs()]
    assert listed == [("a", None), ("b", True), ("d", None)]
    cluster.release()
    assert (client.wait_for_run(first).stdout, client.wait_for_run("d").stdout) == ("a", "d")
    assert (client.get_run("a").ended, [box.name for box in client.list_sessions()]) == (True, ["box"])
    with pytest.raises(NotFoundError):
        client.wait_for_run("c")


def test_a_wait_that_is_given_up_leaves_the_run_going(cluster, client):
    async def cancel_a_wait():
        waiting = asyncio.create_task(AsyncClient(kubeconfig=cluster.kubeconfig).wait_for_run("a"))
        await until(lambda: cluster.watches)
        waiting.cancel()
        await asyncio.wait([waiting])

    submitted = client.submit("1", name="a")
    run(cancel_a_wait())
    for seconds in (0, 0.05):
        with pytest.raises(sandboxrun.WaitTimeoutError, match="Pending") as timeout:
            client.wait_for_run(submitted, timeout_seconds=seconds)
        assert timeout.value.resource == client.get_run("a").resource == submitted.resource


def test_waiting_for_a_run_that_never_started_raises_as_run_does(cluster, client):
    status = {"phase": "Failed", "reason": "Rejected", "message": "No.", "completionTime": TIME}
    cluster.store("sandboxruns", {"metadata": {"name": "a"}, "spec": {}}, status)
    with pytest.raises(NotStartedError, match="No"):
        client.wait_for_run("a")


@pytest.mark.parametrize("options", [{"on_stdout": print}, {"upload": ["a"]}, {"stdin": b"\xff"}])
def test_submit_refuses_what_needs_the_client_to_stay(cluster, client, options):
    with pytest.raises(InvalidRequestError, match="Use run"):
        client.submit("1", **options)
    assert not cluster.requests


def test_the_logs_of_an_ended_run_come_from_its_status(cluster, client):
    status = COMPLETED | {"stdout": "out", "stderrBase64": "/w==", "stdoutTruncated": True, "stdoutBytes": 99}
    cluster.store("sandboxruns", {"metadata": {"name": "a"}, "spec": {}}, status)
    out, errors, notices = [], [], []
    client.read_logs("a", follow=True, on_stdout=out.append, on_stderr=errors.append, on_notice=notices.append)
    assert (out, errors, [notice[:30] for notice in notices]) == (
        [b"out"],
        [b"\xff"],
        ["The stdout of 99 bytes was cut"],
    )


TOO_LARGE = {
    "code": {"code": "<" * 300_000},
    "control characters": {"code": "\x01" * 300_000},
    "emoji": {"code": "😀" * 400_000},
    "file": {"code": "1", "files": {"a": "&" * 300_000}},
    "variables": {"code": "1", "env": dict.fromkeys("abc", ">" * 100_000)},
    "code with stdin": {"code": "<" * 150_000, "stdin": "<" * 130_000},
    "streamed": {"code": "<" * 300_000, "on_stdout": print},
}


@pytest.mark.parametrize("options", TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_run_that_etcd_could_not_hold_is_refused_as_too_large(cluster, client, options):
    cluster.release()
    with pytest.raises(InvalidRequestError, match="too large to store") as refusal:
        client.run(**options)
    assert (refusal.value.reason, cluster.requests) == ("TooLarge", [])


def test_text_that_is_not_ascii_is_not_inflated_past_the_servers_limit_for_a_body(cluster, client):
    cluster.release()
    assert client.run("😀" * 300_000).ok


@pytest.mark.parametrize("path", ["version", "/a b", "/é", "/a\r\nb"])
def test_a_raw_request_refuses_a_malformed_path(client, path):
    with pytest.raises(InvalidRequestError, match="not a path"):
        client.request("GET", path)


def test_a_secret_is_stored_and_its_hosts_cannot_be_changed_under_another_key(cluster, client):
    client.set_secret("model", "a\n", hosts=["api.test"], headers=["Authorization"])
    assert cluster.objects["secrets"]["model"]["data"] == {"token": "YQ=="}
    for options, words in [
        ({"hosts": ["other.test"], "key": "second"}, "also holds token"),
        ({"hosts": []}, "The host"),
        ({"hosts": ["api.test"], "headers": ["A: b"]}, "A header must"),
    ]:
        with pytest.raises(InvalidRequestError, match=words):
            client.set_secret("model", "b", **options)


def test_a_wait_of_no_time_sees_that_a_submitted_run_has_ended_since(cluster):
    client = Client(kubeconfig=cluster.kubeconfig)
    submitted = client.submit("1")
    cluster.objects["sandboxruns"][submitted.name]["status"] = COMPLETED
    assert client.wait_for_run(submitted, timeout_seconds=0).ok
