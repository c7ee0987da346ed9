"""`Client.map` against a scripted runner, which prints each case's code."""

import asyncio
import base64
import gc
import json
import subprocess
import sys
from collections import Counter
from contextlib import aclosing, closing
from itertools import count, islice

import pytest

from sandboxrun import AsyncClient, Client, InvalidRequestError, NotStartedError, check_case
from sandboxrun.client.calls import fleet, mapping
from tests.unit.client import scripted


@pytest.fixture
def cluster(tmp_path):
    with scripted.serving(tmp_path, multiplexes=True) as served:
        served.release()
        yield served


@pytest.fixture
def client(cluster):
    with closing(Client(kubeconfig=cluster.kubeconfig)) as opened:
        yield opened


def sessions(cluster):
    return set(cluster.objects["sandboxsessions"]) - {"box"}


def sent(cluster):
    sources = filter(None, (each.request["job"].get("source") for each in cluster.runner.streams))
    return Counter(base64.b64decode(source["text"]).decode() for source in sources)


def test_results_keep_their_order_and_only_as_many_sandboxes_start_as_are_of_use(cluster, client):
    async def slow(_):
        await asyncio.sleep(0.2)

    cluster.runner.do_slow = slow
    results = client.map(["slow", *map(str, range(50))], sandboxes=3)
    assert [each.stdout for each in results] == ["", *map(str, range(50))]
    assert cluster.requests.count(("POST", "sandboxsessions", None)) == 3
    assert [each.ok for each in client.map(["1"], sandboxes=9)] + list(client.map([])) == [True]
    assert cluster.requests.count(("POST", "sandboxsessions", None)) == 4
    assert not sessions(cluster)


def test_an_endless_input_is_read_only_as_far_as_needed(cluster, client):
    numbers = count()
    with closing(client.map(map(str, numbers), sandboxes=1)) as results:
        assert [each.stdout for each in islice(results, 20)][-1] == "19"
    assert next(numbers) < 30
    assert not sessions(cluster)


def test_a_slow_case_holds_back_a_bounded_number_of_results(cluster, client, monkeypatch):
    async def slow(_):
        await asyncio.sleep(1)

    monkeypatch.setattr(mapping, "MOST_HELD_RESULTS", 10)
    cluster.runner.do_slow, numbers = slow, count()
    with closing(client.map(("fast" if number else "slow" for number in numbers), sandboxes=2)) as results:
        next(results)
    assert 10 <= next(numbers) <= 16


def test_a_lost_sandbox_costs_only_the_case_that_it_was_sent(cluster, client):
    async def lose(stream):
        cluster.objects["sandboxsessions"].clear()
        await stream.socket.close()

    cluster.runner.do_lose = lose
    codes = ["1", "lose", "2", "3"]
    reasons = [each.reason for each in client.map(codes, sandboxes=1)]
    assert reasons == ["Completed", "SandboxLost", "Completed", "Completed"]
    assert sent(cluster) == Counter(codes)


def test_a_sandbox_that_cannot_isolate_ends_the_map_before_any_case_is_used_up(cluster, client):
    async def refuse(stream):
        await stream.emit(scripted.Kind.DONE, b'{"error": "no namespaces"}')
        await asyncio.Event().wait()

    cluster.runner.do_true = refuse
    with pytest.raises(NotStartedError, match="no namespaces"):
        next(client.map(["1", "2"], sandboxes=1))
    assert not sent(cluster)
    assert not sessions(cluster)


def test_an_unforeseen_error_reaches_the_caller(client, monkeypatch):
    async def fail(*_):
        raise ZeroDivisionError

    monkeypatch.setattr(fleet, "run_case", fail)
    with pytest.raises(ZeroDivisionError):
        next(client.map(["1"]))


def test_a_checker_has_its_sandbox_before_the_cases_can_use_up_a_quota(cluster, client):
    list(client.map([{"code": "a", "checker": "check"}] * 4, sandboxes=2))
    checks = [each for each in cluster.runner.streams if "answer" in each.request["job"]["command"]]
    assert any(each.socket is cluster.runner.streams[0].socket for each in checks)


