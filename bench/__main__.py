import argparse
import asyncio
import sys

from bench import chart
from bench.client import Bench
from bench.parts import cold, costs, egress, failover, integrations, peer, retention, sessions, tenants, warm
from bench.report import Report
from cluster.choice import choose
from dev.paths import ROOT

PARTS = {
    "peer": peer.measure,
    "cold": cold.measure,
    "warm": warm.measure,
    "sessions": sessions.measure,
    "integrations": integrations.measure,
    "egress": egress.measure,
    "costs": costs.measure,
    "tenants": tenants.measure,
    "failover": failover.measure,
    "retention": retention.measure,
}
RESULTS, CHART = "dist/bench.json", "dist/bench.svg"


async def measure(parts: list[str]) -> Report:
    provider, report = choose(), Report()
    async with Bench.open(provider) as bench:
        for part in parts:
            await PARTS[part](bench, report)
            report.save(ROOT / RESULTS)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ONLY=")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - PARTS.keys():
        parser.error(f"unknown part {min(unknown)}; there are {', '.join(PARTS)}")
    report = asyncio.run(measure(parts))
    (ROOT / CHART).write_text(chart.draw(report))
    print(f"{report.table()}\n\nEvery sample is in {RESULTS}, and the chart in {CHART}.")
    sys.exit(0 if all(target.met for target in report.targets) else 1)


if __name__ == "__main__":
    main()
