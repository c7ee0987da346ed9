"""Judges the cases of a run, and fits their verdicts into its status."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sandboxrun.api.cases import Case, CaseStatus
from sandboxrun.api.run import RunSpec
from sandboxrun.api.run_status import Reason
from sandboxrun.common import grading
from sandboxrun.common.constants import Object
from sandboxrun.common.cutting import encoded_size
from sandboxrun.common.grading import Verdict
from sandboxrun.core.run.endings import Explanation, judge_case
from sandboxrun.core.run.output_budget import as_text, whole_characters
from sandboxrun.core.verdicts import plain, quoted
from sandboxrun.protocol.runner import CaseReport

NOT_STARTED = "NotStarted"
MESSAGE_CHARACTERS = 400


@dataclass(frozen=True)
class Graded:
    """`cases` has no output yet."""

    ending: Explanation
    cases: list[CaseStatus]
    # The first case that failed, if that is the run's reason.
    failed: CaseStatus | None

    @property
    def passed(self) -> int:
        return sum(each.reason == Reason.COMPLETED for each in self.cases)


def grade(spec: RunSpec, reports: Sequence[CaseReport], ending: Explanation) -> Graded:
    """`ending` tells whether all cases had their turn. If so, the first that failed gives the run its reason."""
    listed = spec.cases or []
    if ending.reason == Reason.COMPLETED and len(reports) < len(listed):
        ending = Explanation(Reason.SANDBOX_LOST, "The sandbox did not report every case.")
    cases = [_status(case, report, _judge(spec, case, report)) for case, report in zip(listed, reports, strict=False)]
    for index, case in enumerate(listed[len(reports) :]):
        was_running = index == 0 and ending.reason != Reason.SETUP_FAILED
        cases.append(CaseStatus(name=case.name, reason=ending.reason if was_running else NOT_STARTED))
    failures = [(number, each) for number, each in enumerate(cases, 1) if each.reason != Reason.COMPLETED]
    tally = f"{len(cases) - len(failures)} of {len(cases)} cases passed."
    if ending.reason != Reason.COMPLETED:
        return Graded(replace(ending, headline=f"{ending.headline} {tally}"), cases, None)
    if not failures:
        return Graded(Explanation(Reason.COMPLETED, tally), cases, None)
    number, first = failures[0]
    headline = f"{tally} Case {quoted(first.name) if first.name else number}: {first.message}"
    return Graded(Explanation(Reason(first.reason), headline), cases, first)


def _judge(spec: RunSpec, case: Case, report: CaseReport) -> Verdict:
    verdict = judge_case(report.result)
    if verdict.reason in (Reason.START_FAILED, Reason.CANCELLED):
        # An honest runner ends the run for these. A forged one must not make it look as if it had never started.
        return Verdict(Reason.SANDBOX_LOST, verdict.headline)
    if verdict.reason != Reason.COMPLETED or (case.expected_stdout is None and not spec.checker):
        return verdict
    if spec.checker and report.check:
        return grading.judge_check(judge_case(report.check), report.check.exit_code, report.remarks)
    if spec.checker:
        return Verdict(Reason.WRONG_OUTPUT, "The output is too long for the checker.")
    if report.result.stdout_bytes > len(report.stdout):
        return grading.judge_cut(len(report.stdout))
    return grading.judge_output(report.stdout, (case.expected_stdout or "").encode(), spec.compare or "Trimmed")


def _status(case: Case, report: CaseReport, verdict: Verdict) -> CaseStatus:
    result = report.result
    return CaseStatus(
        name=case.name,
        reason=verdict.reason,
        message=None if verdict.reason == Reason.COMPLETED else plain(verdict.message, MESSAGE_CHARACTERS),
        limits_reached=list(verdict.limits_reached) or None,
        exit_code=result.exit_code,
        run_ms=result.run_ms,
        cpu_ms=result.cpu_ms,
        peak_memory_bytes=result.peak_memory_bytes,
    )


def with_output(cases: list[CaseStatus], reports: Sequence[CaseReport], keep: int, room: int) -> list[CaseStatus]:
    """Adds up to `keep` bytes of each stream, and fewer until all fits in the room."""
    keep = min(keep, max((max(len(each.stdout), len(each.stderr)) for each in reports), default=0))
    while True:
        filled = [case.model_copy(update=_output(report, keep)) for case, report in zip(cases, reports, strict=False)]
        if not keep or encoded_size([each.to_object() for each in filled]) <= room:
            return filled + cases[len(filled) :]
        keep = keep * 3 // 4


def _output(report: CaseReport, keep: int) -> Object:
    fields: Object = {}
    for name, head, tail, total in (
        ("stdout", report.stdout[:keep], b"", report.result.stdout_bytes),
        ("stderr", b"", report.stderr[max(0, len(report.stderr) - keep) :], report.result.stderr_bytes),
    ):
        is_cut = total > len(head + tail)
        text, exact = as_text(whole_characters(head, tail) if is_cut else head + tail)
        fields |= {name: text, f"{name}_truncated": is_cut or None, f"{name}_base64": exact}
    return fields
