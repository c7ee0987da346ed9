"""Builds a run's status at each phase."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sandboxrun.api.network import DeniedHost
from sandboxrun.api.run_status import NEVER_STARTED, Limits, Phase, Reason, RunStatus, SandboxInfo, Timing
from sandboxrun.common.constants import Object
from sandboxrun.common.cutting import encoded_size
from sandboxrun.common.wording import signal_name
from sandboxrun.core.conditions import condition
from sandboxrun.core.run import case_statuses, endings, output_budget
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import is_warm
from sandboxrun.core.spec.shapes import ResolvedShape
from sandboxrun.core.verdicts import Failure, Waiting
from sandboxrun.protocol.runner import Captured, CaseReport, RunnerResult


def sandbox_info(pod: Object, shape: ResolvedShape, instance: str | None = None) -> SandboxInfo:
    return SandboxInfo(
        pod_name=pod["metadata"]["name"],
        pod_uid=pod["metadata"]["uid"],
        instance=instance,
        warm=is_warm(pod),
        runtime_class_name=shape.sandbox_class.spec.runtime_class_name,
        image_id=pod_status.image_id(pod),
        resources=shape.allowance.to_resources(),
    )


def pending(run: Run, waiting: Waiting, sandbox: SandboxInfo | None, now: datetime) -> RunStatus:
    return _summarise(run, RunStatus(sandbox=sandbox), Phase.PENDING, waiting.reason, waiting.message, now)


def running(run: Run, sandbox: SandboxInfo | None, limits: Limits, first_seen: datetime, now: datetime) -> RunStatus:
    # The creation time is rounded down to a second. The time of the watch event is finer, unless it came late.
    created = first_seen if first_seen - run.created_at < timedelta(seconds=1.1) else run.created_at
    status = RunStatus(sandbox=sandbox, limits=limits, start_time=now, timing=Timing(startup_ms=_ms(now - created)))
    return _summarise(run, status, Phase.RUNNING, Reason.STARTED, "The code is running.", now)


def ended(
    run: Run,
    cause: Failure | RunnerResult,
    stdout: Captured,
    stderr: Captured,
    now: datetime,
    image_id: str | None = None,
    denied: list[DeniedHost] | None = None,
    reports: Sequence[CaseReport] = (),
    *,
    minimal: bool = False,
) -> RunStatus:
    """The final status. With `minimal` it has no output, for when the API server refuses the full status."""
    result = cause if isinstance(cause, RunnerResult) else None
    ending, graded = endings.explain(run, cause, stderr), None
    if run.case_count and run.status.start_time and ending.reason not in NEVER_STARTED:
        ending = (graded := case_statuses.grade(run.spec, reports, ending)).ending
    reason, before = ending.reason, run.status
    sandbox = before.sandbox and before.sandbox.model_copy(update={"image_id": image_id or before.sandbox.image_id})
    fields: Object = {"sandbox": sandbox, "completion_time": now, "denied_hosts": denied or before.denied_hosts}
    if before.start_time and reason not in NEVER_STARTED:
        run_ms = result.run_ms if result else _ms(now - before.start_time)
        startup_ms = before.timing.startup_ms if before.timing else None
        fields |= {
            "start_time": before.start_time,
            "limits": before.limits,
            "duration": _duration(run_ms),
            "timing": Timing(startup_ms=startup_ms, run_ms=run_ms, cpu_ms=result.cpu_ms if result else None),
        }
        if result:
            fields |= {
                "exit_code": result.exit_code,
                "signal": signal_name(result.signal) if result.signal else None,
                "peak_memory_bytes": result.peak_memory_bytes,
                "state_lost": result.state_lost if run.session_name else None,
            }
    room = 0 if minimal else output_budget.room_for_output(run.stored)
    if graded and before.limits:
        share = min(room // 2, before.limits.outputs_bytes)
        cases = case_statuses.with_output(graded.cases, reports, before.limits.stdout_bytes, share)
        fields |= {"cases": cases, "cases_passed": graded.passed}
        fields |= {"exit_code": graded.failed.exit_code} if graded.failed else {}
        room = max(0, room - encoded_size([each.to_object() for each in cases]))
    fields |= output_budget.fit_output(stdout, stderr, result, room)
    status = RunStatus(**fields)
    hints = [*ending.hints, *endings.denial_hints(run, status), *endings.output_file_hints(status)]
    cuts = endings.describe_cuts(run, status)
    if minimal:
        hints, cuts = [*ending.hints, "The API server refused the full result, so the output was dropped."], ""
    status = status.model_copy(update={"hints": hints or None, "limits_reached": ending.limits_reached or None})
    phase = Phase.SUCCEEDED if reason == Reason.COMPLETED else Phase.FAILED
    return _summarise(run, status, phase, reason, " ".join(filter(None, [ending.headline, *hints, cuts])), now)


def _summarise(run: Run, status: RunStatus, phase: Phase, reason: Reason, message: str, now: datetime) -> RunStatus:
    finished, failed = phase in (Phase.SUCCEEDED, Phase.FAILED), phase == Phase.FAILED
    previous, message = run.status.conditions, message[:4000]
    conditions = [
        condition(previous, "Finished", finished, reason, now),
        condition(previous, "Succeeded", not failed if finished else None, reason, now),
        condition(previous, "Reconciling", not finished, reason, now),
        condition(previous, "Stalled", failed, reason, now, message if failed else ""),
    ]
    summary = {"phase": phase, "reason": reason, "message": message, "conditions": conditions}
    return status.model_copy(update=summary | {"observed_generation": run.metadata["generation"]})


def _ms(span: timedelta) -> int:
    return max(0, span // timedelta(milliseconds=1))


def _duration(milliseconds: int) -> str:
    if milliseconds < 1000:
        return f"{milliseconds}ms"
    minutes, seconds = divmod(milliseconds // 1000, 60)
    return f"{minutes}m{seconds}s" if minutes else f"{milliseconds / 1000:.1f}s"
