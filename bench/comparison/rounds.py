"""Installs and measures two revisions in turn, and reports how they compare."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.client import Bench
from bench.comparison.ratios import Ratio, compare, typical
from bench.comparison.turn import measure_turn
from bench.floor import Floor
from cluster.shell import step
from dev.revisions import Revision

# On two shared cores a round's ratio scatters by up to 20%. This many rounds bring each interval within 10%.
DEFAULT_ROUNDS = 20
BASELINE, CANDIDATE = 0, 1


@dataclass
class Comparison:
    names: tuple[str, str]
    # By figure, side and round.
    milliseconds: dict[str, tuple[list[list[float]], list[list[float]]]] = field(default_factory=dict)

    def add_turn(self, side: int, samples: dict[str, list[float]]) -> None:
        for figure, milliseconds in samples.items():
            self.milliseconds.setdefault(figure, ([], []))[side].append(milliseconds)

    def ratios(self) -> dict[str, Ratio]:
        return {figure: compare(*sides) for figure, sides in self.milliseconds.items()}

    def table(self) -> str:
        baseline, candidate = self.names
        lines = [
            f"| Figure | Samples a side | {baseline}, ms | {candidate}, ms | Ratio | 95% interval | Verdict |",
            "| --- | --: | --: | --: | --: | --- | --- |",
        ]
        for figure, ratio in self.ratios().items():
            pooled = [[sample for turn in turns for sample in turn] for turns in self.milliseconds[figure]]
            times = " | ".join(f"{typical(samples):,.1f}" for samples in pooled)
            interval = f"{ratio.low:.2f} to {ratio.high:.2f}"
            cells = (figure, len(pooled[0]), times, f"{ratio.value:.2f}", interval, ratio.verdict)
            lines.append(f"| {' | '.join(map(str, cells))} |")
        return "\n".join(lines)

    def save(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1))


def order_of_turns(rounds: int) -> Iterator[int]:
    """The sides take turns at going first, so that a steady drift cancels out. That also saves every other install."""
    for number in range(rounds):
        yield from (CANDIDATE, BASELINE) if number % 2 == 0 else (BASELINE, CANDIDATE)


def run_comparison(baseline: Revision, candidate: Revision, rounds: int, results: Path) -> Comparison:
    """Leaves the working tree installed, however it ends."""
    working_tree = Revision.working_tree(baseline.provider)
    for revision in (baseline, candidate, working_tree):
        revision.deliver()
    try:
        return asyncio.run(_take_turns((baseline, candidate), rounds, results))
    finally:
        working_tree.install()


async def _take_turns(sides: tuple[Revision, Revision], rounds: int, results: Path) -> Comparison:
    comparison, installed = Comparison((sides[BASELINE].name, sides[CANDIDATE].name)), None
    provider = sides[BASELINE].provider
    async with Bench.open(provider) as outer, Floor.open(outer) as floor:
        for turn, side in enumerate(order_of_turns(rounds)):
            if side != installed:
                await asyncio.to_thread(sides[installed := side].install)
            with step(f"Round {turn // 2 + 1} of {rounds}: measuring {sides[side].name}"):
                # Each turn has a new namespace and new watches, as a change of the CRDs ends the old ones.
                async with Bench.open(provider) as bench:
                    samples = await measure_turn(bench, await floor.in_namespace_of(bench), sides[side])
            comparison.add_turn(side, samples)
            comparison.save(results)
    return comparison
