import argparse
import asyncio
import os
import sys

from bench import chart
from bench.client import Bench
from bench.comparison.rounds import DEFAULT_ROUNDS, run_comparison
from bench.parts import (
    cases,
    cells,
    cold,
    costs,
    e2b,
    egress,
    failover,
    files,
    gateway,
    integrations,
    live_folder,
    machine,
    memory,
    peer,
    rate,
    retention,
    sessions,
    tenants,
    warm,
)
from bench.report import Report
from cluster.choice import choose
from cluster.shell import SetupError
from dev.paths import ROOT
from dev.revisions import Revision

PARTS = {
    "peer": peer.measure,
    "cold": cold.measure,
    "warm": warm.measure,
    "sessions": sessions.measure,
    "cells": cells.measure,
    "files": files.measure,
    "sync": live_folder.measure,
    "memory": memory.measure,
    "cases": cases.measure,
    "growth": cases.measure_growth,
    "machine": machine.measure,
    "integrations": integrations.measure,
    "gateway": gateway.measure,
    "e2b": e2b.measure,
    "egress": egress.measure,
    "costs": costs.measure,
    "tenants": tenants.measure,
    "failover": failover.measure,
    "retention": retention.measure,
    # Last, since the operator goes on counting the simulated node's cores for ten minutes.
    "rate": rate.measure,
}
RESULTS, CHART, COMPARISON = "dist/bench.json", "dist/bench.svg", "dist/comparison.json"


async def measure(parts: list[str]) -> Report:
    provider, report = choose(), Report()
    async with Bench.open(provider) as bench:
        for part in parts:
            await PARTS[part](bench, report)
            report.save(ROOT / RESULTS)
    return report


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench", description="Each option is a variable of make.")
    parser.add_argument("parts", nargs="*", metavar="ONLY", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--against", help="a commit to compare with")
    parser.add_argument("--candidate", help="the commit to compare with it; default: the working tree")
    parser.add_argument("--rounds", type=int, help=f"turns for each of the two; default: {DEFAULT_ROUNDS}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"unknown part {min(unknown)}; there are {', '.join(PARTS)}")
    if arguments.against and arguments.parts:
        parser.error("AGAINST always measures warm runs and sessions, so leave ONLY out")
    if not arguments.against and (arguments.candidate or arguments.rounds is not None):
        parser.error("CANDIDATE and ROUNDS need AGAINST")
    if arguments.rounds is not None and arguments.rounds < 2:
        parser.error("ROUNDS must be at least 2, since the interval comes from how the rounds differ")
    return arguments


def check_targets(parts: list[str]) -> bool:
    report = asyncio.run(measure(parts))
    (ROOT / CHART).write_text(chart.draw(report))
    print(f"{report.table()}\n\nEvery sample is in {RESULTS}, and the chart in {CHART}.")
    return all(target.met for target in report.targets)


def check_against(against: str, commit: str | None, rounds: int) -> bool:
    provider = choose()
    if not provider.local:
        raise SetupError("A comparison downgrades the installed release, so it needs a kind or native cluster.")
    baseline = Revision.of_commit(against, provider)
    candidate = Revision.of_commit(commit, provider) if commit else Revision.working_tree(provider)
    comparison = run_comparison(baseline, candidate, rounds, ROOT / COMPARISON)
    print(f"{comparison.table()}\n\nEvery sample is in {COMPARISON}. A higher ROUNDS narrows the intervals.")
    return not any(ratio.is_regression for ratio in comparison.ratios().values())


def main() -> None:
    arguments = parse_arguments()
    # An installed package has bytecode. Without it, each timed command would also compile its modules.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    try:
        if arguments.against:
            passed = check_against(arguments.against, arguments.candidate, arguments.rounds or DEFAULT_ROUNDS)
        else:
            passed = check_targets(arguments.parts or list(PARTS))
    except SetupError as error:
        sys.exit(f"error: {error}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
