"""Reads the status of a SandboxRun."""

import base64

from sandboxrun.client.display import content_of
from sandboxrun.client.errors import NotStartedError, SandboxLostError
from sandboxrun.client.results import RunResult
from sandboxrun.common.constants import Object
from sandboxrun.common.display import PNG, is_binary
from sandboxrun.common.wording import printable


def kept_bytes(holder: Object, name: str) -> bytes:
    exact = holder.get(f"{name}Base64")
    return base64.b64decode(exact) if exact else holder.get(name, "").encode()


def denied_hosts(status: Object) -> dict[str, int]:
    return {each["host"]: each["count"] for each in status.get("deniedHosts", [])}


def _bundle(stored: Object, figures: dict[str, bytes | None]) -> Object:
    bundle: Object = dict.fromkeys(stored.get("omitted", []))
    for mime_type, text in stored["data"].items():
        bundle[mime_type] = content_of(mime_type, base64.b64decode(text) if is_binary(mime_type) else text.encode())
    return bundle | ({PNG: figures.get(stored["figure"])} if "figure" in stored else {})


def _files(stored: list[Object]) -> dict[str, bytes | None]:
    return {file["path"]: None if file.get("omitted") else kept_bytes(file, "content") for file in stored}


def _streams(holder: Object) -> Object:
    fields: Object = {f"{name}_bytes": kept_bytes(holder, name) for name in ("stdout", "stderr")}
    return fields | {f"{name}_truncated": holder.get(f"{name}Truncated", False) for name in ("stdout", "stderr")}


def _case(stored: Object) -> RunResult:
    return RunResult(
        reason=stored["reason"],
        message=printable(stored.get("message", "")),
        exit_code=stored.get("exitCode"),
        run_ms=stored.get("runMs"),
        cpu_ms=stored.get("cpuMs"),
        peak_memory_bytes=stored.get("peakMemoryBytes"),
        limits_reached=stored.get("limitsReached", []),
        **_streams(stored),
    )


def result_of(run: Object) -> RunResult:
    """The result of an ended run. Raises if the code never started, or if its sandbox was lost."""
    status = run["status"]
    if "startTime" not in status:
        refused = NotStartedError(status["reason"], status["message"])
        refused.resource = run
        raise refused
    figures = _files(status.get("figures", []))
    result = RunResult(
        reason=status["reason"],
        message=printable(status["message"]),
        exit_code=status.get("exitCode"),
        signal=status.get("signal"),
        outputs=_files(status.get("outputs", [])),
        outputs_truncated=status.get("outputsTruncated", False),
        value=status.get("value"),
        figures=list(figures.values()),
        results=[_bundle(each, figures) for each in status.get("results", [])],
        state_lost=status.get("stateLost", False),
        run_ms=status["timing"].get("runMs"),
        cpu_ms=status["timing"].get("cpuMs"),
        peak_memory_bytes=status.get("peakMemoryBytes"),
        resource=run,
        denied_hosts=denied_hosts(status),
        limits_reached=status.get("limitsReached", []),
        hints=[printable(hint) for hint in status.get("hints", [])],
        cases=[_case(each) for each in status.get("cases", [])],
        **_streams(status),
    )
    if result.reason == "SandboxLost":
        lost = SandboxLostError(result.reason, result.message)
        lost.result, lost.resource = result, run
        raise lost
    return result
