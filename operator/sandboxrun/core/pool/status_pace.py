"""Decides when a pool's status is written under traffic, where each run would otherwise cost three writes of it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sandboxrun.api.pool import PoolStatus

# A warm run is usually over by then, and so does not compete with the write.
DELAY = timedelta(milliseconds=100)
# After a burst of this many writes, they come this far apart.
BURST, INTERVAL = 20, timedelta(milliseconds=500)


@dataclass
class StatusPace:
    # The time up to which earlier writes have used the allowance.
    paid_until: datetime
    changed_at: datetime | None = None

    @classmethod
    def rested(cls, now: datetime) -> "StatusPace":
        return cls(now - BURST * INTERVAL)

    def postpone(self, old: PoolStatus, new: PoolStatus, now: datetime, *, is_serving: bool) -> datetime | None:
        """Returns when to ask again, or None to write now."""
        if old.observed_generation != new.observed_generation:
            return None
        if new == old.model_copy(update={"replicas": new.replicas}):
            # A Pod is starting, and will change the status again.
            return now + INTERVAL
        # The delay counts from the change itself, so that the write misses the run that caused it.
        self.changed_at = self.changed_at or now
        if now < (due := max(self.paid_until, self.changed_at + is_serving * DELAY)):
            return due
        self.paid_until = max(self.paid_until, now - BURST * INTERVAL) + INTERVAL
        return None
