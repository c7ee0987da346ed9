"""A SandboxRun as the operator remembers it."""

from dataclasses import dataclass
from functools import cached_property

from sandboxrun.api.kinds import RUN
from sandboxrun.api.run import EDITABLE_FIELDS, RunSpec
from sandboxrun.api.run_status import RunStatus
from sandboxrun.common.constants import Object
from sandboxrun.core.verdicts import parse_spec
from sandboxrun.core.workloads import Workload

# The fields that the cache keeps of an ended run. There may be thousands, whose output would fill our memory.
ENDED_METADATA = ("namespace", "name", "uid", "resourceVersion", "generation", "creationTimestamp")
ENDED_SPEC = (*EDITABLE_FIELDS, "className", "sessionName")
ENDED_STATUS = (
    "observedGeneration",
    "phase",
    "reason",
    "exitCode",
    "timing",
    "startTime",
    "completionTime",
    "stdoutTruncated",
    "stderrTruncated",
    "sandbox",
)


def has_ended(stored: Object) -> bool:
    return "completionTime" in stored.get("status", {})


def awaited_session(stored: Object) -> str:
    """The name of an unfinished run's session. Empty for any other run."""
    return "" if has_ended(stored) else str(stored["spec"].get("sessionName", ""))


def lacks_pod(stored: Object) -> bool:
    """True of a run that wants a Pod of its own, and whose status names none."""
    return not has_ended(stored) and "sessionName" not in stored["spec"] and "sandbox" not in stored.get("status", {})


def slim(stored: Object) -> Object:
    if not has_ended(stored):
        return stored
    parts = {"metadata": ENDED_METADATA, "spec": ENDED_SPEC, "status": ENDED_STATUS}
    return {part: {key: stored[part][key] for key in keys if key in stored[part]} for part, keys in parts.items()}


@dataclass(frozen=True, repr=False)
class Run(Workload):
    kind = RUN
    # True once the Pod that its cancelWithPod names has ended.
    abandoned: bool = False

    @property
    def cancelled(self) -> bool:
        return bool(self.stored["spec"].get("cancel")) or self.deleting or self.abandoned

    @property
    def session_name(self) -> str:
        return str(self.stored["spec"].get("sessionName", ""))

    @property
    def case_count(self) -> int:
        return len(self.stored["spec"].get("cases", []))

    @property
    def class_name(self) -> str:
        return (self.status.sandbox and self.status.sandbox.class_name) or super().class_name

    @cached_property
    def spec(self) -> RunSpec:
        return parse_spec(RunSpec, self.stored["spec"])

    @cached_property
    def status(self) -> RunStatus:
        return RunStatus.model_validate(self.stored.get("status", {}))
