"""What the MCP server and the CustomRun controller add to a warm run."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable

from mcp import Client as McpClient
from mcp import StdioServerParameters

from bench.client import Bench, Watch, unique
from bench.parts.cold import CODE, STDOUT
from bench.parts.sessions import SANDBOXRUN, expect, seconds_until
from bench.parts.warm import PAUSE_SECONDS, full_pool, warm_run
from bench.report import Report, Target
from cluster.shell import step
from dev.tekton import custom_run_kind
from sandboxrun import AsyncClient
from sandboxrun.common.constants import API_VERSION
from sandboxrun.controllers.run.custom_runs import CUSTOM_RUNS

SAMPLES, STATEMENTS = 15, 200
SDK_FRESH, MCP_FRESH = "SDK: a warm cell", "MCP: execute_python, warm"
SDK_SESSION, MCP_SESSION = "SDK: a cell in a session", "MCP: execute_python in a session"
NOTHING = "MCP: a tool that does nothing"
# The same library and transport as ours.
IDLE_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("idle")
@server.tool()
async def nothing(code: str) -> str:
    return ""
server.run()
"""
PLAIN, CUSTOM = "Warm run beside CustomRun", "Warm CustomRun"


async def measure(bench: Bench, report: Report) -> None:
    server = StdioServerParameters(command=SANDBOXRUN, args=["mcp", "-n", bench.namespace], env=dict(os.environ))
    idle_server = StdioServerParameters(command=sys.executable, args=["-c", IDLE_SERVER], env=dict(os.environ))
    async with McpClient(server) as mcp, McpClient(idle_server) as idle, AsyncClient(bench.namespace) as client:

        async def through_mcp(session: str = "") -> None:
            result = await mcp.call_tool("execute_python", {"code": CODE, "session": session})
            expect(result.structured_content["stdout"], STDOUT)

        async def through_sdk() -> None:
            expect((await client.run(CODE, display=True, timeout_seconds=60)).stdout, STDOUT)

        with step("Cells in a session, through the SDK and MCP"):
            async with client.session() as box:
                for _ in range(STATEMENTS):
                    report.add(SDK_SESSION, await seconds_until(box.run(CODE, display=True, timeout_seconds=60)))
                    report.add(MCP_SESSION, await seconds_until(through_mcp("bench")))
                    report.add(f"{NOTHING}, in turn", await seconds_until(idle.call_tool("nothing", {"code": CODE})))
            await mcp.call_tool("end_session", {"session": "bench"})
        await bench.settle()
        with step("Warm runs through the SDK, MCP and CustomRuns"), custom_run_kind():
            async with full_pool(bench, 2, []) as refill:
                watch = await bench.watch(CUSTOM_RUNS)
                await _custom_run(bench, watch)
                ways: dict[str, Callable[[], Awaitable[object]]] = {
                    SDK_FRESH: through_sdk,
                    MCP_FRESH: through_mcp,
                    f"{NOTHING}, after a pause": lambda: idle.call_tool("nothing", {"code": CODE}),
                    PLAIN: lambda: warm_run(bench, CODE, STDOUT),
                    CUSTOM: lambda: _custom_run(bench, watch),
                }
                for _ in range(SAMPLES):
                    for name, way in ways.items():
                        await asyncio.sleep(PAUSE_SECONDS)
                        await refill()
                        await asyncio.sleep(PAUSE_SECONDS)
                        report.add(name, await seconds_until(way()))
    for ours, theirs, pace in ((MCP_FRESH, SDK_FRESH, "after a pause"), (MCP_SESSION, SDK_SESSION, "in turn")):
        added = report.median(ours) - report.median(theirs) - report.median(f"{NOTHING}, {pace}")
        allowed = round(max(5, report.median(theirs) / 10), 1)
        report.targets.append(Target(f"{ours}: ms beyond the SDK and an idle tool", added, "at most", allowed))
    report.targets.append(Target("Warm CustomRun / warm run", report.ratio(CUSTOM, PLAIN), "at most", 2))


async def _custom_run(bench: Bench, watch: Watch) -> None:
    name = unique("custom")
    spec = {"customRef": {"apiVersion": API_VERSION, "kind": "SandboxRun"}, "params": [{"name": "code", "value": CODE}]}
    manifest = {"apiVersion": "tekton.dev/v1beta1", "kind": "CustomRun", "metadata": {"name": name}, "spec": spec}
    await bench.api.create(CUSTOM_RUNS, bench.namespace, manifest)
    status = await watch.status(name, lambda status: "completionTime" in status)
    expect(status["results"][0]["value"], STDOUT)
