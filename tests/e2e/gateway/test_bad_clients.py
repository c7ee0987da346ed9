"""Clients that send too much, too slowly or nonsense, and a replica that dies."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2
import pytest

from cluster.shell import run
from dev import gateway
from sandboxrun import Client, ClusterError
from sandboxrun.gateway import limits
from tests.e2e.gateway.callers import Caller
from tests.e2e.harness import SCRIPTS, eventually
from tests.unit.client import certificates

pytestmark = pytest.mark.usefixtures("no_request_failed")
SLEEPERS = "grep -l 'slee[p]' /proc/*/cmdline | wc -l"


@pytest.fixture(scope="module")
def caller(own_gateway, team):
    return Caller.with_new_key(own_gateway.url, team, "--rate=100000", "--storage-class=absent")


def answer_to(caller, data):
    with caller.socket() as connection:
        connection.sendall(data)
        return connection.recv(4096)


def test_too_much_is_refused_at_once(caller, team, box):
    for head in (
        caller.head("POST", "/v1/runs", f"content-length: {limits.BODY_BYTES + 1}"),
        caller.head("PUT", f"{box}/files?path=a", f"content-length: {64 * 2**20 + 1}"),
        caller.head("GET", "/v1/key", f"a: {'b' * limits.HEAD_BYTES}"),
        caller.head("GET", f"/v1/key?{'b' * limits.HEAD_BYTES}"),
        caller.head("GET", "/v1/key", f"endless: {'b' * 2**20}").strip(),
    ):
        assert answer_to(caller, head).startswith(b"HTTP/1.1 413")
    caller.output(box, "echo kept >a")
    for method, path, mebibytes in (("POST", "/v1/runs", 5), ("PUT", f"{box}/files?path=a", 65)):
        assert caller.refusal(method, path, content=(bytes(2**20) for _ in range(mebibytes))) == (413, "TooLarge")
    eventually(lambda: caller.output(box, "ls -A; cat a") == "a\nkept\n")
    with ExitStack() as stack:
        for _ in range(6):
            hoarder = stack.enter_context(caller.socket())
            hoarder.sendall(caller.head("POST", "/v1/runs", f"content-length: {4 * 2**20}") + bytes(4 * 2**20 - 1))
        eventually(lambda: caller.http.post("/v1/runs", content=bytes(4 * 2**20)).status_code == 429, seconds=10)
        assert caller.output(box, "echo small") == "small\n"
        assert Caller.with_new_key(caller.url, team).refusal("POST", "/v1/runs", content=bytes(4 * 2**20))[0] == 400
    eventually(lambda: caller.http.post("/v1/runs", content=bytes(4 * 2**20)).status_code == 400, seconds=10)


def test_unread_answers_count_against_their_key_and_a_flood_of_requests_is_cut(caller, box):
    body = json.dumps({"command": "head -c 1048576 /dev/zero | tee /dev/stderr"})
    with ExitStack() as stack:
        for _ in range(2):
            (deaf := stack.enter_context(caller.socket())).setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            deaf.sendall(caller.head("POST", f"{box}/exec", f"content-length: {len(body)}") + body.encode())
        eventually(lambda: caller.http.post("/v1/runs", content=bytes(2**20)).status_code == 429, seconds=20)
    with caller.socket() as flood, suppress(ConnectionError):
        flood.sendall(b"GET /docs HTTP/1.1\r\n\r\n" * 100)
        assert flood.makefile("rb").read().count(b"HTTP/1.1 200") < 100


def test_connections_are_limited_and_silent_ones_are_closed(caller):
    with ExitStack() as stack:
        silent = [stack.enter_context(caller.socket()) for _ in range(limits.CONNECTIONS)]
        refusal = answer_to(caller, caller.head("GET", "/v1/key"))
        assert (refusal[:12], b"retry-after: 1" in refusal) == (b"HTTP/1.1 429", True)
        with suppress(ConnectionResetError):
            assert silent[0].recv(1) == b""
    eventually(lambda: answer_to(caller, caller.head("GET", "/v1/key")).startswith(b"HTTP/1.1 200"), seconds=10)


def test_a_client_that_vanishes_leaves_no_sandbox_and_no_process(caller, team, box):
    def request(path, body, *lines):
        connection, text = stack.enter_context(caller.socket()), json.dumps(body)
        connection.sendall(caller.head("POST", path, f"content-length: {len(text)}", *lines) + text.encode())

    with ExitStack() as stack:
        request("/v1/runs", {"command": ["sleep", "99"]})
        request("/v1/runs", {"command": ["sleep", "99"]}, "accept: text/event-stream")
        # It never gets ready, so its request is still open when the client goes.
        request("/v1/sessions", {"storage": {"size": "1Mi", "storageClassName": "absent"}})
        request(f"{box}/exec", {"command": "exec sleep 99"})
        eventually(lambda: [run["status"].get("phase") for run in team.list("sandboxruns")] == ["Running"] * 2)
        assert (len(team.list("sandboxsessions")), caller.output(box, SLEEPERS)) == (3, "1\n")
    eventually(lambda: len(team.sandboxes()) == len(team.list("sandboxsessions")) == 1, seconds=40)
    assert caller.output(box, SLEEPERS) == "0\n"


def test_a_killed_replica_never_makes_code_run_twice(caller, team, box):
    spec = {
        "sessionName": "work",
        "command": ["sh", "-c", "echo >>starts; until [ -e go ]; do sleep 0.1; done; echo done"],
    }
    with gateway.served(team.name) as doomed, ThreadPoolExecutor() as threads:
        first = threads.submit(caller.at(doomed.url).ok, "POST", "/v1/runs", spec, headers={"idempotency-key": "a"})
        session = caller.at(doomed.url).sdk().get_session("work")
        eventually(lambda: caller.output(box, "cat starts 2>/dev/null; true"))
        doomed.process.kill()
        assert isinstance(first.exception(), httpx2.TransportError)
        with pytest.raises(ClusterError, match="Cannot reach the gateway"):
            session.exec("echo >>starts")
    caller.output(box, "touch go")
    assert caller.ok("POST", "/v1/runs", spec, headers={"idempotency-key": "a"})["stdout"] == "done\n"
    assert caller.output(box, "wc -l <starts") == "1\n"


def test_tls(caller, team, tmp_path, monkeypatch):
    (tmp_path / "crt").write_text(certificates.SERVER.certificate + certificates.INTERMEDIATE.certificate)
    (tmp_path / "key").write_text(certificates.SERVER.key)
    (tmp_path / "ca").write_text(certificates.ROOT.certificate)
    with gateway.served(team.name, "--tls", str(tmp_path / "crt"), str(tmp_path / "key")) as reached:
        url = reached.url.replace("localhost", "127.0.0.1")
        with pytest.raises(ClusterError, match="SSL_CERT_FILE"):
            Client(url=url, api_key=caller.credential).list_runs()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca"))
        assert Client(url=url, api_key=caller.credential).get_session("work").exec("echo a").stdout == "a\n"


def test_schemathesis_finds_no_failure_and_no_answer_outside_the_schema(own_gateway, team, tmp_path):
    """The key's one place is taken, so no further sandbox starts. The routes that would delete that one come last."""
    fuzzed = Caller.with_new_key(own_gateway.url, team, "--rate=1000000", "--sandboxes=1")
    box = fuzzed.session("fuzzed", network={"mode": "Proxy"})
    fuzzed.ok("POST", "/v1/runs?name=fuzzed", {"sessionName": "fuzzed", "code": "1"})
    process = fuzzed.ok("POST", f"{box}/processes", {"command": "echo a"})["id"]
    known = f'parameters = {{ "path.id" = "fuzzed", "path.process" = "{process}" }}'
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [SCRIPTS / "schemathesis", "run", f"{own_gateway.url}/openapi.json", f"--checks={checks}", "--seed=1"]
    command += ["--max-examples=12", "--phases=fuzzing", "--request-timeout=30", "--generation-database=none"]
    command += [f"--header=Authorization: Bearer {fuzzed.credential}", "--suppress-health-check=all", "--no-shrink"]
    (tmp_path / "schemathesis.toml").write_text(known)
    methods = [method for path in fuzzed.ok("GET", "/openapi.json")["paths"].values() for method in path]
    for flag, count in (("exclude", len(methods) - methods.count("delete")), ("include", methods.count("delete"))):
        assert f"Tested: {count}\n" in run(*command, f"--{flag}-method=DELETE", cwd=tmp_path, env={"NO_PROXY": "*"})
