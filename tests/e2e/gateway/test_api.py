"""The routes, on the chart's two replicas."""

import base64
import json
import os
import re
from pathlib import Path

from cluster.shell import run
from dev import typescript
from tests.e2e.harness import eventually


def test_a_run_waits_streams_or_goes_to_the_background(caller, gateways, team):
    # As curl sends it.
    form = {"content-type": "application/x-www-form-urlencoded"}
    ended = caller.ok("POST", "/v1/runs", content='{"code": "print(6 * 7)"}', headers=form, params={"label": "a=b"})
    assert (ended["reason"], ended["stdout"], ended["labels"]) == ("Completed", "42\n", {"a": "b"})
    code = (
        "import os, time; os.write(1, b'\\xc3'); time.sleep(0.3); os.write(1, b'\\xa9'); os.write(2, b'\\xff'); exit(3)"
    )
    *chunks, (name, ending) = caller.events("POST", "/v1/runs", {"code": code, "resources": {"memory": "256Mi"}})
    assert sorted(chunks) == [("stderr", {"text": "\ufffd", "base64": "/w=="}), ("stdout", {"text": "é"})]
    assert (name, ending["exitCode"], ending["sandbox"]["resources"]["memory"]) == ("end", 3, "256Mi")
    slow = caller.ok("POST", "/v1/runs", {"command": ["sleep", "99"]}, params={"background": True})
    other, path = caller.at(gateways[1]), f"/v1/runs/{slow['id']}"
    assert "completionTime" not in other.ok("GET", path, params={"wait": 0.2})
    other.ok("POST", f"{path}/cancel")
    assert other.ok("GET", path, params={"wait": 60})["reason"] == "Cancelled"
    first = caller.ok("GET", "/v1/runs", params={"limit": 2})
    last = other.ok("GET", "/v1/runs", params={"limit": 2, "cursor": first["next"]})
    assert (len({each["id"] for each in first["items"] + last["items"]}), "next" in last) == (3, False)
    assert [each["id"] for each in caller.ok("GET", "/v1/runs?selector=a=b")["items"]] == [ended["id"]]
    caller.ok("DELETE", path)
    eventually(lambda: caller.http.get(path).status_code == 404 and not team.list("sandboxsessions"))


def test_a_repeat_finds_the_first_run_on_any_replica(caller, gateways, box):
    spec, once = {"sessionName": "work", "command": ["sh", "-c", "echo >>starts"]}, {"idempotency-key": "once"}
    runs = [caller.at(url).ok("POST", "/v1/runs", spec, headers=once) for url in gateways]
    assert (runs[0], caller.output(box, "wc -l <starts")) == (runs[1], "1\n")
    assert caller.refusal("POST", "/v1/runs", spec | {"args": ["a"]}, headers=once) == (409, "AlreadyExists")
    streamed = list(caller.events("POST", "/v1/runs?name=streamed", {"code": "print(1)"}))
    assert (
        caller.ok("POST", "/v1/runs?name=streamed", {"code": "print(1)"})["startTime"] == streamed[-1][1]["startTime"]
    )
    assert [
        (name, data["stdout"]) for name, data in caller.events("POST", "/v1/runs?name=streamed", {"code": "print(1)"})
    ] == [("end", "1\n")]
    assert caller.refusal("POST", f"{box}/exec", {"command": "true"}, headers=once) == (400, "Invalid")
    sessions = [caller.at(url).ok("POST", "/v1/sessions", headers=once)["id"] for url in gateways]
    assert sessions[0] == sessions[1]
    caller.ok("DELETE", f"/v1/sessions/{sessions[0]}")


def test_a_mistake_is_named(caller, box):
    for path, body, words in (
        ("/v1/runs", '{"code": "1", "timeout": 1}', "no field spec.timeout"),
        ("/v1/runs", '{"code": "1", "timeout_seconds": 1}', "no field spec.timeout_seconds"),
        ("/v1/runs", '{"code": 1}', "code: Input should be a valid string"),
        ("/v1/runs", "{}", "exactly one of code and command"),
        ("/v1/runs", "{code: 1}", "not JSON"),
        ("/v1/runs", '{"code": "\\ud800"}', "code"),
        ("/v1/runs?name=Big", '{"code": "1"}', "name: use lower-case"),
        (f"{box}/exec", '{"command": "true", "timeout": 1}', "no field timeout"),
        (f"{box}/exec", '{"command": "true", "stdin": "\\ud800"}', ""),
    ):
        answer = caller.http.post(path, content=body)
        assert (answer.status_code, words in answer.json()["message"]) == (400, True), answer.text
    assert (
        caller.ok("POST", f"{box}/exec", content='\ufeff{"command": "true"}\r\n'.encode("utf-16-le"))["exitCode"] == 0
    )


