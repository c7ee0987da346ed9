"""Collects the benchmark's samples and targets, and prints them as tables."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal


def percentile(samples: list[float], rank: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[rank - 1]


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    bound: Literal["at most", "at least"]
    limit: float

    @property
    def met(self) -> bool:
        return self.value <= self.limit if self.bound == "at most" else self.value >= self.limit


@dataclass
class Report:
    milliseconds: dict[str, list[float]] = field(default_factory=dict)
    mebibytes: dict[str, float] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    stages: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)

    def add(self, name: str, seconds: float) -> None:
        self.milliseconds.setdefault(name, []).append(round(seconds * 1000, 2))

    def add_stages(self, name: str, milliseconds: dict[str, float]) -> None:
        for stage, value in milliseconds.items():
            self.stages.setdefault(stage, {}).setdefault(name, []).append(round(value, 1))

    def median(self, name: str) -> float:
        return statistics.median(self.milliseconds[name])

    def ratio(self, name: str, other: str) -> float:
        return self.median(name) / self.median(other)

    def table(self) -> str:
        lines = ["| Path | Samples | Median, ms | 95th percentile, ms |", "| --- | --: | --: | --: |"]
        for name, samples in self.milliseconds.items():
            tail = f"{percentile(samples, 95):,.1f}" if len(samples) >= 20 else ""
            lines.append(f"| {name} | {len(samples)} | {self.median(name):,.1f} | {tail} |")
        if paths := list(next(iter(self.stages.values()), {})):
            lines += ["", f"| Stage, median ms | {' | '.join(paths)} |", "| --- |" + " --: |" * len(paths)]
            for stage, by_path in self.stages.items():
                lines.append(f"| {stage} | {' | '.join(f'{statistics.median(by_path[path]):.1f}' for path in paths)} |")
        lines += ["", "| Memory | MiB |", "| --- | --: |"]
        lines += [f"| {name} | {size:.1f} |" for name, size in self.mebibytes.items()]
        if self.figures:
            lines += ["", "| Figure | |", "| --- | --: |"]
            lines += [f"| {name} | {value:.1f} |" for name, value in self.figures.items()]
        lines += ["", "| Target | Measured | Wanted | |", "| --- | --: | --- | --- |"]
        for target in self.targets:
            verdict = "met" if target.met else "MISSED"
            lines.append(f"| {target.name} | {target.value:.2f} | {target.bound} {target.limit:g} | {verdict} |")
        return "\n".join(lines)

    def save(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        targets = [asdict(target) | {"met": target.met} for target in self.targets]
        path.write_text(json.dumps(asdict(self) | {"targets": targets}, indent=1))
