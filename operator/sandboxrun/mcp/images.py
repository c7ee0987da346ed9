"""Gets images to the model of a client that passes on only `structuredContent` where a result has any."""

from dataclasses import dataclass

from mcp.server.context import CallNext, HandlerResult

from sandboxrun.mcp.calls import Context

# Codex gives this name in `clientInfo` and in `User-Agent`.
CODEX = "codex-mcp-client"


def _is_codex(ctx: Context) -> bool:
    """Over HTTP, only the first request of an older protocol has `clientInfo`."""
    introduction = ctx.session.client_params
    agent = ctx.request.headers.get("user-agent", "") if ctx.request else ""
    return CODEX in (introduction and introduction.client_info.name, agent.partition("/")[0])


@dataclass(frozen=True)
class PlainImages:
    """Leaves `structuredContent` out beside an image, as the text has the same fields."""

    for_all_clients: bool

    async def __call__(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        result = await call_next(ctx)
        if not (isinstance(result, dict) and (self.for_all_clients or _is_codex(ctx))):
            return result
        if ctx.method == "tools/list":
            # A tool that has a schema must always return structured content.
            return result | {"tools": [_without("outputSchema", tool) for tool in result["tools"]]}
        if ctx.method == "tools/call" and any(part["type"] == "image" for part in result.get("content", [])):
            return _without("structuredContent", result)
        return result


def _without(name: str, fields: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if key != name}
