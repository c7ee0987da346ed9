"""Who may do what: keys, tokens, and the gateway's own account."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from sandboxrun import InvalidRequestError, NotFoundError, NotStartedError, PermissionDeniedError, SandboxError
from sandboxrun.common.keys import parse_key
from sandboxrun.gateway.api.app import document
from tests.e2e.gateway.callers import Caller
from tests.e2e.harness import API_VERSION, SYSTEM, KubectlError, eventually, kubectl, manifest, offered

ACCOUNT = f"--as=system:serviceaccount:{SYSTEM}:sandboxrun-gateway"
ALL = ("exec", "read", "write", "ports")
BODIES = {
    "create_run": {"code": "1"},
    "run_code": {"code": "1"},
    "run_command": {"command": "true"},
    "spawn_process": {"command": "true"},
    "set_allowed_hosts": {"hosts": []},
    "edit_allowed_hosts": {},
    "create_token": {"permissions": ["exec"]},
}
PERMISSIONS = {"read_file": "read", "list_files": "read", "write_file": "write"}


@pytest.fixture(scope="module")
def stranger(gateways, team):
    return Caller.with_new_key(gateways[1], team)


@pytest.fixture(scope="module")
def strangers_box(stranger):
    return stranger.session("other")


@pytest.fixture(scope="module")
def routes(caller, team, box):
    """Every route, aimed at the caller's objects: its name, method, path and body."""
    caller.ok("POST", "/v1/runs?name=work", {"sessionName": "work", "code": "1"})
    caller.ok("PUT", f"{box}/ports/80")
    process = caller.ok("POST", f"{box}/processes", {"command": "true"})["id"]
    found = [
        (each["operationId"], method, path.format(id="work", process=process, port=80), BODIES.get(each["operationId"]))
        for path, operations in document()["paths"].items()
        for method, each in operations.items()
    ]
    root = f"/apis/{API_VERSION}/namespaces/{team.name}"
    for plural in ("sandboxruns", "sandboxsessions"):
        found += [("sdk", method, f"{root}/{plural}/work", {"spec": {}}) for method in ("get", "patch", "delete")]
        found += [("sdk", method, f"{root}/{plural}", {}) for method in ("get", "post")]
    return [
        *found,
        ("terminal", "ws", f"{box}/terminal", None),
        ("sdk", "ws", f"{root}/sandboxsessions/work/attach", None),
    ]


def status_of(who, method, path, body):
    if method != "ws":
        return who.http.request(method, path, json=body, params={"path": "file"}).status_code
    try:
        with who.websocket(path):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def test_every_route_refuses_no_key_another_key_and_another_sessions_token(caller, stranger, strangers_box, routes):
    nobody, forged = (
        Caller(caller.url, ""),
        Caller(caller.url, caller.credential[:20] + "0" * 36 + caller.credential[56:]),
    )
    sibling = caller.token(second := caller.session(), *ALL)
    tokens = (sibling, stranger.token(strangers_box, *ALL))
    assert len(routes) > 40
    for name, *request in routes:
        assert [status_of(each, *request) for each in (nobody, forged)] == [401, 401], name
        assert [status_of(each, *request) for each in tokens] == [403, 403], name
        if "/work" in request[1]:
            assert status_of(stranger, *request) == 404, name
    assert [each["id"] for each in stranger.ok("GET", "/v1/sessions")["items"]] == ["other"]
    assert stranger.ok("GET", "/v1/runs", params={"selector": "sandboxrun.dev/key"})["items"] == []
    assert stranger.sdk().list_sessions(f"sandboxrun.dev/key={parse_key(caller.credential).id}") == []
    # A token binds the session, and not its name.
    caller.ok("DELETE", second)
    eventually(lambda: caller.http.get(second).status_code == 404)
    caller.session(second.rpartition("/")[2])
    assert sibling.refusal("POST", f"{second}/exec", {"command": "true"}) == (403, "Forbidden")
    caller.ok("DELETE", second)


def test_a_token_has_only_its_permissions_and_expires(caller, gateways, box, routes):
    operations = {each["operationId"]: each for path in document()["paths"].values() for each in path.values()}
    needs = {name: "exec" for name, each in operations.items() if each["tags"] == ["Work in a session"]}
    needs |= PERMISSIONS | {"terminal": "exec"}
    for permission in ALL:
        token = caller.token(box, permission).at(gateways[1])
        for name, *request in routes:
            assert (status_of(token, *request) != 403) == (needs.get(name) == permission), (permission, name)
    brief = caller.token(box, "read", seconds=1)
    time.sleep(2)
    assert brief.refusal("GET", f"{box}/folders") == (401, "Unauthorized")


