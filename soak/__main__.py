import argparse
import sys

from cluster.choice import choose
from cluster.shell import run
from soak.cases import try_cases
from soak.trial import BAD, Trial

CASES_PER_DELETION = 500
NAMESPACE = '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "soak-"}}'


def soak_cases(count: int, seed: int) -> None:
    created = run("kubectl", "create", "-f-", "-oname", stdin=NAMESPACE).strip()
    try:
        outcome = try_cases(created.partition("/")[2], count, max(1, count // CASES_PER_DELETION), seed)
    finally:
        run("kubectl", "delete", created, "--wait=false")
    print_counts({"cases": count, **dict(outcome.verdicts.most_common()), "deleted sandboxes": outcome.deletions})
    sys.exit("\n".join(outcome.problems[:20]) or None)


def print_counts(rows: dict[str, int]) -> None:
    print("| | Count |", "| --- | --: |", *(f"| {name} | {count} |" for name, count in rows.items()), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak ARGS=")
    parser.add_argument("--seed", type=int, default=1, help="decides each run, and the order of the faults")
    parser.add_argument("--runs", type=int, default=1000, help="the least number of runs")
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes, at least")
    parser.add_argument("--seconds", type=int, default=10800, help="give up after this long")
    parser.add_argument("--cases", type=int, help="send this many isolated cases instead, and delete their sandboxes")
    settings, provider = vars(parser.parse_args()), choose()
    if cases := settings.pop("cases"):
        soak_cases(cases, settings["seed"])
    outcome = Trial(provider, **settings).carry_out()
    counts = dict(outcome.verdicts.most_common()) | {verdict: outcome.verdicts[verdict] for verdict in BAD}
    rows = {"runs": outcome.verdicts.total(), **counts, "leaked objects": len(outcome.leaks), **outcome.faults}
    print_counts(rows)
    print(f"\nRight results: {', '.join(f'{place} {count}' for place, count in outcome.right.most_common())}")
    for program, sizes in outcome.mebibytes.items():
        print(f"The last {program}'s memory, MiB: {' '.join(f'{size:.1f}' for size in sizes)}")
    print(*outcome.oddities, sep="\n")
    sys.exit("; ".join(outcome.problems()) or None)


if __name__ == "__main__":
    main()