def test_code_cases_and_commands(caller, box):
    caller.ok("POST", f"{box}/run", {"code": "x = 6"})
    cell = caller.ok(
        "POST", f"{box}/run", {"code": "open('a', 'wb').write(b'\\xff'); x * 7", "display": True, "outputs": ["a"]}
    )
    assert (cell["value"], cell["outputs"]) == ("42", [{"path": "a", "bytes": 1, "contentBase64": "/w=="}])
    case = {"code": "print(input())", "isolated": True, "stdin": "a", "expectedStdout": "b"}
    assert [caller.ok("POST", f"{box}/run", case)[name] for name in ("reason", "stdout")] == ["WrongOutput", "a\n"]
    cases = [{"stdin": "a", "expectedStdout": each} for each in "ab"]
    assert (
        caller.ok("POST", "/v1/runs", {"sessionName": "work", "code": "print(input())", "cases": cases})["casesPassed"]
        == 1
    )
    loud = caller.ok("POST", f"{box}/exec", {"command": "head -c 3000000 /dev/zero"})
    assert (len(loud["stdout"]), loud["stdoutTruncated"], loud["stderrTruncated"]) == (2**20, True, False)
    events = caller.events("POST", f"{box}/exec", {"command": "head -c 3000000 /dev/zero"})
    assert sum(len(data["text"]) for name, data in events if name == "stdout") == 3_000_000


def test_files_processes_and_the_allow_list(caller, gateways, box):
    content, other = os.urandom(3 * 2**20), caller.at(gateways[1])
    caller.ok("PUT", f"{box}/files", params={"path": "é/a b"}, content=content)
    caller.ok("PUT", f"{box}/files", params={"path": "é/page.html"}, content=b"<script>")
    assert other.ok("GET", f"{box}/files", params={"path": "é/a b"}) == content
    page = other.http.get(f"{box}/files", params={"path": "é/page.html"})
    assert page.headers["content-security-policy"].startswith("sandbox;")
    assert other.refusal("GET", f"{box}/files", params={"path": "absent"}) == (404, "NotFound")
    listed = other.ok("GET", f"{box}/folders", params={"path": "é", "limit": 1})
    assert listed == {"items": [{"path": "a b", "type": "file", "size": len(content)}], "next": "a b"}
    process = f"{box}/processes/{caller.ok('POST', f'{box}/processes', {'command': ['cat']})['id']}"
    other.ok("POST", f"{process}/input", content=b"in")
    eventually(lambda: caller.ok("GET", f"{process}/output")["stdout"] == "in")
    assert [each["running"] for each in caller.ok("GET", f"{box}/processes")["items"]] == [True]
    other.ok("POST", f"{process}/kill", params={"signal": "TERM"})
    assert [caller.ok("GET", f"{process}/result")[name] for name in ("signal", "stdout")] == ["SIGTERM", "in"]
    caller.ok("PUT", f"{box}/allow", {"hosts": ["a.example", "b.example"]})
    edited = other.ok("PATCH", f"{box}/allow", {"add": ["c.example"], "remove": ["a.example"]})
    assert edited["spec"]["network"]["allow"] == ["b.example", "c.example"]


def test_a_terminal_as_a_browser_opens_it(caller, box):
    protocols = ["sandboxrun", f"bearer.{caller.token(box, 'exec').credential}"]
    with caller.websocket(f"{box}/terminal?rows=30", additional_headers={}, subprotocols=protocols) as terminal:
        assert terminal.subprotocol == "sandboxrun"
        terminal.send(json.dumps({"rows": 11, "columns": 99}))
        terminal.send(b"stty size; exit 5\n")
        *screen, ending = terminal
    assert (b"11 99" in b"".join(screen), json.loads(ending)["exitCode"]) == (True, 5)


def test_suspending_and_snapshots(caller):
    kept = caller.session(storage={"size": "1Gi"})
    caller.output(kept, "echo kept >file")
    snapshot = caller.ok("GET", f"{kept}/snapshot")
    copies = [caller.ok("POST", "/v1/sessions", params={"source": kept.rpartition("/")[2]})]
    assert caller.ok("POST", f"{kept}/suspend")["phase"] == "Suspended"
    assert caller.refusal("POST", f"{kept}/exec", {"command": "true"}) == (409, "Suspended")
    assert caller.refusal("POST", "/v1/snapshots/restore", content=snapshot[1:]) == (409, "TransferFailed")
    copies.append(caller.ok("POST", "/v1/snapshots/restore", content=snapshot, params={"spec": '{"size": "small"}'}))
    assert (caller.ok("POST", f"{kept}/resume")["phase"], copies[1]["spec"]["size"]) == ("Ready", "small")
    for session in (kept, *(f"/v1/sessions/{each['id']}" for each in copies)):
        assert caller.output(session, "cat file") == "kept\n"
        caller.ok("DELETE", session)


def test_the_docs_need_no_key_and_nothing_from_elsewhere(caller):
    page = caller.http.get("/docs", headers={"authorization": ""}).text
    assert "POST /v1/sessions/{id}/tokens" in page
    assert {link for link in re.findall('(?:href|src)="([^"]*)"', page) if link[0] != "#"} == {"openapi.json"}


def test_the_packed_typescript_client_does_a_whole_job(caller, tmp_path):
    packed = typescript.pack(tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "job.ts").write_text(Path(__file__).with_name("job.ts").read_text())
    run("npm", "install", "--prefer-offline", "--no-audit", packed, cwd=tmp_path)
    types = (
        "--noEmit",
        "--strict",
        "--module",
        "nodenext",
        "--types",
        "node",
        "--typeRoots",
        typescript.FOLDER / "node_modules/@types",
    )
    run(typescript.FOLDER / "node_modules/.bin/tsc", *types, "job.ts", cwd=tmp_path)
    env = {"SANDBOXRUN_URL": caller.url, "SANDBOXRUN_API_KEY": caller.credential}
    assert base64.b64decode(run("node", "job.ts", cwd=tmp_path, env=env)).startswith(b"\x89PNG")
