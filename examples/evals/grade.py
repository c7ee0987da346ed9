"""Grades generated solutions, and prints a reward for each. See docs/guides/evals.md."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandboxrun import Client

HERE = Path(__file__).parent
LIMITS = {"timeout_seconds": 10, "cpu_seconds": 3, "memory": "64Mi"}


def read(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (HERE / name).read_text(encoding="utf-8").splitlines()]


def cases_of(solution: dict[str, Any], problem: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for stdin, expected in problem["tests"]:
        yield {"code": solution["code"], "stdin": stdin, "expected_stdout": expected, "checker": problem.get("checker")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--namespace")
    client = Client(parser.parse_args().namespace)
    problems, solutions = {each["name"]: each for each in read("problems.jsonl")}, read("solutions.jsonl")
    cases = (case for solution in solutions for case in cases_of(solution, problems[solution["problem"]]))
    results = client.map(cases, sandboxes=2, defaults=LIMITS)
    for solution in solutions:
        verdicts = Counter(next(results).reason for _ in problems[solution["problem"]]["tests"])
        # These are no fault of the solution's, and must not count against it.
        is_graded = not verdicts.keys() & {"SandboxLost", "StartFailed", "CheckerFailed"}
        reward = f"{verdicts['Completed'] / verdicts.total():.2f}" if is_graded else "none"
        print(f"{solution['name']:<24}{reward}  {' '.join(sorted(verdicts))}")
    results.close()


if __name__ == "__main__":
    main()
