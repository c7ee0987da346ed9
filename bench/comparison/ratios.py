"""Compares two revisions' samples of one figure.

The machine's speed drifts, so samples that were taken together are not independent. The unit is therefore the round:
each gives one ratio, and the confidence interval comes from how those ratios scatter.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

CONFIDENCE = 0.95
# The change that a comparison must be able to show.
CHANGE = 1.1
# The share of a turn's samples that is dropped at each end, so that a few stalls do not decide its time.
TRIMMED = 0.2
Turns = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Ratio:
    """The candidate's time over the baseline's, with its confidence interval."""

    value: float
    low: float
    high: float

    @property
    def is_regression(self) -> bool:
        return self.low > 1 and self.value >= CHANGE

    @property
    def verdict(self) -> str:
        is_small = self.low > 1 / CHANGE and self.high < CHANGE
        if self.low > 1 or self.high < 1:
            return ("slower" if self.low > 1 else "faster") + (", by under 10%" if is_small else "")
        if is_small:
            return "within 10%"
        return "not 10% slower" if self.high < CHANGE else "inconclusive"


def typical(samples: Sequence[float]) -> float:
    """The geometric mean of the middle samples. It resists outliers as the median does, and scatters less."""
    cut = round(len(samples) * TRIMMED)
    return statistics.geometric_mean(sorted(samples)[cut : len(samples) - cut])


def compare(baseline: Turns, candidate: Turns) -> Ratio:
    """Each side has one list of samples for each round. This is a paired t-interval on the ratios' logarithms."""
    logs = [math.log(typical(ours) / typical(theirs)) for theirs, ours in zip(baseline, candidate, strict=True)]
    mean = statistics.mean(logs)
    margin = t_critical(len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return Ratio(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def t_critical(degrees: int) -> float:
    """Student's two-sided critical value, which the standard library lacks.

    With t = sqrt(degrees) * tan(angle), the density is proportional to cos(angle) ** (degrees - 1).
    """
    steps = 20_000
    width = math.pi / 2 / steps
    weights = [math.cos((step + 0.5) * width) ** (degrees - 1) for step in range(steps)]
    left, step = CONFIDENCE * sum(weights), 0
    while left > weights[step]:
        left, step = left - weights[step], step + 1
    return math.sqrt(degrees) * math.tan((step + left / weights[step]) * width)
