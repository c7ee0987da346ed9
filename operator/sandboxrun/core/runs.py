"""A SandboxRun as the operator remembers it."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sandboxrun.api.base import Object
from sandboxrun.api.run import EDITABLE_FIELDS, RunSpec
from sandboxrun.api.run_status import RunStatus
from sandboxrun.core.verdicts import parse_spec

# All that matters of an ended run. Thousands may be kept, and their output must not fill our memory.
ENDED_METADATA = ("namespace", "name", "uid", "resourceVersion", "generation", "creationTimestamp")
ENDED_SPEC = (*EDITABLE_FIELDS, "className")
ENDED_STATUS = (
    "observedGeneration",
    "phase",
    "startTime",
    "completionTime",
    "stdoutTruncated",
    "stderrTruncated",
    "sandbox",
)


def slim(stored: Object) -> Object:
    if "completionTime" not in stored.get("status", {}):
        return stored
    parts = {"metadata": ENDED_METADATA, "spec": ENDED_SPEC, "status": ENDED_STATUS}
    return {part: {key: stored[part][key] for key in keys if key in stored[part]} for part, keys in parts.items()}


@dataclass(frozen=True, repr=False)
class Run:
    stored: Object

    @property
    def metadata(self) -> Object:
        metadata: Object = self.stored["metadata"]
        return metadata

    @property
    def uid(self) -> str:
        return str(self.metadata["uid"])

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def namespace(self) -> str:
        return str(self.metadata["namespace"])

    @property
    def created_at(self) -> datetime:
        return datetime.fromisoformat(self.metadata["creationTimestamp"])

    @property
    def cancelled(self) -> bool:
        # A finalizer of somebody else's can hold a deleted run, whose code must still end.
        return bool(self.stored["spec"].get("cancel")) or "deletionTimestamp" in self.metadata

    @property
    def class_name(self) -> str:
        return str(self.stored["spec"].get("className", "default"))

    @property
    def pod_name(self) -> str:
        """Fixed, so that a second attempt to create the Pod collides with the first."""
        return f"sandbox-{self.uid}"

    @cached_property
    def spec(self) -> RunSpec:
        return parse_spec(RunSpec, self.stored["spec"])

    @cached_property
    def status(self) -> RunStatus:
        return RunStatus.model_validate(self.stored.get("status", {}))
