"""What must work through the proxy, with no set-up inside."""

import base64
import hashlib
import json

import pytest

from dev import replicas
from dev.images import STOCK_IMAGE
from tests.e2e.egress import BEARER, CONNECT, CURL, TOKEN, new_path, output
from tests.e2e.faults import TO_OPERATOR, copy_of_pod, operator_log, system
from tests.e2e.harness import GO_IMAGE, NODE_IMAGE, eventually, manifest, unique

SCHEMES_AND_HOSTS = [("https", "api"), ("https", "other"), ("http", "other")]


@pytest.fixture(scope="module")
def box(world):
    """`api` has a credential, so the proxy opens its TLS. `other` is tunnelled."""
    mock = world.mock
    allow = [mock.other, f"{mock.other}:7000", f"{mock.other}:7001"]
    with world.session(image=mock.image, allow=allow, credentials=["TOKEN=token"]) as made:
        yield made


@pytest.mark.parametrize(("scheme", "host"), SCHEMES_AND_HOSTS)
def test_an_event_arrives_before_the_next_is_sent(world, box, scheme, host):
    code = f"""
import urllib.request
with urllib.request.urlopen("{scheme}://{getattr(world.mock, host)}/events?pause=600", timeout=60) as events:
    print(events.readline())
"""
    assert output(box.run(code)) == "b'data: 1\\n'\n"


@pytest.mark.parametrize("flags", ["--http1.1", "--http1.1 -H 'Transfer-Encoding: chunked'", "--http2"])
def test_a_large_post_arrives_whole_with_its_credential(world, box, flags):
    path = new_path()
    upload = f"{CURL} {BEARER} {flags} --data-binary @body https://{world.mock.api}{path}"
    assert output(box.exec(f"head -c 2M /dev/zero > body && {upload}")) == "ok\n"
    (request,) = world.mock.requests(path)
    assert request["headers"]["authorization"] == f"Bearer {world.mock.token}"
    assert (request["sha256"], request["version"]) == (hashlib.sha256(bytes(2**21)).hexdigest(), flags[6:9].strip())
    assert ("content-length" in request["headers"]) == ("chunked" not in flags)


PYTHON_CLIENT = """
import os, sys, urllib.request as u
assert sys.version_info >= (3, 13)
print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["TOKEN"]})).status)
"""
NODE_CLIENT = """
fetch(process.argv[1], {headers: {Authorization: `Bearer ${process.env.TOKEN}`}})
  .then(answer => console.log(answer.status))
"""
CLIENTS = {
    "Python": (STOCK_IMAGE, ["python", "-c", PYTHON_CLIENT]),
    "Node": (NODE_IMAGE, ["node", "-e", NODE_CLIENT]),
    "Go": (GO_IMAGE, ["client"]),
}


@pytest.mark.parametrize(("image", "command"), CLIENTS.values(), ids=CLIENTS)
def test_stock_clients_need_no_set_up(world, registry, image, command):
    path = new_path()
    status = world.space.run(
        **world.shape(credentials=[TOKEN]),
        image=image.reference(registry),
        command=[*command, f"https://{world.mock.api}{path}"],
        resources={"cpu": "2", "memory": "1Gi", "processes": 128},
    )
    assert status["stdout"] == "200\n", status
    assert world.authorizations(path) == [f"Bearer {world.mock.token}"]


def test_git_clones_and_pushes_with_basic_auth(world, box):
    url, branch = f"https://git:$TOKEN@{world.mock.api}/repo.git", unique("branch")
    commit = "git -c user.name=a -c user.email=a@example.test commit -qm made"
    push = f"head -c 3M /dev/urandom > file && git add file && {commit} && git push -q origin HEAD:{branch}"
    output(box.exec(f"git clone -q {url} first && cd first && {push}", timeout_seconds=120))
    assert output(box.exec(f"git clone -q -b {branch} {url} second && git -C second log -1 --format=%s")) == "made\n"


def test_pip_installs_into_a_writable_place(world, box):
    install = f"pip install --quiet --index-url https://{world.mock.other}/simple mocked"
    assert (
        output(box.exec(f"{install} && python -c 'import mocked; print(mocked.ANSWER)'", timeout_seconds=120)) == "42\n"
    )


def test_a_local_server_answers_directly(box):
    serve = "python -m http.server 8123 >/dev/null 2>&1 &"
    fetch = f"{CURL} --retry 30 --retry-connrefused --retry-delay 1 -o /dev/null -w '%{{remote_port}} %{{http_code}} '"
    assert output(box.exec(f"{serve} {fetch} localhost:8123 && {fetch} 127.0.0.1:8123")) == "8123 200 8123 200 "


@pytest.mark.parametrize(("scheme", "host"), SCHEMES_AND_HOSTS)
def test_websockets(world, box, scheme, host):
    path = new_path()
    code = f"""
import asyncio, os, websockets
url, header = "{scheme.replace("http", "ws")}://{getattr(world.mock, host)}{path}", "Bearer " + os.environ["TOKEN"]
async def main():
    async with websockets.connect(url, additional_headers={{"Authorization": header}}, compression=None) as talk:
        for text in ("a", "b" * 500_000):
            await talk.send(text)
            print(await talk.recv() == text.upper())
asyncio.run(main())
"""
    assert output(box.run(code)) == "True\nTrue\n"
    assert (world.authorizations(path) == [f"Bearer {world.mock.token}"]) == (host == "api")


