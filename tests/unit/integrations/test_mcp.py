import asyncio
import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

import httpx2
import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation

from sandboxrun.cli.commands.mcp import serve_mcp
from tests.e2e.harness import eventually, unique

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
CODEX = "codex-mcp-client"
MODES = ["auto", "legacy"]


@asynccontextmanager
async def connected(served, mode, agent="test"):
    headers = {"Authorization": "Bearer one", "User-Agent": agent}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
        Client(streamable_http_client(served.url, http_client=http), mode=mode) as client,
    ):
        yield client


async def start(cluster, client, **options):
    code = unique("code")
    call = asyncio.create_task(client.call_tool("execute_python", {"code": code}, **options))
    return call, await asyncio.to_thread(cluster.run_of, code)


async def draw(cluster, client):
    call, run = await start(cluster, client)
    run.end(stdout="drawn", figures=[{"path": "figure-1.png", "contentBase64": PNG}])
    result = await call
    assert (json.loads(result.content[0].text)["stdout"], result.content[1].data) == ("drawn", PNG)
    return result


def post(served, message, token="one", **headers):
    headers |= {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    return httpx2.post(served.url, json={"jsonrpc": "2.0", **message}, headers=headers, timeout=90, trust_env=False)


@pytest.mark.parametrize("mode", MODES)
def test_a_call_reports_progress_and_times_out_before_common_clients_do(cluster, served, mode):
    async def main():
        reports = asyncio.Queue()

        async def note(progress, total, message):
            reports.put_nowait(progress)

        async with connected(served, mode) as client:
            call, run = await start(cluster, client, progress_callback=note)
            seen = [await asyncio.wait_for(reports.get(), 30) for _ in range(2)]
            run.end(phase="Failed", reason="TimedOut")
            return seen, run.stored["spec"]["timeoutSeconds"], (await call).structured_content["limit"]["value"]

    assert asyncio.run(main()) == ([0, 5], 45, "45")


@pytest.mark.parametrize("mode", MODES)
def test_a_cancellation_ends_its_own_run_and_logs_nothing(cluster, served, mode):
    async def main():
        # They share a token, and their calls have the same ID.
        async with connected(served, mode) as one, connected(served, mode) as two:
            (first, dropped), (second, kept) = await start(cluster, one), await start(cluster, two)
            first.cancel()
            with suppress(asyncio.CancelledError):
                await first
            await asyncio.to_thread(eventually, lambda: dropped.cancelled, 20)
            kept.end()
            assert ((await second).is_error, kept.cancelled) == (False, False)

    before = served.log.read_text()
    asyncio.run(main())
    assert served.log.read_text() == before


@pytest.mark.parametrize(("tokens", "cancelled"), [(["one", "two"], [True, False]), (["one", "one"], [False, False])])
def test_without_a_session_id_only_the_callers_one_call_of_that_id_is_cancelled(cluster, served, tokens, cancelled):
    with ThreadPoolExecutor() as threads:
        codes = [unique("code") for _ in tokens]
        calls = [{"name": "execute_python", "arguments": {"code": code}} for code in codes]
        answers = [
            threads.submit(post, served, {"id": 7, "method": "tools/call", "params": call}, token)
            for call, token in zip(calls, tokens, strict=True)
        ]
        runs = list(map(cluster.run_of, codes))
        for named in ([7], None, 7):
            assert (
                post(served, {"method": "notifications/cancelled", "params": {"requestId": named}}).status_code == 202
            )
        post(served, {"id": 8, "method": "ping"})
        eventually(lambda: [run.cancelled for run in runs] == cancelled, 20)
        for run in runs:
            run.end()
        assert ['"code":-32800' in answer.result().text for answer in answers] == cancelled


@pytest.mark.parametrize("version", ["2025-06-18", "2026-07-28"])
@pytest.mark.parametrize(
    ("origin", "refused"),
    [
        ("https://other.example", True),
        ("null", True),
        ("http://localhost.other.example", True),
        ("http://app.example", True),
        ("https://app.example", False),
        ("http://localhost:6274", False),
    ],
)
def test_a_foreign_origin_is_refused(served, version, origin, refused):
    headers = {"Origin": origin, "Host": "sandboxrun-mcp:8000", "MCP-Protocol-Version": version}
    answer = post(served, {"method": "notifications/initialized"}, **headers)
    assert answer.status_code == (403 if refused else 202)


@pytest.mark.parametrize("origin", ["app.example", "https://app.example/", "https://*", "*"])
def test_an_origin_that_could_never_match_is_refused_at_the_start(origin):
    assert "is not an origin" in CliRunner().invoke(serve_mcp, ["--allow-origin", origin, "--port=0"]).output


@pytest.mark.parametrize(("agent", "structured"), [(f"{CODEX}/0.162.0", False), ("other/1", True)])
def test_over_http_only_codex_gets_images_without_structured_content(cluster, served, agent, structured):
    async def main():
        async with connected(served, "legacy", agent) as client:
            assert bool((await draw(cluster, client)).structured_content) == structured
            call, run = await start(cluster, client)
            run.end(stdout="text")
            assert (await call).structured_content["stdout"] == "text"

    asyncio.run(main())


@pytest.mark.parametrize(("name", "mode", "flags"), [(CODEX, "legacy", []), ("gateway", "auto", ["--plain-images"])])
def test_over_stdio_codex_is_known_by_its_name_and_others_by_a_flag(cluster, name, mode, flags):
    async def main():
        server = StdioServerParameters(command=cluster.command[0], args=[*cluster.command[1:], *flags])
        async with Client(server, client_info=Implementation(name=name, version="1"), mode=mode) as client:
            return await draw(cluster, client)

    assert asyncio.run(main()).structured_content is None
