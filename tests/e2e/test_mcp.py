"""The MCP server through the official client."""

import asyncio
import base64
import io
import json
import os
import subprocess
from contextlib import asynccontextmanager

import httpx2
import openpyxl
import pytest
import yaml
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from cluster.shell import run
from dev import gateway, install
from sandboxrun.common.keys import new_key
from tests.e2e.faults import system
from tests.e2e.harness import eventually, existing

JSON_TEXT = '{"k": true,  "n": 1.0}'


def over_stdio(space, *flags):
    command, *arguments = space.command("mcp", *flags)
    return Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ)))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.structured_content, result.content
    assert result.is_error != result.structured_content["ok"]
    return result.structured_content | {
        "images": [base64.b64decode(part.data) for part in result.content[1:] if part.type == "image"]
    }


def test_fresh_calls_share_nothing_and_no_argument_widens_the_limits(space):
    async def main():
        async with over_stdio(space, "--timeout=20", "--memory=256Mi") as client:
            tools = (await client.list_tools()).tools
            assert not {"memory", "image", "network", "class_name"} & {
                name for tool in tools for name in tool.input_schema["properties"]
            }
            first, second, graph, killed = await asyncio.gather(
                call(client, "execute_python", code=f"x = 1; print({JSON_TEXT!r}); [x]", timeout_seconds=999),
                call(client, "execute_python", code="print('y' * 200_000)\nx"),
                call(client, "render_graphviz", source="digraph { a -> b }"),
                call(client, "run_shell", command="echo begun; python -c 'bytearray(b\"x\") * 2**30'"),
            )
        assert (first["stdout"], first["value"]) == (JSON_TEXT + "\n", "[1]")
        assert (second["reason"], second["truncated"]) == ("NonZeroExit", True)
        assert 9_900 < len(second["stdout"]) <= 10_000
        assert "[cut: 200001 bytes in all]" in second["stdout"]
        assert second["traceback"].endswith("NameError: name 'x' is not defined\n")
        assert graph["images"][0].startswith(b"\x89PNG")
        assert (killed["reason"], killed["limit"], killed["stdout"]) == (
            "OutOfMemory",
            {"name": "memory", "value": "256Mi"},
            "begun\n",
        )
        assert {each["spec"]["timeoutSeconds"] for each in space.list("sandboxruns")} == {20}

    asyncio.run(main())


def test_a_session_keeps_state_and_goes_with_its_client(space):
    async def main():
        async with over_stdio(space, "--max-sessions=1") as client:

            def inside(tool, **arguments):
                return call(client, tool, session="My work", **arguments)

            assert (await inside("execute_python", code="[1, 2]"))["value"] == "[1, 2]"
            await inside("write_file", path="data/sales.csv", content="\ufeffregion;amount\r\nnorth;1\r\nnorth;2.5\r\n")
            table = await inside(
                "run_sqlite_query", query="SELECT region, sum(amount) AS total FROM sales", csv_files=["data/sales.csv"]
            )
            assert (table["columns"], table["rows"]) == (["region", "total"], [["north", 3.5]])
            wrong = await inside("run_sqlite_query", query="SELECT price FROM sales", csv_files=["data/sales.csv"])
            assert "no such column: price. The tables: sales(region, amount)" in wrong["message"]
            await inside("write_file", path="a.json", content=JSON_TEXT)
            assert (await inside("read_file", path="a.json"))["content"] == JSON_TEXT
            assert [each["path"] for each in (await inside("list_files"))["entries"]] == ["a.json", "data"]
            plot = await inside(
                "execute_python", code="import matplotlib.pyplot as plt; plt.plot([1]); plt.show(); x = 1"
            )
            assert [image[:4] for image in plot["images"]] == [b"\x89PNG"]
            slow = await inside("execute_python", code="print('so far')\nwhile True: pass", timeout_seconds=1)
            assert (slow["limit"], slow["stdout"], slow["state_lost"]) == (
                {"name": "timeout_seconds", "value": "1"},
                "so far\n",
                False,
            )
            assert (await call(client, "run_shell", command="true", session="other"))["reason"] == "TooManySessions"
            assert (await inside("read_file", path="absent"))["reason"] == "NotFound"
            assert (await inside("execute_python", code="x"))["value"] == "1"
            space.kubectl("delete", "sandboxsessions", "--all")
            space.assert_no_pod_is_left()
            anew = await inside("execute_python", code="'x' in globals()")
            assert (anew["value"], anew["state_lost"]) == ("False", True)
            await asyncio.gather(*(inside("run_shell", command="sleep 2") for _ in range(3)), inside("end_session"))

    asyncio.run(main())
    assert space.list("sandboxsessions") == []