def test_any_tcp_goes_both_ways_at_once_and_outlasts_a_half_close(world, box):
    code = f"""{CONNECT}
import threading
tunnel, status = connect("{world.mock.other}:7000")
heard = tunnel.makefile("rb")
print(status, heard.readline())
def send():
    tunnel.sendall(b"name\\n" + bytes(20_000_000))
    tunnel.shutdown(socket.SHUT_WR)
threading.Thread(target=send).start()
print(heard.read() == bytes(20_000_000) + b"bye\\n")
"""
    assert output(box.run(code)) == "HTTP/1.1 200 Connection established b'hello\\n'\nTrue\n"


@pytest.mark.parametrize("flags", ["--http1.1", pytest.param("--http2", marks=pytest.mark.long)])
def test_a_slow_peer_does_not_fill_the_proxy(world, box, flags):
    before = replicas.proxy_peak_mebibytes()
    slowly = f"{CURL} {flags} https://{world.mock.api}/large?mib=120 | (sleep 6; wc -c)".replace("time 20", "time 120")
    assert output(box.exec(slowly, timeout_seconds=150)) == f"{120 * 2**20}\n"
    upload = f"head -c 80M /dev/zero | {CURL} {flags} --max-time 120 --upload-file - https://{world.mock.api}/late"
    assert output(box.exec(upload, timeout_seconds=150)) == "ok\n"
    assert replicas.proxy_peak_mebibytes() - before < 40


def test_in_http2_an_unread_answer_holds_up_no_other_request(world, box):
    code = f"""{CONNECT}
import ssl, h2.connection, h2.events as events
(context := ssl.create_default_context()).set_alpn_protocols(["h2"])
line = context.wrap_socket(connect("{world.mock.api}:443")[0], server_hostname="{world.mock.api}")
(talk := h2.connection.H2Connection()).initiate_connection()
talk.increment_flow_control_window(2**30)
for stream, method, path in ((1, "GET", "/large?mib=12"), (3, "POST", "/unlogged")):
    head = {{":method": method, ":scheme": "https", ":authority": "{world.mock.api}", ":path": path}}
    talk.send_headers(stream, list(head.items()), end_stream=method == "GET")
ended, unsent, received = [], 4 * 2**20, 0
while 1 not in ended:
    while unsent and (size := min(unsent, 16384, talk.local_flow_control_window(3))):
        talk.send_data(3, bytes(size), end_stream=not (unsent := unsent - size))
    line.sendall(talk.data_to_send())
    for event in talk.receive_data(line.recv(65536)):
        if isinstance(event, events.DataReceived) and event.stream_id == 1:
            received += len(event.data)
        elif isinstance(event, events.StreamEnded):
            ended.append(event.stream_id)
            if ended == [3]:
                talk.increment_flow_control_window(2**30, 1)
print(ended, received)
"""
    assert output(box.run(code)) == f"[3, 1] {12 * 2**20}\n"


def test_an_interim_status_and_a_trailer_lose_nothing_of_the_answer(world, box):
    url = f"http://{world.mock.other}:7001/"
    assert output(box.exec(f"{CURL} {url} {url}")) == "ok\nok\n"


def test_the_secret_is_nowhere_to_be_found(world):
    path, token = new_path(), world.mock.token
    search = f"""
{CURL} {BEARER} --header "X-Echo: $TOKEN" --include "https://{world.mock.api}{path}?$TOKEN" --data "$TOKEN"
env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '
printf '\\nFILES\\n'; echo decoy > /tmp/planted
grep -rlE '^decoy$|{token[:20]}[{token[20]}]{token[21:]}' /tmp /workspace /home /etc /run /dev/shm 2>/dev/null; sleep 2
"""
    name = world.space.submit(**world.shape(credentials=[TOKEN]), command=["sh", "-c", search])
    pod = world.space.get("pod", world.space.running(name)["sandbox"]["podName"])
    status = world.space.ending(name)
    assert "x-echo: sandboxrun-placeholder-" in status["stdout"]
    assert status["stdout"].rpartition("\nFILES\n")[2] == "/tmp/planted\n"

    def proxy_log():
        return "".join(system.kubectl("logs", proxy) for proxy in replicas.pods("sandboxrun-proxy"))

    (line,) = eventually(lambda: [json.loads(line) for line in proxy_log().splitlines() if name in line])
    assert (line["targets"], line["outcome"], line["credentials"]) == ([f"{world.mock.api}:443"], "allowed", ["TOKEN"])
    scrapes = [replicas.Scrape(proxy) for proxy in replicas.pods("sandboxrun-proxy")]
    for metric in ("connections", "bytes", "credential_uses"):
        assert sum(scrape.total(f"sandboxrun_proxy_{metric}_total") for scrape in scrapes) > 0
    for place in (status, pod, world.space.list("events"), operator_log(), proxy_log()):
        assert token not in json.dumps(place)
    (request,) = world.mock.requests(path)
    assert request["headers"]["x-echo"] == token
    placeholder = request["query"]
    assert (placeholder[:22], request["sha256"]) == (
        "sandboxrun-placeholder",
        hashlib.sha256(placeholder.encode()).hexdigest(),
    )


