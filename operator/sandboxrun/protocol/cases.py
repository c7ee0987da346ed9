"""The part of the operator's request that describes a run's cases."""

from sandboxrun.api.base import Model
from sandboxrun.common.constants import MIB
from sandboxrun.protocol.fields import Binary, RunnerLanguage

# One case's stdout fits in a frame, in base64. The frames of all cases hold no more than the second.
MAX_REPORTED_BYTES, MAX_BATCH_BYTES = 5 * MIB // 4, 8 * MIB


class CaseLimits(Model):
    """Zero means the sandbox's own limit."""

    wall_ms: int
    cpu_ms: int = 0
    memory_bytes: int = 0
    processes: int = 0
    scratch_bytes: int = 0
    output_bytes: int = 0


class Checker(Model):
    language: RunnerLanguage
    text: Binary
    limits: CaseLimits


class BatchCase(Model):
    args: list[str]
    stdin: Binary
    limits: CaseLimits
    reported_bytes: int
    # For the checker. Without one, the expected output stays with the operator.
    answer: Binary


class Batch(Model):
    language: RunnerLanguage
    setup: list[str]
    preload: list[str]
    checker: Checker | None = None
    cases: list[BatchCase]
