"""Clients that know nothing of the proxy."""

import pytest

from dev.images import STOCK_IMAGE
from tests.e2e.egress import BEARER, CURL, TOKEN, new_path, output
from tests.e2e.harness import eventually

PLAIN = "unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy; "
GREETING = "import socket; print(socket.create_connection(({!r}, 7000), 10).recv(6))"


@pytest.fixture(scope="module")
def box(world):
    allowed = [world.mock.other, *(f"{world.mock.other}:{port}" for port in (22, 5432, 7000))]
    with world.session(image=world.mock.image, allow=allowed, credentials=[TOKEN]) as made:
        yield made


def test_git_over_ssh(world, box):
    ssh = "export GIT_SSH_COMMAND='ssh -i /ssh/key -o StrictHostKeyChecking=accept-new'"
    commit = "git -c user.name=a -c user.email=a@localhost commit -q --allow-empty -m 'Over ssh'"
    clone = f"git clone -q sandbox@{world.mock.other}:/tmp/repo.git"
    output(box.exec(f"{PLAIN}{ssh}; {clone} first && cd first && {commit} && git push -q origin HEAD:over-ssh"))
    assert output(box.exec(f"{PLAIN}{ssh}; {clone} -b over-ssh second && git -C second log -1 --format=%s")) == (
        "Over ssh\n"
    )


def test_psql(world, box):
    assert output(box.exec(f"{PLAIN}psql -h {world.mock.other} -Atc 'select 42'")) == "select 42\n"


def test_aiohttp_gets_its_credential(world, box):
    code = f"""
import aiohttp, asyncio, os
async def main():
    async with aiohttp.ClientSession(headers={{"Authorization": "Bearer " + os.environ["TOKEN"]}}) as session:
        for host in {[world.mock.api, world.mock.other]}:
            async with session.get(f"https://{{host}}{(path := new_path())}") as response:
                print(response.status)
asyncio.run(main())
"""
    assert output(box.run(code)) == "200\n200\n"
    assert [world.mock.token in header for header in world.authorizations(path)] == [True, False]


def test_no_credential_goes_out_without_tls(world, box):
    box.exec(f"{PLAIN}{CURL} {BEARER} http://{world.mock.api}{(path := new_path())}")
    assert [world.mock.token in header for header in world.authorizations(path)] == [False]


def test_a_server_that_speaks_first_and_last(world, box):
    code = f"""
import socket
with socket.create_connection(({world.mock.other!r}, 7000), 10) as raw, raw.makefile("rb") as answers:
    print(answers.readline())
    raw.sendall(b"raw\\n" + bytes(100_000))
    raw.shutdown(socket.SHUT_WR)
    print(answers.read() == bytes(100_000) + b"bye\\n")
"""
    assert output(box.run(code)) == "b'hello\\n'\nTrue\n"


def test_names_follow_the_allow_list(world):
    host = world.mock.unlisted
    with world.session(network="Proxy") as box:
        assert "gaierror" in box.run(GREETING.format(host)).stderr
        assert host in eventually(box.denied_hosts)
        box.add_allowed_hosts([f"{host}:7000"])
        eventually(lambda: box.run(GREETING.format(host)).ok)
        output(
            box.run(f"held = socket.create_connection(({host!r}, 7000)); held.recv(6); address = held.getpeername()")
        )
        assert "ConnectionRefusedError" in box.run("socket.create_connection((address[0], 7001))").stderr
        box.remove_allowed_hosts([f"{host}:7000"])
        ending = "try: print(held.recv(1))\nexcept ConnectionResetError: print(b'')"
        assert output(box.run(ending)) == "b''\n"
        # A client that has kept the address gains nothing by it.
        eventually(lambda: "ConnectionResetError" in box.run("socket.create_connection(address).recv(6)").stderr)


def test_a_server_of_the_codes_own(world):
    host = world.mock.other
    with world.session(allow=[f"{host}:7000", f"{host}:7001"]) as box:
        output(box.run("import socket; everywhere = socket.socket(); everywhere.bind(('', 7001)); everywhere.listen()"))
        assert output(box.run(GREETING.format(host))) == "b'hello\\n'\n"
        output(box.run("local = socket.create_server(('127.0.0.1', 7000))"))
        assert output(box.run(GREETING.format(host))) == "b'hello\\n'\n"
        assert f"{host}:7001" in eventually(box.denied_hosts, seconds=20)
        assert [each["reason"] for each in world.space.get("sandboxsession", box.name)["status"]["deniedHosts"]] == [
            "PortInUse"
        ]


def test_a_warm_run_in_a_stock_image(world, registry):
    shape = {"className": world.class_name, "image": STOCK_IMAGE.reference(registry)}
    pool = world.space.pool(replicas=1, network={"mode": "Proxy"}, **shape)
    warm = world.space.full(pool)
    command = ["bash", "-c", f"head -n1 </dev/tcp/{world.mock.other}/7000"]
    status = world.space.run(command=command, network={"allow": [f"{world.mock.other}:7000"]}, **shape)
    world.space.kubectl("delete", "sandboxpool", pool, "--wait=false")
    assert (status["stdout"], {status["sandbox"]["podName"]}) == ("hello\n", warm)


def test_with_root(machines):
    with machines.session(allow=[f"{machines.mock.other}:7000"]) as box:
        assert output(box.run(GREETING.format(machines.mock.other))) == "b'hello\\n'\n"
