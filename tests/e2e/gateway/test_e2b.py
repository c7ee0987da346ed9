"""E2B's unchanged SDKs against the chart's gateway."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
import yaml
from e2b import ALL_TRAFFIC, CommandExitException, NotFoundException, Template, TimeoutException
from e2b_code_interpreter import Sandbox

from cluster.packages import NODE, add_to_path
from cluster.shell import run
from dev import gateway
from dev.paths import ROOT
from sandboxrun.gateway.e2b import control, entrance
from tests.e2e.examples import example
from tests.e2e.harness import LONGEST_COMMAND, eventually, unique

HERE = Path(__file__).parent
HEADER_ECHO = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(418, explain=str(self.headers))
HTTPServer(("", 8000), Echo).serve_forever()
"""


def access(url, space, *flags):
    key = gateway.create_key(space.name, unique("key"), "--e2b", "--rate=100000", *flags)
    return {"api_key": key, "api_url": url, "sandbox_url": url}


@pytest.fixture(scope="module")
def plain(gateways, team):
    """The SDK talks to one replica about its sandboxes, and to the other within them."""
    return access(gateways[0], team) | {"sandbox_url": gateways[1]}


@pytest.fixture(scope="module")
def opened(gateways, machines, tmp_path_factory):
    template = {"className": machines.class_name, "privileges": "Root"}
    settings = {"templates": {"machine": template}, "allow": [machines.mock.api], "publicPorts": True}
    (file := tmp_path_factory.mktemp("e2b") / "settings.yaml").write_text(json.dumps(settings))
    return access(gateways[0], machines.space, f"--class={machines.class_name}", f"--e2b-settings={file}")


@pytest.fixture(scope="module")
def sandbox(plain):
    with Sandbox.create(timeout=900, **plain) as made:
        yield made


def printed(plain, *command, folder=None, **variables):
    variables |= {f"E2B_{name.upper()}": value for name, value in plain.items()}
    return subprocess.check_output(command, env=os.environ | variables, cwd=folder, text=True, timeout=LONGEST_COMMAND)


def ask(plain, method, path, **options):
    return httpx2.request(method, plain["api_url"] + path, trust_env=False, timeout=60, **options)


def visit_port(plain, box, **headers):
    return ask(plain, "GET", "/", headers={"host": box.get_host(8000)} | headers)


def serve(box):
    box.commands.run("python -m http.server 8000", background=True, timeout=0)
    box.commands.run("until curl -s localhost:8000; do sleep 0.2; done")


def test_the_newest_python_packages_do_a_whole_job(plain):
    assert printed(plain, sys.executable, HERE / "e2b_job.py") == "done\n"


def test_the_older_python_packages_do_a_whole_job(plain):
    older = str(ROOT / ".venv/older-e2b")
    assert printed(plain, sys.executable, "-S", HERE / "e2b_job.py", PYTHONPATH=older) == "done\n"


def test_the_typescript_packages_do_a_whole_job(plain, tmp_path):
    add_to_path(NODE)
    run("npm", "ci", "--prefer-offline", "--ignore-scripts", cwd=shutil.copytree(HERE / "e2b_node", tmp_path / "job"))
    assert printed(plain, "node", "job.ts", folder=tmp_path / "job") == "done\n"


def test_the_manuals_example_takes_the_pod_of_the_manuals_pool(gateways, space):
    (pod,) = space.full(space.pool(**yaml.safe_load(example("e2b.md", "yaml", 1))["spec"] | {"replicas": 1}))
    assert printed(access(gateways[0], space), sys.executable, "-c", example("e2b.md")) == "42\n3\n\n"
    eventually(lambda: pod not in [each["metadata"]["name"] for each in space.sandboxes()])


