"""Turns `spec.cases` into the runner's batch."""

import math

from sandboxrun.api.cases import Case, CaseLimits
from sandboxrun.api.network import NetworkMode
from sandboxrun.api.quantity import byte_count
from sandboxrun.api.run import RunSpec
from sandboxrun.common.constants import KIB, MIB
from sandboxrun.common.grading import DEFAULT_CASE_SECONDS
from sandboxrun.core.spec.shapes import ResolvedShape, is_plain_python, runner_language
from sandboxrun.core.verdicts import RefusedError, listed, quoted
from sandboxrun.protocol import cases

# What a right output may have beyond twice the expected one, in white space.
OUTPUT_SLACK_BYTES = 4 * KIB
CHECKED_OUTPUT_BYTES = 4 * MIB
# What a case may take beside its code's own time, on a busy node.
OVERHEAD_SECONDS = 1
TOO_OLD = "spec.cases needs a newer runner than this sandbox's. Replace the session, or rebuild the image."


def plan_batch(spec: RunSpec, shape: ResolvedShape) -> cases.Batch | None:
    if not spec.cases:
        return None
    if shape.network == NetworkMode.PROXY and not spec.session_name:
        raise RefusedError("spec.network: a case reaches no host. Remove it, or use the mode Loopback.")
    if spec.preload and not (spec.code is not None and is_plain_python(shape.language)):
        raise RefusedError("spec.preload needs code in a language whose command is plain python. Remove it.")
    caps = shape.sandbox_class.spec.output
    shown_bytes = min(caps.stdout_bytes, caps.outputs_bytes // len(spec.cases))
    return cases.Batch(
        language=runner_language(shape.language),
        setup=spec.setup or [],
        preload=spec.preload or [],
        checker=_checker(spec, shape),
        cases=[_case(index, case, spec, shape, shown_bytes) for index, case in enumerate(spec.cases)],
    )


def longest_seconds(batch: cases.Batch) -> int:
    """How long the cases take if each meets its timeout."""
    limits = [case.limits for case in batch.cases] + (
        [batch.checker.limits] * len(batch.cases) if batch.checker else []
    )
    return math.ceil(sum(each.wall_ms / 1000 + OVERHEAD_SECONDS for each in limits))


def _checker(spec: RunSpec, shape: ResolvedShape) -> cases.Checker | None:
    if not spec.checker:
        return None
    name, languages = spec.checker.language or "python", shape.sandbox_class.spec.languages
    if name not in languages:
        raise RefusedError(
            f"spec.checker.language: {shape.sandbox_class} has no language {quoted(name)}."
            f" Use one of: {listed(languages)}."
        )
    limits = cases.CaseLimits(wall_ms=round(1000 * (spec.checker.timeout_seconds or DEFAULT_CASE_SECONDS)))
    return cases.Checker(language=runner_language(languages[name]), text=spec.checker.code.encode(), limits=limits)


def _case(index: int, case: Case, spec: RunSpec, shape: ResolvedShape, shown_bytes: int) -> cases.BatchCase:
    expected = (case.expected_stdout or "").encode()
    if any("\0" in word for word in case.args or []):
        raise RefusedError(f"spec.cases[{index}].args has a NUL character, which no argument can hold. Remove it.")
    if len(expected) > cases.MAX_REPORTED_BYTES // 2:
        raise RefusedError(f"spec.cases[{index}].expectedStdout is too large. Use the SDK's map for it.")
    compared_bytes = 0 if spec.checker or case.expected_stdout is None else 2 * len(expected) + OUTPUT_SLACK_BYTES
    reported_bytes = min(max(shown_bytes, compared_bytes), cases.MAX_REPORTED_BYTES)
    return cases.BatchCase(
        args=case.args or [],
        stdin=(case.stdin or "").encode(),
        limits=_limits(index, case, spec, shape, CHECKED_OUTPUT_BYTES if spec.checker else reported_bytes),
        reported_bytes=reported_bytes,
        answer=expected if spec.checker else b"",
    )


def _limits(index: int, case: Case, spec: RunSpec, shape: ResolvedShape, output_bytes: int) -> cases.CaseLimits:
    own = case.model_dump(by_alias=False, include=set(CaseLimits.model_fields), exclude_none=True)
    asked, amounts = (spec.case_limits or CaseLimits()).model_copy(update=own), {}
    for name in ("memory", "scratch", "processes"):
        if (value := getattr(asked, name)) is not None:
            most, least = getattr(shape.allowance, name), "1" if name == "processes" else "1Mi"
            amounts[name] = byte_count(str(value))
            if not byte_count(least) <= amounts[name] <= byte_count(str(most)):
                field = f"cases[{index}]" if name in own else "caseLimits"
                raise RefusedError(
                    f"spec.{field}.{name} is {value}. Use {least} to {most}, which is the sandbox's resources.{name}."
                )
    return cases.CaseLimits(
        wall_ms=round(1000 * (asked.timeout_seconds or DEFAULT_CASE_SECONDS)),
        cpu_ms=round(1000 * (asked.cpu_seconds or 0)),
        memory_bytes=amounts.get("memory", 0),
        processes=amounts.get("processes", 0),
        scratch_bytes=amounts.get("scratch", 0),
        output_bytes=output_bytes,
    )