def test_every_field_that_names_an_object_needs_the_key_to_list_or_own_it(
    caller, stranger, gateways, team, box, any_image
):
    team.create(manifest("v1", "ConfigMap", "shared", offered(), data={"a": "listed"}))
    reference, theirs = {"name": "shared", "key": "a"}, caller.sdk().get_session("work").resource["metadata"]
    shapes = [
        {"className": any_image},
        {"mounts": [{"claimName": f"sandbox-{theirs['uid']}", "path": "/a"}]},
        {"network": {"credentials": [{"secretName": "shared", "key": "a", "env": "A"}]}},
    ]
    from_map = {"env": [{"name": "A", "valueFrom": {"configMapKeyRef": reference}}]}
    for fields in (
        *(*shapes, from_map, {"cancelWithPod": "shared"}),
        {"env": [{"name": "A", "valueFrom": {"secretKeyRef": reference}}]},
        {"files": [{"path": "a", "configMapKeyRef": reference}]},
    ):
        for headers in ({}, {"accept": "text/event-stream"}) if fields in shapes else ({},):
            assert stranger.refusal("POST", "/v1/runs", {"code": "1"} | fields, headers=headers) == (403, "Forbidden")
    for fields in (*shapes, {"storage": {"size": "1Gi", "storageClassName": "standard"}}):
        assert stranger.refusal("POST", "/v1/sessions", fields) == (403, "Forbidden")
    stored_name = f"k{parse_key(caller.credential).id}-work"
    for name in ("work", stored_name):
        assert stranger.refusal("POST", "/v1/runs", {"code": "1", "sessionName": name}) == (404, "NotFound")
        assert stranger.refusal("POST", f"/v1/sessions?source={name}") == (404, "NotFound")
    assert stranger.refusal("POST", "/v1/runs?label=sandboxrun.dev/key=a", {"code": "1"}) == (403, "Forbidden")
    sdk, owner = (
        stranger.sdk(),
        {"apiVersion": API_VERSION, "kind": "SandboxSession", "name": "work", "uid": theirs["uid"]},
    )
    with pytest.raises(NotFoundError):
        sdk.run("1", owner=owner)
    for attempt in (
        lambda: sdk.run("1", owner=owner | {"apiVersion": "v1", "kind": "ConfigMap"}),
        lambda: sdk.set_secret("a", "b", hosts=["a.example"]),
        lambda: sdk.request("GET", f"/apis/{API_VERSION}/namespaces/{team.name}/sandboxkeys"),
        lambda: sdk.request("GET", f"/apis/{API_VERSION}/namespaces/default/sandboxruns"),
    ):
        with pytest.raises(PermissionDeniedError):
            attempt()
    trusted = Caller.with_new_key(gateways[0], team, "--config-map=shared", f"--class={any_image}")
    spec = {"className": any_image, "command": ["printenv", "A"]} | from_map
    assert trusted.ok("POST", "/v1/runs?name=work", spec)["stdout"] == "listed\n"
    assert trusted.refusal("POST", "/v1/runs", {"code": "1"}) == (403, "Forbidden")


def test_a_keys_rate_sandboxes_and_expiry(gateways, team):
    hasty = Caller.with_new_key(gateways[0], team, "--rate=3")
    answers = [hasty.http.get("/v1/key") for _ in range(4)]
    assert ([each.status_code for each in answers], answers[3].headers["retry-after"]) == ([200, 200, 200, 429], "20")
    small, spec = Caller.with_new_key(gateways[0], team, "--sandboxes=2"), {"command": ["sleep", "99"]}
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: small.http.post("/v1/runs?background=true", json=spec), range(8)))
    assert sorted(each.status_code for each in answers) == [202] * 2 + [429] * 6
    with pytest.raises(NotStartedError, match="2 sandboxes at once"):
        small.at(gateways[1]).sdk().create_session()
    for each in small.ok("GET", "/v1/runs")["items"]:
        small.ok("DELETE", f"/v1/runs/{each['id']}")
    small.ok("POST", "/v1/runs?background=true", {"code": "1"})
    team.patch("sandboxkey", small.name, {"spec": {"expiryTime": "2020-01-01T00:00:00Z"}})
    eventually(lambda: "expired" in small.http.get("/v1/key").text, seconds=10)


