"""The SDK and the command line behave alike with a kubeconfig and with a key."""

import asyncio
import json
import os
import subprocess

import pytest

from dev.gateway import create_key
from sandboxrun import AsyncClient, Client, InvalidRequestError, NotFoundError, NotStartedError, Terminal
from tests.e2e.harness import Namespace, eventually


@pytest.fixture(scope="module", params=["kubeconfig", "key"])
def way(request, gateways):
    """A namespace, with the variables that lead to it."""
    with Namespace.temporary() as space, pytest.MonkeyPatch.context() as patch:
        if request.param == "key":
            patch.setenv("SANDBOXRUN_API_KEY", create_key(space.name, "both") + "\n")
            patch.setenv("SANDBOXRUN_URL", gateways[0] + "/")
            patch.setenv("KUBECONFIG", "/absent")
        yield space


@pytest.fixture(scope="module")
def session(way):
    with Client(way.name).session("work", language="dev", allow=["a.example"], storage="1Gi") as made:
        yield made


def test_runs(way):
    with Client(way.name) as client:
        assert client.run("print(input())", stdin="a", name="named", labels={"a": "b"}).stdout == "a\n"
        assert client.run("print(input())", stdin="a", name="named").resource["metadata"]["labels"] == {"a": "b"}
        with pytest.raises(InvalidRequestError, match=r'named"? already exists'):
            client.run("other", name="named")
        with pytest.raises(InvalidRequestError, match="must be a quantity"):
            client.run("1", memory="lots")
        with pytest.raises(NotStartedError, match="cobol"):
            client.run("1", language="cobol")
        pieces = []
        assert client.run(command=["cat"], stdin=b"\xff" * 300_000, on_stdout=pieces.append).ok
        assert b"".join(pieces) == b"\xff" * 300_000
        client.cancel_run(slow := client.submit(command=["sleep", "99"]))
        eventually(lambda: client.get_run(slow.name).reason == "Cancelled")
        assert [each.name for each in client.list_runs("a=b")] == ["named"]
        assert way.cli_output("logs", "named") == b"a\n"
        assert b"\nnamed " in way.cli_output("ls")
        client.delete_run("named")
        with pytest.raises(NotFoundError, match=r' "?named'):
            eventually(lambda: not client.get_run("named"))


def test_a_sessions_work(way, session, tmp_path):
    session.run("x = 6")
    assert Client(way.name).run("print(x * 7)", session_name="work").stdout == "42\n"
    assert session.run("print(1)", isolated=True, expected_stdout="2").reason == "WrongOutput"
    assert session.exec("stty size", terminal=Terminal(10, 20)).stdout == "10 20\r\n"
    (tmp_path / "in").write_bytes(content := os.urandom(5 * 2**20))
    way.cli_output("cp", tmp_path / "in", "work:")
    session.download("in", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == content
    server = session.spawn("python -m http.server 8000")
    eventually(lambda: session.exec("curl -s localhost:8000").ok)
    session.connect(8000, send=b"HEAD / HTTP/1.0\r\n\r\n", on_data=(answer := bytearray()).extend)
    assert answer.startswith(b"HTTP/1.0 200")
    assert server.id in way.cli_output("ps", "work").decode()
    way.cli_output("session", "allow", "work", "b.example")
    assert json.loads(way.cli_output("session", "ls", "-ojson"))["items"][0]["spec"]["network"]["allow"] == [
        "a.example",
        "b.example",
    ]


def test_suspending_copies_and_git(way, session, tmp_path):
    commit = "git init -qb main; echo a >a; git add a; git -c user.name=a -c user.email=a@a.example commit -qm a"
    assert session.exec(commit).ok
    session.suspend()
    assert way.cli("exec", "work", "--", "true")[2].endswith(b"sandboxrun session resume work\n")
    session.resume()
    subprocess.run(["git", "clone", "-q", f"sandboxrun::{way.name}/work", tmp_path], check=True)
    assert (tmp_path / "a").read_text() == "a\n"

    async def copy_and_map():
        async with AsyncClient(way.name) as client, client.session(source=await client.get_session("work")) as copy:
            return await copy.read("a"), [
                each.stdout async for each in client.map(["print(1)", "print(2)"], sandboxes=1)
            ]

    assert asyncio.run(copy_and_map()) == (b"a\n", ["1\n", "2\n"])
