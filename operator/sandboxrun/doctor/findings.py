from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str
    remedy: str = ""


def judge(check: str, problem: object, success: str, remedy: str) -> Finding:
    """`problem` says what is wrong, and is false if nothing is."""
    return Finding(check, "failed", str(problem), remedy) if problem else Finding(check, "passed", success)