def test_an_analysis_from_a_workbook_to_a_report_survives_its_mistakes(space):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (["Sales in 2024"], [], ["region", "amount"], ["北", 1200.5], ["南", 30], ["北", 9.5]):
        book.active.append(row)
    book.save(saved)

    async def main():
        async with over_stdio(space) as client:

            def inside(tool, **arguments):
                return call(client, tool, session="analysis", **arguments)

            def cell(code):
                return inside("execute_python", code=code)

            await inside(
                "write_file", path="sales.xlsx", content=base64.b64encode(saved.getvalue()).decode(), encoding="base64"
            )
            assert (await cell("!ls"))["stdout"] == "sales.xlsx\n"
            wrong = await cell("import pandas as pd\nsales = pd.read_excel('sales.xlsx')\nsales.amount")
            assert "has no attribute 'amount'" in wrong["traceback"]
            table = await cell(
                "sales = pd.read_excel('sales.xlsx', header=2)\nsales.groupby('region').amount.describe()"
            )
            assert ("75%" in table["value"], "<th>75%</th>" in table["results"][0]["text/html"]) == (True, True)
            for mistake in ("sales.loc[sales.index.repeat(10**10)]", "!python -c \"b'x' * 400 * 2**20\""):
                failed = await cell(mistake)
                assert (failed["limit"], failed["state_lost"]) == ({"name": "memory", "value": "512Mi"}, False), failed
            plot = await cell("sales.to_parquet('clean.parquet')\nsales.groupby('region').amount.sum().plot.bar()")
            assert ([image[:4] for image in plot["images"]], plot["stderr"]) == ([b"\x89PNG"], "")
            query = "SELECT sum(amount) FROM sales UNION ALL SELECT sum(amount) FROM clean"
            sums = await inside("run_sqlite_query", query=query, csv_files=["sales.xlsx", "clean.parquet"])
            assert sums["rows"] == [[1240], [1240]]
            await cell("sales.groupby('region').sum().to_excel('report.xlsx')")
            reply = await client.call_tool("download_file", {"path": "report.xlsx", "session": "analysis"})
            return base64.b64decode(reply.content[1].resource.blob)

    assert list(openpyxl.load_workbook(io.BytesIO(asyncio.run(main()))).active.values)[1:] == [("北", 1210), ("南", 30)]


@pytest.fixture
def url(space, registry):
    """The chart's own server, reached through its Service."""
    values = install.development_values(registry) | {"mcp": {"enabled": True, "namespace": space.name}}
    rendered = run("helm", "template", *install.HELM_TARGET, "--show-only=templates/mcp.yaml", stdin=json.dumps(values))
    with existing(*yaml.safe_load_all(rendered)):
        system.kubectl("rollout", "status", "deployment/sandboxrun-mcp", "--timeout=90s")
        command = ["kubectl", "--namespace", system.name, "port-forward", "service/sandboxrun-mcp", ":8000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
            try:
                yield f"http://{forward.stdout.readline().split()[2]}/mcp"
            finally:
                forward.terminate()


def test_over_http_a_caller_needs_a_token_and_sees_only_its_own_sessions(space, url):
    space.kubectl("create", "role", "creator", "--verb=create", "--resource=sandboxruns")
    tokens = {}
    for name in ("one", "two", "stranger"):
        space.kubectl("create", "serviceaccount", name)
        tokens[name] = space.kubectl("create", "token", name).strip()
    space.kubectl(
        "create",
        "rolebinding",
        "creators",
        "--role=creator",
        *(f"--serviceaccount={space.name}:{name}" for name in ("one", "two")),
    )
    refused = [{}, {"Authorization": "Bearer made-up"}, {"Authorization": f"Bearer {tokens['stranger']}"}]
    assert [httpx2.post(url, json={}, headers=headers, trust_env=False).status_code for headers in refused] == [
        401,
        401,
        403,
    ]

    @asynccontextmanager
    async def connected(name, mode):
        headers = {"Authorization": f"Bearer {tokens[name]}", "Host": "sandboxrun-mcp.sandboxrun-system:8000"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            yield client

    async def main():
        async with connected("one", "auto") as one, connected("two", "legacy") as two:
            await call(one, "execute_python", code="x = 1", session="main")
            values = [
                await call(client, "execute_python", code="'x' in globals()", session="main") for client in (one, two)
            ]
        assert [each["value"] for each in values] == ["True", "False"]

    async def with_a_key():
        async with connected("key", "auto") as keyed:
            assert (await call(keyed, "execute_python", code="'x' in globals()", session="main"))["value"] == "False"
            assert (await call(keyed, "execute_python", code="1"))["reason"] == "TooManySandboxes"
        assert len(space.list("sandboxsessions", "sandboxrun.dev/key")) == 1

    asyncio.run(main())
    tokens["key"] = gateway.create_key(space.name, "agent", "--sandboxes=1")
    asyncio.run(with_a_key())
    unknown = {"Authorization": f"Bearer {new_key(space.name)}"}
    assert httpx2.post(url, json={}, headers=unknown, trust_env=False).status_code == 401
    system.kubectl("scale", "deployment/sandboxrun-mcp", "--replicas=0")
    eventually(lambda: not space.list("sandboxsessions"), seconds=30)
