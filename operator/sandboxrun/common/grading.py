"""Gives a case its verdict. The operator and the client share these rules, and apply them outside the sandbox."""

import json
from dataclasses import dataclass, field
from itertools import zip_longest

from sandboxrun.common.limits import Limit, limits_reached
from sandboxrun.common.wording import printable, signal_name

DEFAULT_CASE_SECONDS = 10
COMPARISONS = ("Trimmed", "Exact", "Words")
# A checker gets these files as its arguments, and exits with one of these codes for a wrong output, as in testlib.
CHECKER_FILES, WRONG_EXIT_CODES = ("input", "output", "answer"), (1, 2)
COMPLETED, WRONG_OUTPUT = "Completed", "WrongOutput"
QUOTED_BYTES = 60
LIMIT_HINTS = {
    Limit.PROCESSES: "It reached its limit of processes and threads.",
    Limit.SCRATCH: "It filled its scratch space.",
    Limit.FILE_SIZE: "It tried to write too large a file.",
}


@dataclass(frozen=True)
class CaseEnding:
    """What the runner measured."""

    outcome: str
    exit_code: int | None
    signal: int
    error: str
    out_of_memory: bool
    memory_kill: bool
    cpu_exceeded: bool
    setup_failed: bool
    processes_full: bool
    scratch_full: bool


@dataclass(frozen=True)
class Verdict:
    reason: str
    headline: str
    limits_reached: list[Limit] = field(default_factory=list)

    @property
    def hints(self) -> list[str]:
        return [LIMIT_HINTS[limit] for limit in self.limits_reached if limit in LIMIT_HINTS]

    @property
    def message(self) -> str:
        return printable(" ".join([self.headline, *self.hints]))


def judge_ending(ending: CaseEnding) -> Verdict:
    """A limit outranks the exit, since code can pass one and still get to a good end."""
    reason, event = _reason_and_event(ending)
    reached = limits_reached(
        failed=reason != COMPLETED,
        signal=ending.signal,
        memory_kill=ending.memory_kill or ending.out_of_memory,
        processes_full=ending.processes_full,
        scratch_full=ending.scratch_full,
    )
    if ending.setup_failed:
        return Verdict("SetupFailed", f"The setup or the compiler {event}. See stderr.", reached)
    return Verdict(reason, f"The code {event}.", reached)


def _reason_and_event(ending: CaseEnding) -> tuple[str, str]:
    if ending.memory_kill and (ending.out_of_memory or ending.outcome == "signaled"):
        return "OutOfMemory", "filled its whole sandbox's memory, in which its files count too"
    if ending.out_of_memory:
        return "OutOfMemory", "went over its limit of memory"
    if ending.cpu_exceeded:
        return "CpuTimeExceeded", "went over its limit of CPU time"
    return {
        "exited": (COMPLETED if ending.exit_code == 0 else "NonZeroExit", f"exited with {ending.exit_code}"),
        "signaled": ("Signaled", f"was ended by {signal_name(ending.signal)}"),
        "timedOut": ("TimedOut", "was ended at its timeout"),
        "cancelled": ("Cancelled", "was cancelled"),
        "notFound": ("CommandNotFound", f"was not found: {ending.error}"),
        "notExecutable": ("CommandNotFound", f"could not be run: {ending.error}"),
        "notStarted": ("StartFailed", f"could not be started: {ending.error}"),
    }[ending.outcome]


def judge_cut(kept_bytes: int) -> Verdict:
    return Verdict(WRONG_OUTPUT, f"The output is too long to be right: it was cut at {kept_bytes} bytes.")


def judge_output(stdout: bytes, expected: bytes, comparison: str) -> Verdict:
    found, wanted = (_parts(text, comparison) for text in (stdout, expected))
    if found == wanted:
        return Verdict(COMPLETED, "The output is right.")
    number, (ours, theirs) = next(each for each in enumerate(zip_longest(found, wanted), 1) if each[1][0] != each[1][1])
    # Long lines are quoted from shortly before their first difference.
    same = next((at for at, pair in enumerate(zip_longest(ours or b"", theirs or b"")) if pair[0] != pair[1]), 0)
    start, unit = max(0, same - QUOTED_BYTES // 2), "Word" if comparison == "Words" else "Line"
    difference = f"{_quoted(ours, start)}, and should be {_quoted(theirs, start)}"
    return Verdict(WRONG_OUTPUT, f"{unit} {number} of the output is {difference}.")


def _parts(text: bytes, comparison: str) -> list[bytes]:
    if comparison == "Words":
        return text.split()
    if comparison == "Exact":
        return text.splitlines(keepends=True)
    return [line.rstrip() for line in trimmed.split(b"\n")] if (trimmed := text.rstrip()) else []


def _quoted(part: bytes | None, start: int) -> str:
    if part is None:
        return "absent"
    shown = part[start : start + QUOTED_BYTES].decode(errors="backslashreplace")
    # What cannot be seen, such as a byte-order mark, is escaped.
    text = json.dumps(shown, ensure_ascii=not shown.isprintable())
    return f"{'...' * (start > 0)}{text}{'...' * (len(part) > start + QUOTED_BYTES)}"


def judge_check(checker: Verdict, exit_code: int | None, printed: bytes) -> Verdict:
    """`checker` is the verdict on the checker's own run. The last line that it printed is its explanation."""
    remark = printable(printed.rstrip().rpartition(b"\n")[2].decode(errors="replace"), 300)
    said = f" It said: {remark}" if remark else ""
    if checker.reason == COMPLETED:
        return Verdict(COMPLETED, f"The checker accepted the output.{said}")
    if checker.reason == "NonZeroExit" and exit_code in WRONG_EXIT_CODES:
        return Verdict(WRONG_OUTPUT, f"The checker rejected the output.{said}")
    return Verdict("CheckerFailed", f"The checker gave no verdict. {checker.message}{said}")
