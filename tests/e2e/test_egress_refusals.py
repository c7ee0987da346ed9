"""What must not get through the proxy. Every target is a mock, which logs whatever reaches it."""

import json
import time

import pytest

from tests.e2e.egress import BEARER, CONNECT, CURL, REPLICA_LAG_SECONDS, TOKEN, new_path, output, status_of
from tests.e2e.faults import deletion_refused
from tests.e2e.harness import KubectlError, eventually, manifest, never_started, offered, unique


@pytest.fixture(scope="module")
def box(world):
    with world.session(allow=[world.mock.other], credentials=["TOKEN=token"]) as made:
        yield made


def test_a_refusal_names_the_host_and_the_field_and_is_in_the_status(world):
    mock, path = world.mock, new_path()
    urls = f"https://{mock.unlisted}{path} http://{mock.unlisted}{path} https://{mock.unlisted.upper()}.{path}"
    fetch = f"{CURL} {BEARER} {urls} https://{mock.api}:8443{path}"
    name = world.space.submit(**world.shape(credentials=[TOKEN]), command=["sh", "-c", fetch])
    status = world.space.ending(name)
    assert (
        status["stdout"]
        == f"SandboxRun refused {mock.unlisted}:80: add it to spec.network.allow of SandboxRun {name}.\n"
    )
    denied = {f"{mock.unlisted}:443": 2, f"{mock.unlisted}:80": 1, f"{mock.api}:8443": 1}
    assert {each["host"]: each["count"] for each in status["deniedHosts"]} == denied
    assert "spec.network.allow" in status["message"]
    assert mock.requests(path) == []


def test_denied_hosts_are_bounded_and_reach_a_session_and_its_run(world):
    with world.session(network="Proxy") as box:
        code = f"{CONNECT}for port in range(1, 31): connect(f'{world.mock.unlisted}:{{port}}')"
        result = world.space.client().run(code, session_name=box.name)
        assert list(result.denied_hosts) == [f"{world.mock.unlisted}:{port}" for port in range(1, 21)]
        eventually(lambda: box.denied_hosts() == result.denied_hosts)


def test_there_is_no_direct_way(world, box):
    path, (address, *_) = new_path(), world.mock.addresses
    pod = world.space.get("pod", "mock")["status"]["podIP"]
    direct = f"{CURL} --noproxy '*' --max-time 2 -w '%{{exitcode}} '"
    result = box.exec(f"{direct} http://{world.mock.unlisted}{path} http://{address}{path} http://{pod}:8080{path}")
    # No such name, and then two dials that the plug-in drops, or that it rejects.
    assert result.stdout.split() in (["6", "28", "28"], ["6", "7", "7"])
    assert world.mock.requests(path) == []


def test_a_redirect_reaches_no_unlisted_host_and_takes_no_credential_along(world, box):
    mock, path = world.mock, new_path()
    for host in (mock.unlisted, mock.other):
        box.exec(f"{CURL} {BEARER} --location-trusted https://{mock.api}/redirect?to=https://{host}{path}")
    (request,) = mock.requests(path)
    assert request["headers"]["host"] == mock.other
    assert request["headers"]["authorization"].startswith("Bearer sandboxrun-placeholder")


@pytest.mark.parametrize(
    "arguments",
    [
        "--http1.1 -H 'Host: {other}' https://{api}",
        "--http2 -H 'Host: {other}' https://{api}",
        "--http1.1 --request-target https://{other}{path} https://{api}",
        "-H 'Host: {unlisted}' http://{other}",
        "--proxytunnel -H 'Host: {unlisted}' http://{other}",
        "--insecure --connect-to {other}:443:{api}:443 -H 'Host: {api}' https://{other}",
        "--connect-to {api}:443:{other}:443 https://{api}",
        "--connect-to {unlisted}:443:{other}:443 https://{unlisted}",
        # The second request goes over the first one's connection to the proxy.
        "http://{other}/unlogged http://{unlisted}",
    ],
)
def test_a_mismatched_host_or_server_name_reaches_nothing(world, box, arguments):
    path = new_path()
    result = box.exec(f"{CURL} {BEARER} {arguments.format(path=path, **vars(world.mock))}{path}")
    assert "SandboxRun refused" in result.stdout or "unrecognized name" in result.stderr, result
    assert world.mock.requests(path) == []


@pytest.mark.parametrize("record", ["15030100020100", "160201"], ids=["an alert first", "an odd version"])
def test_tls_whose_server_name_cannot_be_read_is_refused(world, record):
    target = f"{world.mock.other}:443"
    code = f"""{CONNECT}
tunnel, _ = connect("{target}")
tunnel.sendall(bytes.fromhex("{record}") + bytes(100))
tunnel.recv(1)
"""
    status = world.space.run(**world.shape(allow=[target]), code=code)
    assert [each["host"] for each in status.get("deniedHosts", [])] == [target]


