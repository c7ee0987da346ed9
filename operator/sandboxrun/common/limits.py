"""Decides which limits of its sandbox a piece of code reached. Runs and a session's own calls share this rule."""

import enum

from sandboxrun.common.wording import SIGXFSZ


class Limit(enum.StrEnum):
    MEMORY = "memory"
    PROCESSES = "processes"
    SCRATCH = "scratch"
    DISK = "disk"
    FILE_SIZE = "fileSize"


def limits_reached(
    *, failed: bool, signal: int, memory_kill: bool, processes_full: bool, scratch_full: bool, disk_full: bool = False
) -> list[Limit]:
    """Uses only what the runner measured. What the code printed is no evidence."""
    reached = {
        Limit.MEMORY: memory_kill,
        # The runner also sets this flag just below the limit, where code that succeeded was probably not held back.
        Limit.PROCESSES: processes_full and failed,
        Limit.SCRATCH: scratch_full,
        Limit.DISK: disk_full,
        Limit.FILE_SIZE: signal == SIGXFSZ,
    }
    return [limit for limit, was_reached in reached.items() if was_reached]