def test_every_route_in_a_sandbox_refuses_no_token_and_another_sandboxs(plain, sandbox):
    routes = [(port, *route) for port, table in entrance.ROUTES.items() for route in table]
    routes += [
        (entrance.INTERPRETER_PORT, method, f"/contexts/default{end}") for method, end in entrance.CONTEXT_ROUTES
    ]
    with Sandbox.create(**plain) as other:
        theirs = ask(plain, "GET", f"/sandboxes/{other.sandbox_id}", headers={"x-api-key": plain["api_key"]}).json()
        tokens = {header: theirs[f"{purpose}AccessToken"] for purpose, header in entrance.TOKEN_HEADERS.items()}
        for port, method, path in [*routes, (8000, "GET", "/")]:
            by_header = {"e2b-sandbox-id": sandbox.sandbox_id, "e2b-sandbox-port": str(port)}
            for place in (by_header, {"host": sandbox.get_host(port)}):
                for credential in ({}, tokens):
                    status = ask(plain, method, path, headers=place | credential).status_code
                    assert status == (403 if port == 8000 else 401), (method, path, place)
        assert ask(plain, "GET", "/health", headers={"e2b-sandbox-id": other.sandbox_id} | tokens).status_code == 204
        for box in (sandbox, other):
            box.files.write("mine", box.sandbox_id)
        signed = "/files?" + other.download_url("mine").partition("?")[2]
        assert ask(plain, "GET", signed).text == other.sandbox_id
        assert ask(plain, "GET", signed, headers={"e2b-sandbox-id": sandbox.sandbox_id}).status_code == 401
        assert ask(plain, "GET", signed.replace("mine", ".profile")).status_code == 401
        assert ask(plain, "POST", signed, content=b"x").status_code == 401
        expired = other.download_url("mine", use_signature_expiration=-10).partition("?")[2]
        assert ask(plain, "GET", f"/files?{expired}").status_code == 401


def test_every_control_route_refuses_no_key_and_hides_the_sandbox_from_another_key(plain, sandbox, team):
    stranger = {"x-api-key": access(plain["api_url"], team)["api_key"]}
    for route in control.app.routes:
        (method,), path = route.methods, route.path_format.format(id=sandbox.sandbox_id)
        for credential in ({}, {"x-api-key": sandbox.traffic_access_token}):
            assert ask(plain, method, path, json={}, headers=credential).status_code == 401, path
        answer = ask(plain, method, path, json={}, headers=stranger)
        assert answer.status_code == 404 if sandbox.sandbox_id in path else sandbox.sandbox_id not in answer.text, path
    assert sandbox.is_running()


def test_a_port_is_private_and_its_server_never_sees_the_token(plain, sandbox):
    sandbox.files.write("echo.py", HEADER_ECHO)
    sandbox.commands.run("python echo.py", background=True)
    sandbox.commands.run("until curl -s localhost:8000; do sleep 0.2; done")
    assert visit_port(plain, sandbox).status_code == 403
    answer = visit_port(plain, sandbox, **{"e2b-traffic-access-token": sandbox.traffic_access_token, "x-own": "shown"})
    assert (answer.status_code, "X-Own: shown" in answer.text, sandbox.traffic_access_token in answer.text) == (
        418,
        True,
        False,
    )


def test_what_is_not_offered_or_allowed_is_refused_with_its_cause(plain, sandbox):
    refusals = {
        "template builds": lambda: Template.build(Template().from_base_image(), "mine", **plain),
        "no template absent": lambda: Sandbox.create("absent", **plain),
        "MCP gateway": lambda: Sandbox.create("base", mcp={"any": {}}, **plain),
        "e2b.allow": lambda: Sandbox.create(network={"allow_out": ["a.test"], "deny_out": [ALL_TRAFFIC]}, **plain),
        "e2b.publicPorts": lambda: Sandbox.create(network={"allow_public_traffic": True}, **plain),
        "kernel for java": lambda: sandbox.run_code("1", language="java"),
        "privileges Root": lambda: sandbox.commands.run("id", user="root"),
        "lifetimeSeconds": lambda: sandbox.set_timeout(10**7),
    }
    for words, call in refusals.items():
        with pytest.raises(Exception, match=words):
            call()


