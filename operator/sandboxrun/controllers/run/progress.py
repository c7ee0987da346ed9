from dataclasses import dataclass, field
from datetime import datetime

from sandboxrun.core.run.lifecycle import Planned
from sandboxrun.kube.clock import now


@dataclass
class Progress:
    """What we know of a run beyond the API. Losing it in a crash costs only time."""

    first_seen: datetime = field(default_factory=now)
    planned: Planned | None = None
    pod_uid: str = ""
    # The start deadline of a run that stands in its namespace's line.
    queued_until: datetime | None = None
    # Whether an earlier operator may have sent the code.
    resumed: bool = False
