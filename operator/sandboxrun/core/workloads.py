"""What runs and sessions have in common: each holds one Pod of some shape."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from sandboxrun.api.kinds import Kind
from sandboxrun.common.constants import Object
from sandboxrun.core.scheduling.queue import Rank


@dataclass(frozen=True, repr=False)
class Workload:
    kind: ClassVar[Kind]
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
    def rank(self) -> Rank:
        """Its order among its namespace's workloads. A queued run stores it, since its resourceVersion moves on."""
        sequence = self.stored.get("status", {}).get("sequence") or self.metadata["resourceVersion"]
        return self.metadata["creationTimestamp"], int(sequence)

    @property
    def deleting(self) -> bool:
        """A finalizer of somebody else's can hold a deleted object, whose code must still end."""
        return "deletionTimestamp" in self.metadata

    @property
    def class_name(self) -> str:
        return str(self.stored["spec"].get("className", "default"))

    @property
    def pod_name(self) -> str:
        """Fixed, so that a second attempt to create the Pod collides with the first."""
        return f"sandbox-{self.uid}"