def test_a_changed_secret_is_picked_up(world):
    name, path = unique("secret"), new_path()

    def store(value):
        world.space.cli_output("secret", "set", name, "--host", world.mock.api, "--header", "X-Key", stdin=value)

    def last_seen(box):
        output(box.exec(f'{CURL} -H "X-Key: $KEY" -H "X-Other: $KEY" https://{world.mock.api}{path}'))
        headers = world.mock.requests(path)[-1]["headers"]
        assert headers["x-other"].startswith("sandboxrun-placeholder")
        return headers["x-key"]

    store(b"first\n")
    with world.session(credentials=[f"KEY={name}"]) as box:
        assert last_seen(box) == "first"
        store(b"\xef\xbb\xbfsecond\r\n")
        eventually(lambda: last_seen(box) == "second", 30)


def test_a_warm_pod_serves_with_its_preloads(world):
    shape = world.shape(mode="Proxy") | {"resources": {"memory": "300Mi"}}
    pool, path = world.space.pool(**shape, preload=["urllib.request", "this"]), new_path()
    code = f"""
import os, sys, urllib.request as u
request = u.Request("https://{world.mock.api}{path}", headers={{"Authorization": os.environ["TOKEN"]}})
print("this" in sys.modules, u.urlopen(request).status)
"""
    status = world.space.run(**shape | {"network": {"credentials": [TOKEN]}}, code=code)
    world.space.kubectl("delete", "sandboxpool", pool)
    assert (status["stdout"], status["sandbox"]["warm"]) == ("True 200\n", True), status
    assert world.authorizations(path) == [world.mock.token]


@pytest.mark.parametrize(("url", "by_name"), [("http://{}:3128", False), ("https://{}:3129", True)])
def test_through_a_companys_proxy(world, make_class, url, by_name):
    mock, path, login = world.mock, new_path(), unique("login")
    system.create(manifest("v1", "Secret", login, stringData={"username": login, "password": "pass word"}))
    system.kubectl("create", "role", login, "--verb=get", "--resource=secrets", f"--resource-name={login}")
    system.kubectl("create", "rolebinding", login, f"--role={login}", TO_OPERATOR)
    upstream = {
        "url": url.format(mock.unlisted),
        "secretName": login,
        "resolvesNames": by_name,
        "bypass": [mock.other],
    }
    shape = world.shape(allow=[mock.other], credentials=[TOKEN]) | {
        "className": make_class(**mock.class_fields(upstreamProxy=upstream))
    }
    try:
        fetch = f"{CURL} {BEARER} https://{mock.api}{path} https://{mock.other}{path}"
        assert world.space.output(**shape, command=["sh", "-c", fetch]) == "ok\nok\n"
    finally:
        system.kubectl("delete", "secret,role,rolebinding", login)
    encoded = base64.b64encode(f"{login}:pass word".encode()).decode()
    (head,) = [request["head"] for request in mock.requests("/upstream") if encoded in request["head"]]
    assert head.startswith(f"CONNECT {mock.api if by_name else mock.addresses[0]}:443 ")
    assert world.authorizations(path)[0] == f"Bearer {mock.token}"


def test_behind_a_companys_proxy_with_tls_a_closed_tunnel_frees_its_place(world, make_class):
    mock, target = world.mock, f"{world.mock.other}:7000"
    fields = mock.class_fields(upstreamProxy={"url": f"https://{mock.unlisted}:3129"}, maxConnections=1)
    code = f"""{CONNECT}
import time
for _ in range(3):
    while (opened := connect("{target}"))[1].split()[1] == "429":
        time.sleep(0.2)
    opened[0].sendall(b"name\\nlast words")
    opened[0].shutdown(socket.SHUT_WR)
    print(opened[0].makefile("rb").read())
"""
    shape = world.shape(allow=[target]) | {"className": make_class(**fields)}
    assert world.space.output(**shape, code=code) == "b'hello\\nlast words'\n" * 3


def test_the_proxy_starts_where_the_api_server_goes_by_a_name():
    with copy_of_pod("sandboxrun-proxy", env=[{"name": "KUBERNETES_SERVICE_HOST", "value": "localhost"}]) as pod:
        eventually(lambda: '"ready"' in system.kubectl("logs", pod))


def test_a_proxy_that_is_deleted_while_it_starts_does_not_sit_out_its_grace_period():
    # Like the proxy during its imports, this has no handler for SIGTERM.
    with copy_of_pod("sandboxrun-proxy", command=["python", "-c", "import time; time.sleep(600)"], args=[]) as pod:
        grace = system.get("pod", pod)["spec"]["terminationGracePeriodSeconds"]
        system.kubectl("delete", "pod", pod, "--wait=false")
        eventually(lambda: not system.get("pod", pod), grace / 5)
