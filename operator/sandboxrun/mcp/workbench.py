"""Runs a tool's code in the right sandbox, within the server's limits."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mcp.server.auth.middleware.auth_context import get_access_token

from sandboxrun import AsyncSession, RunResult, SandboxError
from sandboxrun.common.constants import Object
from sandboxrun.common.cutting import cut_to_fit
from sandboxrun.common.excerpt import Excerpt
from sandboxrun.mcp.outcomes import Outcome, advice, find_limit, find_traceback, fit_results, summary
from sandboxrun.mcp.sandboxes import Sandboxes
from sandboxrun.mcp.settings import Settings

Returned = TypeVar("Returned")


def caller() -> str:
    """Identifies the client of the current call. Over stdio there is only one client."""
    token = get_access_token()
    return token.client_id if token else ""


@dataclass
class Done:
    outcome: Outcome
    files: dict[str, bytes | None] = field(default_factory=dict)
    figures: list[bytes] = field(default_factory=list)


class Workbench:
    def __init__(self, sandboxes: Sandboxes, settings: Settings) -> None:
        self.sandboxes, self.settings = sandboxes, settings

    async def in_session(
        self, name: str, work: Callable[[AsyncSession], Awaitable[Returned]], notes: list[str]
    ) -> Returned:
        return await self.sandboxes.in_session(caller(), name, work, notes)

    async def run(self, session: str, code: str | None, timeout: int = 0, **options: Any) -> Done:
        settings, notes = self.settings, list[str]()
        timeout = min(timeout or settings.timeout_seconds, settings.timeout_seconds)
        options["timeout_seconds"] = timeout
        streams, resources = (Excerpt(settings.stdout_chars), Excerpt(settings.stderr_chars)), dict[str, Any]()

        async def run_in(box: AsyncSession) -> RunResult:
            resources.update(box.status["sandbox"]["resources"])
            return await box.run(code, on_stdout=streams[0], on_stderr=streams[1], **options)

        try:
            if session:
                result = await self.in_session(session, run_in, notes)
            else:
                fresh: Object = options | settings.shape | {"language": settings.language, "standalone": None}
                result = await self.sandboxes.client_of(caller()).run(code, **fresh)
        except SandboxError as error:
            result = error.result or RunResult(error.reason, error.message)
        status = (result.resource or {}).get("status", {})
        for stream, name in zip(streams, ("stdout", "stderr"), strict=True):
            stream(getattr(result, f"{name}_bytes"))
            stream.note_total(status.get(f"{name}Bytes", 0))
        limit = find_limit(result, timeout, resources or status.get("sandbox", {}).get("resources", {}))
        results, are_results_cut = fit_results(result, settings.stdout_chars)
        is_value_cut = len(result.value or "") > settings.stdout_chars
        stderr = streams[1].text()
        outcome = Outcome(
            ok=result.ok,
            reason=result.reason,
            message=" ".join([*notes, advice(limit) if limit else summary(result)]),
            exit_code=result.exit_code,
            stdout=streams[0].text(),
            stderr=stderr,
            truncated=any(stream.is_cut for stream in streams) or is_value_cut or are_results_cut,
            value=result.value and cut_to_fit(result.value, settings.stdout_chars),
            results=results,
            traceback=None if result.ok else find_traceback(stderr, settings.stderr_chars // 2),
            limit=limit,
            state_lost=result.state_lost or bool(notes),
        )
        return Done(outcome, dict(result.outputs), list(filter(None, result.figures)))
