from collections.abc import Sequence
from datetime import datetime

from sandboxrun.api.base import Condition


def condition(
    previous: Sequence[Condition] | None, kind: str, holds: bool | None, reason: str, now: datetime, message: str = ""
) -> Condition:
    """Keeps the previous transition time unless the status changes. None means unknown."""
    status = "Unknown" if holds is None else "True" if holds else "False"
    unchanged = (old.last_transition_time for old in previous or [] if (old.type, old.status) == (kind, status))
    # Whole seconds, as tools that read conditions expect.
    since = next(unchanged, now.replace(microsecond=0))
    return Condition(type=kind, status=status, reason=reason, message=message, last_transition_time=since)