def test_a_deleted_secret_cuts_the_connections_that_used_it(world):
    """The host stays on the list in its own right."""
    host, name = world.mock.api, unique("secret")
    world.space.cli_output("secret", "set", name, "--host", host, stdin=b"value")
    code = f"""{CONNECT}
import ssl
held = ssl.create_default_context().wrap_socket(connect("{host}:443")[0], server_hostname="{host}")
held.sendall(f"GET /events?pause=100 HTTP/1.1\\r\\nHost: {host}\\r\\nX-Key: {{os.environ['KEY']}}\\r\\n\\r\\n".encode())
while b"data: 1" not in held.recv(1000):
    pass
"""
    with world.session(allow=[host], credentials=[f"KEY={name}"]) as box:
        output(box.run(code))
        world.space.kubectl("delete", "secret", name)
        assert output(box.run("print(b'data: 2' in held.makefile('rb').read())")) == "False\n"
        assert status_of(box, f"{host}:443").startswith("200")


def test_a_refused_upload_on_an_open_connection_is_told_why(world, box):
    code = f"""
import base64, http.client, os, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
login = {{"Proxy-Authorization": b"Basic " + base64.b64encode(proxy.netloc.partition("@")[0].encode())}}
line = http.client.HTTPConnection(proxy.hostname, proxy.port, timeout=30)
for host, body in (("{world.mock.other}", b""), ("{world.mock.unlisted}", iter([bytes(2**20)] * 4))):
    line.request("POST", f"http://{{host}}/unlogged", body, login)
    print(line.getresponse().read().decode()[:18].strip())
# The session outlives this test, and an open connection would hold up a proxy that is told to stop.
line.close()
"""
    assert output(box.run(code)) == "ok\nSandboxRun refused\n"


def test_a_credential_goes_only_over_verified_tls(world, box, make_class):
    mock, path = world.mock, new_path()
    output(
        box.exec(f"{CURL} {BEARER} http://{mock.api}{path} && {CURL} {BEARER} --proxytunnel http://{mock.api}{path}")
    )
    assert [mock.token in header for header in world.authorizations(path)] == [False, False]
    # The mock's certificate is from a CA that this class does not trust, and it is not for the mock's address.
    distrustful, by_address, path = make_class(**mock.class_fields(trustedCAs=None)), unique("secret"), new_path()
    world.space.cli_output("secret", "set", by_address, "--host", mock.addresses[0], stdin=b"value")
    for class_name, secret, host in (
        (distrustful, "token", mock.api),
        (world.class_name, by_address, mock.addresses[0]),
    ):
        shape = world.shape(credentials=[TOKEN | {"secretName": secret}]) | {"className": class_name}
        status = world.space.run(**shape, command=["sh", "-c", f"{CURL} {BEARER} --insecure https://{host}{path}"])
        assert "could not open verified TLS" in status["stdout"], status
    assert mock.requests(path) == []


def test_a_private_address_needs_the_classs_consent(world):
    mock = world.mock
    with world.session(class_name="default", allow=[mock.other, mock.addresses[1]]) as box:
        for host in (mock.other, mock.addresses[1]):
            assert "spec.network.allowedCIDRs of SandboxClass default" in status_of(box, f"{host}:443")
        status = world.space.run(sessionName=box.name, command=["sh", "-c", f"{CURL} https://{mock.other}/"])
    assert status["deniedHosts"] == [{"host": f"{mock.other}:443", "count": 1, "reason": "PrivateAddress"}]
    assert "allowedCIDRs" in status["message"]


def test_the_classs_ceiling_binds_lists_presets_and_credentials(world, make_class):
    mock = world.mock
    narrow = make_class(**mock.class_fields(allowedHosts=[mock.other], presets={"mocks": [mock.other, mock.unlisted]}))
    for network, words in (({"allow": [mock.api]}, "allowedHosts"), ({"presets": ["none"]}, "balanced, mocks")):
        never_started(world.space.run(code="", className=narrow, network=network), "Rejected", words)
    with world.session(class_name=narrow, presets=["mocks"], credentials=["TOKEN=token"]) as box:
        assert status_of(box, f"{mock.other}:443").startswith("200")
        assert all("allowedHosts" in status_of(box, f"{host}:443") for host in (mock.api, mock.unlisted))


def test_bad_networks_are_refused_with_their_cause(world):
    space, plain, both = world.space, unique("plain"), unique("both")
    for network, words in (
        ({"allow": ["https://example.test/"]}, "without a scheme or path"),
        ({"allow": ["*"]}, r"HOST or \*.SUFFIX"),
        ({"mode": "None", "allow": ["example.test"]}, "must be Proxy"),
    ):
        with pytest.raises(KubectlError, match=words):
            space.submit(code="", network=network)
    space.create(manifest("v1", "Secret", plain, offered(), stringData={"token": "value"}))
    never_started(space.run(code="", network={"credentials": [TOKEN | {"secretName": plain}]}), "Rejected", "annotate")
    assert b"is no credential" in space.cli("secret", "set", plain, "--host", "example.test", stdin=b"value")[2]
    space.cli_output("secret", "set", both, "--host", "example.test", stdin=b"value")
    for header, words in (("Authorization: Bearer", b"name alone"), ("X-Key", b"Give the same headers")):
        options = ("--host", "example.test", "--key", "second", "--header", header)
        assert words in space.cli("secret", "set", both, *options, stdin=b"value")[2]
    space.kubectl("label", "secret", both, "sandboxrun.dev/use=read")
    env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": both, "key": "token"}}}]
    never_started(space.run(code="", env=env), "Rejected", "never enters a sandbox")