def test_the_expected_output_is_never_sent_to_a_sandbox_of_cases(cluster, client):
    cases = [{"code": "a", "expected_stdout": "secret"}, {"code": "b", "expected_stdout": "secret", "checker": "check"}]
    assert [each.reason for each in client.map(cases, sandboxes=1)] == ["WrongOutput", "Completed"]
    told = {id(each.socket) for each in cluster.runner.streams if "c2VjcmV0" in json.dumps(each.request)}
    of_cases = {id(each.socket) for each in cluster.runner.streams if '"text": "YQ=="' in json.dumps(each.request)}
    assert len(told) == len(of_cases) == 1
    assert told != of_cases


@pytest.mark.parametrize("error", [InvalidRequestError, ZeroDivisionError])
def test_the_results_before_a_bad_case_or_a_failing_input_come_first(cluster, client, error):
    def cases():
        yield from "abc"
        yield {"code": "1", "timeout": 1} if error is InvalidRequestError else 1 / 0

    results = client.map(cases())
    assert [next(results).stdout for _ in "abc"] == list("abc")
    with pytest.raises(error, match=r"index 3: A case has no 'timeout'. Did you mean timeout_seconds|division"):
        next(results)
    assert not sessions(cluster)


def test_a_generator_that_is_dropped_cleans_up(cluster, client):
    for _ in client.map(map(str, count())):
        assert sessions(cluster)
        break
    gc.collect()
    assert not sessions(cluster)


def test_a_program_that_exits_in_mid_iteration_cleans_up(cluster):
    program = "import sandboxrun, sys\nkept = sandboxrun.Client(kubeconfig=sys.argv[1]).map(['1'] * 99)\nnext(kept)"
    done = subprocess.run([sys.executable, "-c", program, cluster.kubeconfig], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr, sessions(cluster)) == (0, b"", set())
    assert cluster.runner.streams


def test_the_async_twin_cleans_up_when_it_is_closed_or_cancelled(cluster):
    async def numbers():
        for number in count():
            yield str(number)

    async def consume(client, enough):
        async for _ in client.map(numbers()):
            enough.set()

    async def main():
        client, enough = AsyncClient(kubeconfig=cluster.kubeconfig), asyncio.Event()
        assert [each.stdout async for each in client.map(list("abc"))] == list("abc")
        async with aclosing(client.map(numbers())) as results:
            assert (await anext(results)).stdout == "0"
        assert not sessions(cluster)
        task = asyncio.create_task(consume(client, enough))
        await enough.wait()
        task.cancel()
        await asyncio.wait([task])
        assert not sessions(cluster)

    asyncio.run(main())


def test_an_older_runner_is_never_sent_a_case_as_a_run(cluster, client):
    client.get_session("box").run("1", isolated=True)
    assert [each.request["operation"] for each in cluster.runner.streams] == ["case"]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({}, "exactly one of code and command"),
        ({"code": "1", "command": "true"}, "exactly one of code and command"),
        (7, "A case is code, or a mapping"),
        ({"code": "1", "expectedStdout": "1"}, "Did you mean expected_stdout"),
        ({"code": "1", "expected_stdout": 42}, "expected_stdout must be text"),
        ({"code": "1", "memory": 256}, "memory must be an amount from 1Mi"),
        ({"code": "1", "memory": "256MB"}, "such as '256Mi'"),
        ({"code": "1", "timeout_seconds": float("nan")}, "timeout_seconds must be"),
        ({"code": "1", "timeout_seconds": True}, "timeout_seconds must be"),
        ({"code": "1", "args": "a b"}, "args must be a list"),
        ({"code": "1", "files": {"../a": ""}}, "under the working folder"),
        ({"code": "1", "env": {"A": 1}}, "env must be"),
        ({"code": "1", "checker": {"cod": "1"}}, "In the checker: A case has no 'cod'"),
    ],
)
def test_a_bad_case_is_refused_with_its_cause(case, words):
    with pytest.raises(InvalidRequestError, match=words):
        check_case(case)
