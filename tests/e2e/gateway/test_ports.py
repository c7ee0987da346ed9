"""Published ports. tests/platforms/test_browser.py tries them in a browser."""

import json
import os
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from sandboxrun.common.keys import parse_key
from tests.e2e.gateway.callers import Caller
from tests.e2e.harness import eventually

SERVER = Path(__file__).with_name("echo_server.py").read_text()


class Visitor(Caller):
    """A client of one port, without a credential."""

    def __init__(self, url, link):
        super().__init__(url, "")
        self.host, self.token = urlsplit(link).netloc, link.partition("=")[2]
        self.http.headers["host"] = self.host

    def status(self, path="/", **headers):
        return self.http.get(
            path, headers={name.replace("_", "-"): value for name, value in headers.items()}
        ).status_code


def serve(caller, box):
    caller.ok("POST", f"{box}/processes", {"command": ["python", "-c", SERVER]})
    caller.output(box, ["bash", "-c", "until (: >/dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.1; done"])


@pytest.fixture(scope="module")
def visitor(caller, gateways, team, box):
    serve(caller, box)
    env = os.environ | {"SANDBOXRUN_URL": caller.url, "SANDBOXRUN_API_KEY": caller.credential, "KUBECONFIG": "/absent"}
    link = team.cli_output("ports", "work", "--publish", "8000", env=env).decode().strip()
    assert team.cli_output("ports", "work", env=env).decode().split()[3:] == [
        "8000",
        "private",
        link.partition("/?")[0],
    ]
    return Visitor(gateways[1], link)


def test_a_private_port_needs_its_own_sessions_token_and_the_sandbox_never_sees_that(
    caller, gateways, team, box, visitor
):
    stranger, sibling = Caller.with_new_key(gateways[0], team), caller.session()
    assert visitor.status() == 401
    asked = visitor.http.options("/", headers={"access-control-request-method": "PUT"})
    assert (asked.status_code, asked.content) == (200, b"")
    for wrong in (stranger, caller.token(sibling, "ports"), caller.token(box, "exec", "read", "write")):
        assert visitor.status(authorization=f"Bearer {wrong.credential}") == 403
    assert visitor.status(f"/?sandboxrun_token={caller.credential}") == 401
    assert "no sockets" in caller.http.put(f"{sibling}/ports/80").text
    caller.ok("DELETE", sibling)
    cookie = f"a=b; __Host-sandboxrun={visitor.token}"
    for path, headers in (
        (f"/x?a=%2F&sandboxrun_token={visitor.token}", {}),
        ("/x?a=%2F", {"authorization": f"Bearer {caller.credential}"}),
        ("/x?a=%2F", {"x-sandboxrun-token": visitor.token, "authorization": "Basic theirs"}),
        ("/x?a=%2F", {"cookie": cookie, "sec-fetch-site": "same-origin"}),
    ):
        seen = visitor.http.get(path, headers=headers).json()
        assert (seen["path"], seen["headers"]["host"]) == ("/x?a=%2F", "localhost:8000")
        assert not [each for each in ("sbt_", "sbr_", "sandboxrun") if each in json.dumps(seen)]
    assert seen["headers"]["cookie"] == "a=b"
    assert visitor.status(cookie=cookie, sec_fetch_site="same-site") == 403
    assert visitor.status(cookie=cookie, origin="http://80-other.localhost") == 403
    assert visitor.status(cookie=cookie, service_worker="script") == 403
    assert Caller(caller.url, "").http.get("/v1/key", headers={"cookie": cookie}).status_code == 401
    # A port's host is the sandbox's alone.
    assert visitor.http.get("/v1/key", headers=caller.headers).json()["path"] == "/v1/key"


def test_bodies_stream_both_ways_and_websockets_work(visitor):
    token = {"x-sandboxrun-token": visitor.token}
    assert visitor.http.post("/", content=(bytes(2**20) for _ in range(9)), headers=token).json()["size"] == 9 * 2**20
    asked = [
        ("set-cookie", "a=b; Domain=localhost; Path=/"),
        ("set-cookie", "__Host-sandboxrun=x"),
        ("clear-site-data", '"*"'),
    ]
    answer = visitor.http.get("/", params=asked, headers=token)
    assert (answer.headers["set-cookie"], "clear-site-data" in answer.headers) == ("a=b; Path=/", False)
    with visitor.websocket("/chat", visitor.host, subprotocols=[f"bearer.{visitor.token}", "chat"]) as chat:
        chat.send("hello")
        assert (chat.recv(), chat.subprotocol) == ("hello", "chat")
        with pytest.raises(ConnectionClosed, match="4000"):
            chat.recv()
    foreign = {"cookie": f"__Host-sandboxrun={visitor.token}", "origin": "http://elsewhere.example"}
    with pytest.raises(InvalidStatus, match="403"):
        visitor.websocket("/chat", visitor.host, additional_headers=foreign)


def test_a_public_port_is_open_until_it_is_taken_back(caller, gateways, box, visitor):
    closed = Visitor(gateways[1], caller.ok("PUT", f"{box}/ports/9", {"public": True})["link"])
    assert closed.refusal("GET", "/") == (502, "PortUnreachable")
    caller.ok("DELETE", f"{box}/ports/9")
    eventually(lambda: closed.status() == 404, seconds=5)
    caller.ok("PUT", f"{box}/ports/8000", {"public": True})
    eventually(lambda: visitor.status() == 200, seconds=5)
    with visitor.http.stream("GET", "/endless") as answer:
        lines = answer.iter_lines()
        assert "endless" in next(lines)
        caller.ok("PUT", f"{box}/ports/8000", {"public": False})
        with pytest.raises(httpx2.TransportError):
            list(lines)


def test_only_an_authenticated_request_wakes_a_session_and_a_url_dies_with_its_key(gateways, team):
    owner = Caller.with_new_key(gateways[0], team)
    sleepy = {"storage": {"size": "1Gi"}, "idleAction": "Suspend", "idleTimeoutSeconds": 5}
    box = owner.session("sleepy", network={"mode": "Loopback"}, **sleepy)
    visitor = Visitor(gateways[1], owner.ok("PUT", f"{box}/ports/8000", {"public": True})["link"])
    team.session_in(f"k{parse_key(owner.credential).id}-sleepy", "Suspended")
    assert (visitor.refusal("GET", "/"), owner.ok("GET", box)["phase"]) == ((409, "Suspended"), "Suspended")
    # A suspend keeps no process, so nothing listens at first.
    assert visitor.status(x_sandboxrun_token=owner.token(box, "ports").credential) == 502
    assert owner.ok("GET", box)["phase"] == "Ready"
    team.kubectl("delete", "sandboxkey", owner.name)
    eventually(lambda: visitor.status() == 404, seconds=10)