def test_two_sandboxes_never_get_each_others_rights(world, box):
    mock, path = world.mock, new_path()
    proxy, placeholder = output(box.exec("echo $HTTPS_PROXY $TOKEN")).split()
    assert status_of(box, f"{mock.other}:443").startswith("200")
    with world.session(allow=[mock.api]) as second:
        assert status_of(second, f"{mock.other}:443").startswith("403")
        assert "no live run or session at this address" in status_of(second, f"{mock.other}:443", proxy)
        assert status_of(second, f"{mock.api}:443", proxy.replace("@", "0@")).startswith("407")
        output(second.exec(f"{CURL} -H 'Authorization: {placeholder}' https://{mock.api}{path}"))
    assert world.authorizations(path) == [placeholder]


def test_an_edit_of_a_sessions_list_opens_and_cuts(world):
    target = f"{world.mock.other}:7000"
    with world.session(network="Proxy") as box:
        assert status_of(box, target).startswith("403")
        assert b"port from 1 to 65535" in world.space.cli("session", "allow", box.name, "example.test:99999")[2]
        world.space.cli_output("session", "allow", box.name, target)
        eventually(lambda: status_of(box, target).startswith("200"), 20)
        time.sleep(REPLICA_LAG_SECONDS)
        assert output(box.run(f"held, _ = connect('{target}'); print(held.recv(6))")) == "b'hello\\n'\n"
        box.set_allowed_hosts([])
        assert output(box.run("print(held.recv(1))")) == "b''\n"
        time.sleep(REPLICA_LAG_SECONDS)
        assert status_of(box, target).startswith("403")
        for network in ({"credentials": [TOKEN]}, {"presets": ["balanced"]}, {"mode": "Loopback", "allow": None}):
            with pytest.raises(KubectlError, match="can change only in allow"):
                world.space.patch("sbs", box.name, {"spec": {"network": network}})
    closed = world.space.session(wait=False, className="none", network={})
    with pytest.raises(KubectlError, match="only in mode Proxy"):
        world.space.patch("sbs", closed, {"spec": {"network": {"allow": [target]}}})


def test_a_token_dies_with_its_run_and_so_do_its_connections(world):
    """The run is ended from outside and its Pod lives on, so only the proxy can close the connection."""
    target, mark = f"{world.mock.other}:7000", unique("mark")
    code = f"""{CONNECT}
held, _ = connect("{target}")
held.sendall(b"{mark}\\n")
print("open", held.recv(6))
rest = held.recv(1)
import time; time.sleep({REPLICA_LAG_SECONDS})
print("closed", rest, connect("{target}")[1])
"""
    name = world.space.submit(**world.shape(allow=[target]), code=code)
    pod = world.space.printed(name, "open")
    with deletion_refused(world.space, pod):
        ending = {"phase": "Failed", "reason": "Cancelled", "completionTime": "2100-01-01T00:00:00.000Z"}
        world.space.kubectl(
            "patch", "sbr", name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": ending})
        )
        eventually(lambda: "closed b'' HTTP/1.1 403" in world.space.kubectl("logs", pod), 30)
    assert world.mock.requests(f"/closed-{mark}")
    world.space.kubectl("delete", "sbr", name)


def test_connections_are_bounded(world, make_class):
    few = make_class(**world.mock.class_fields(maxConnections=3))
    code = (
        f"{CONNECT}print(*(status.split()[1] for _, status in [connect('{world.mock.other}:443') for _ in range(12)]))"
    )
    statuses = world.space.output(**world.shape(allow=[world.mock.other]) | {"className": few}, code=code).split()
    assert set(statuses) == {"200", "429"}
    assert 3 <= statuses.count("200") <= 6


def test_a_namespaces_connections_are_bounded(world, make_class, space):
    """The mock's own namespace is in use by other tests."""
    many = make_class(**world.mock.class_fields(maxConnections=1024))
    code = f"""{CONNECT}
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (1100, 1100))
held = []
while (last := connect('{world.mock.other}:7000'))[1].split()[1] == "200":
    held.append(last)
print(512 <= len(held) <= 1024, "proxy.connectionsPerNamespace" in last[1])
"""
    shape = world.shape(allow=[f"{world.mock.other}:7000"]) | {"className": many}
    status = space.ending(space.submit(**shape, code=code, timeoutSeconds=120), 150)
    assert (status["reason"], status["stdout"], status["stderr"]) == ("Completed", "True True\n", "")