def test_a_removed_key_stops_on_open_streams_too_and_is_never_in_a_log(gateways, team):
    doomed = Caller.with_new_key(gateways[0], team)
    token = doomed.token(box := doomed.session(), "exec").at(gateways[1])
    assert doomed.name in team.cli_output("key", "ls").decode()
    assert doomed.credential[16:56] not in team.cli_output("key", "ls", "-oyaml").decode()
    events = doomed.events("POST", f"{box}/exec", {"command": "echo; sleep 99"})
    next(events)
    with ThreadPoolExecutor() as threads, token.websocket(f"{box}/terminal") as terminal:
        (session,) = doomed.sdk().list_sessions()
        session.exec("true")
        attached = threads.submit(session.exec, "sleep 99")
        code, _, stderr = team.cli("key", "rm", doomed.name)
        removed = time.monotonic()
        assert (code, b"leaves 1 of its sessions" in stderr) == (0, True)
        assert [(name, data["code"]) for name, data in events] == [("error", "Unauthorized")]
        with pytest.raises(ConnectionClosed, match="Unauthorized"):
            list(terminal)
        assert isinstance(attached.exception(), SandboxError)
        assert time.monotonic() - removed < 10
    assert token.refusal("POST", f"{box}/exec", {"command": "true"}) == (401, "Unauthorized")
    (stored,) = team.client().list_sessions(f"sandboxrun.dev/key={parse_key(doomed.credential).id}")
    eventually(lambda: not stored.exec("grep -l 'slee[p]' /proc/*/cmdline").stdout, seconds=20)
    pods = json.loads(kubectl("-n", SYSTEM, "get", "pods", "-lapp.kubernetes.io/name=sandboxrun-gateway", "-ojson"))[
        "items"
    ]
    logs = "".join(kubectl("-n", SYSTEM, "logs", pod["metadata"]["name"]) for pod in pods)
    metrics = "".join(
        kubectl("get", "--raw", f"/api/v1/namespaces/{SYSTEM}/pods/{pod['metadata']['name']}:8080/proxy/metrics")
        for pod in pods
    )
    lines = [each for each in map(json.loads, logs.splitlines()) if each.get("key") == doomed.name]
    assert {("/v1/sessions/{id}/exec", "key"), ("/v1/sessions/{id}/terminal", "token")} <= {
        (each["route"], each["credential"]) for each in lines
    }
    assert f'key="{doomed.name}"' in metrics
    assert not [each for each in (doomed.credential[16:56], token.credential) if each in logs + metrics]


def test_the_gateways_account_reaches_only_the_objects_of_keys(team, caller, box):
    plain = team.submit(code="1", sessionName="absent")
    key = {"sandboxrun.dev/key": "a"}
    pod = team.client().get_session(f"k{parse_key(caller.credential).id}-work").status["sandbox"]["podName"]
    for arguments, stdin in (
        (("delete", "sandboxrun", plain), {}),
        (("label", "sandboxrun", plain, "sandboxrun.dev/key=a"), {}),
        (("create", "-f-"), manifest(API_VERSION, "SandboxRun", "b", spec={"code": "1"})),
        (("create", "-f-"), manifest(API_VERSION, "SandboxRun", "ka-b", key, spec={"code": "1", "sessionName": "b"})),
        (("delete", "sandboxkey", caller.name), {}),
        (("get", "secrets"), {}),
        (("get", "--namespace", SYSTEM, "secret", "sandboxrun-proxy-ca"), {}),
        (("create", "--raw", f"/api/v1/namespaces/{team.name}/pods/{pod}/exec?command=sh&stdout=true", "-f-"), {}),
    ):
        with pytest.raises(KubectlError, match=r"(?i)forbidden"):
            team.kubectl(ACCOUNT, *arguments, stdin=json.dumps(stdin))
    with pytest.raises(KubectlError, match=r"(?i)forbidden"):
        team.kubectl(team.account("edit"), "get", "sandboxkeys")
    with pytest.raises(InvalidRequestError, match="cannot change"):
        team.client().request(
            "PATCH", f"/apis/{API_VERSION}/namespaces/{team.name}/sandboxkeys/{caller.name}", {"spec": {"id": "0" * 12}}
        )