def test_a_timeout_removes_the_sandbox_and_its_session(gateways, space):
    own = access(gateways[0], space)
    box = Sandbox.create(timeout=3, **own)
    with pytest.raises(TimeoutException, match="reached its end of life"):
        box.commands.run("sleep 50")
    eventually(lambda: not space.list("sandboxsessions"))
    assert not box.is_running()
    with pytest.raises(NotFoundException):
        Sandbox.connect(box.sandbox_id, **own)


def test_the_keys_settings_give_root_hosts_and_public_ports(opened, machines):
    fetch = f"curl --silent --insecure --output /dev/null https://{machines.mock.api}/"
    with Sandbox.create("machine", **opened) as box:
        assert box.commands.run("whoami; sudo whoami").stdout == "user\nroot\n"
        assert box.files.get_info(box.files.write("/opt/a", "a", user="root").path).owner == "root"
        assert box.commands.run(fetch).exit_code == 0
        box.update_network({"allow_internet_access": False})

        def is_refused():
            return box.commands.run(f"{fetch} || echo refused").stdout

        eventually(is_refused)
        serve(box)
        assert visit_port(opened, box).status_code == 200


@pytest.mark.long
def test_a_pause_and_a_snapshot_keep_files_and_not_memory(opened):
    with Sandbox.create("machine", **opened) as box:
        box.commands.run("echo kept | sudo tee /etc/note; sleep 600 &>/dev/null &")
        box.pause(request_timeout=LONGEST_COMMAND)
        assert (box.get_info().state.value, box.is_running()) == ("paused", False)
        again = Sandbox.connect(box.sandbox_id, **opened)
        assert again.files.read("/etc/note") == "kept\n"
        with pytest.raises(CommandExitException):
            again.commands.run("grep -x sleep /proc/*/comm")
        snapshot = again.create_snapshot(request_timeout=LONGEST_COMMAND).snapshot_id
    with Sandbox.create(snapshot, **opened) as copy:
        assert copy.files.read("/etc/note") == "kept\n"
    assert Sandbox.delete_snapshot(snapshot, **opened)
    assert Sandbox.list(**opened).next_items() == []


def test_without_root_a_fork_a_pause_and_an_auto_pause_keep_the_home_folder(plain):
    with Sandbox.create(**plain) as box, ThreadPoolExecutor() as pool:
        box.files.write("note", "kept")
        (fork,) = box.fork()
        with fork:
            assert fork.files.read("note") == "kept"
        pausing = pool.submit(box.pause)
        eventually(lambda: not box.is_running())
        # It must wait for the pause, or its write would go to the session that is about to be deleted.
        Sandbox.connect(box.sandbox_id, **plain).files.write("later", "too")
        pausing.result()
        assert box.commands.run("cat note later").stdout == "kepttoo"
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}, **plain) as box:
        box.files.write("note", "kept")
        box.set_timeout(1)
        eventually(lambda: box.get_info().state.value == "paused")
        assert box.files.read("note") == "kept"


def test_a_repeated_create_finds_the_first_sandbox(plain):
    headers = {"x-api-key": plain["api_key"], "idempotency-key": unique("try")}
    first, second = (ask(plain, "POST", "/sandboxes", json={"templateID": "base"}, headers=headers) for _ in range(2))
    assert first.json() == second.json()
    assert Sandbox.kill(first.json()["sandboxID"], **plain)


def test_bad_input_is_refused_at_once(plain, sandbox):
    key = {"x-api-key": plain["api_key"], "content-type": "application/json"}
    for body in (b"{", b"[]", rb'{"templateID": "base", "metadata": {"a": "\ud800"}}'):
        assert ask(plain, "POST", "/sandboxes", content=body, headers=key).status_code == 400, body
    assert ask(plain, "GET", "/v2/sandboxes?startedAfter=0001-01-01T00:00:00", headers=key).status_code == 200
    token = ask(plain, "GET", f"/sandboxes/{sandbox.sandbox_id}", headers=key).json()["envdAccessToken"]
    inside = {"e2b-sandbox-id": sandbox.sandbox_id, "x-access-token": token}
    many = ask(plain, "POST", "/filesystem.Filesystem/WatchDir", content=bytes(50_000), headers=inside)
    assert json.loads(many.content[5:])["error"]["code"] == "invalid_argument"
