"""Runs one isolated case in a session, and judges its output here."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from sandboxrun.client.attach.inputs import input_frames
from sandboxrun.client.attach.messages import case_result_from_runner, checked, raise_for_answer
from sandboxrun.client.attach.output import Output
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.cases import CasePlan
from sandboxrun.client.errors import NotStartedError, SandboxError, SandboxLostError
from sandboxrun.client.results import RunResult
from sandboxrun.common import grading
from sandboxrun.common.constants import Object
from sandboxrun.common.grading import Verdict

RunCase = Callable[[CasePlan], Awaitable[RunResult]]


class CaseRefusedError(NotStartedError):
    """The runner would not start the case, and no other sandbox of the same shape would."""


async def run_case(remote: RemoteSession, plan: CasePlan, live: Object | None = None) -> RunResult:
    """Once the case is sent, the only errors are CaseRefusedError and SandboxLostError.

    `live` has the caller's listeners, and input that is still open.
    """
    output, is_sent, stdin = Output(live or {}), False, (live or {}).get("stdin")
    try:
        async with remote.operate(plan.request | ({} if stdin is None else {"streamInput": True})) as operation:
            is_sent = True
            if stdin is not None:
                operation.feed(input_frames(stdin))
            await output.read_from(operation)
    except SandboxError as error:
        if not is_sent:
            raise
        lost = SandboxLostError(error.reason, error.message)
        lost.result = output.added_to(RunResult(error.reason, error.message))
        if error.reason == "OutOfMemory":
            return lost.result
        raise lost from None
    if refusal := checked(operation.answer, "error", ""):
        message = f"The session cannot run this case: {refusal}. A session of an older release must be replaced."
        raise CaseRefusedError("StartFailed", message)
    result = case_result_from_runner(ending := raise_for_answer(operation.answer))
    if result.reason == "StartFailed":
        raise CaseRefusedError(result.reason, result.message)
    most = plan.request["case"]["limits"]["outputBytes"]
    cuts: Object = {f"{name}_truncated": checked(ending, f"{name}Bytes", 0) > most for name in ("stdout", "stderr")}
    return replace(output.added_to(result), **cuts)


async def judged(plan: CasePlan, result: RunResult, run_checker: RunCase) -> RunResult:
    if not result.ok or (plan.expected is None and not plan.checker):
        return result
    if result.stdout_truncated:
        verdict = grading.judge_cut(len(result.stdout_bytes))
    elif plan.checker:
        check = await run_checker(plan.check_of(result.stdout_bytes))
        printed = check.stdout_bytes + b"\n" + check.stderr_bytes
        verdict = grading.judge_check(Verdict(check.reason, check.message), check.exit_code, printed)
    else:
        verdict = grading.judge_output(result.stdout_bytes, plan.expected or b"", plan.comparison)
    return replace(result, reason=verdict.reason, message=" ".join([verdict.message, *result.hints]))
