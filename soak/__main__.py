import argparse
import sys

from cluster.choice import choose
from soak.trial import BAD, Trial


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak ARGS=")
    parser.add_argument("--seed", type=int, default=1, help="decides each run, and the order of the faults")
    parser.add_argument("--runs", type=int, default=1000, help="the least number of runs")
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes, at least")
    parser.add_argument("--seconds", type=int, default=3600, help="give up after this long")
    outcome = Trial(choose(), **vars(parser.parse_args())).carry_out()
    counts = dict(outcome.verdicts.most_common()) | {verdict: outcome.verdicts[verdict] for verdict in BAD}
    rows = {"runs": outcome.verdicts.total(), **counts, "leaked objects": len(outcome.leaks), **outcome.faults}
    print("| | Count |", "| --- | --: |", *(f"| {name} | {count} |" for name, count in rows.items()), sep="\n")
    print(f"\nThe last leader's memory, MiB: {' '.join(f'{size:.0f}' for size in outcome.mebibytes)}")
    print(*outcome.oddities, sep="\n")
    sys.exit("; ".join(outcome.problems()) or None)


if __name__ == "__main__":
    main()
