"""`sandboxrun batch`."""

import base64
import json
import os
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, BinaryIO

import click

from sandboxrun import InvalidRequestError, NotStartedError, RunResult, check_case
from sandboxrun.cli import common, flags
from sandboxrun.cli.case_files import Line, key_of, read_lines, read_results
from sandboxrun.cli.commands.run import read_code
from sandboxrun.cli.languages import language_of
from sandboxrun.common.constants import MIB, Object
from sandboxrun.common.grading import COMPARISONS

# These say nothing of the case's own code.
NO_VERDICT = ("SandboxLost", "StartFailed", "CheckerFailed")
# The caller's own fields, which go from a case to its result as they are.
PASSED_ON = ("id", "meta")
MAX_SHARED_BYTES = 11 * MIB
BAR_WIDTH, REDRAW_SECONDS = 20, 0.1


class Tally:
    """Counts the verdicts, and draws the progress bar on a terminal."""

    def __init__(self, total: int | None) -> None:
        self.verdicts, self.skipped, self.bad_lines = Counter[str](), 0, 0
        self._total, self._began, self._drawn = total, time.monotonic(), 0.0

    def draw(self) -> None:
        if not sys.stderr.isatty() or time.monotonic() - self._drawn < REDRAW_SECONDS:
            return
        self._drawn, done = time.monotonic(), self.verdicts.total() + self.bad_lines
        rate = (self.verdicts.total() - self.skipped) / (self._drawn - self._began)
        progress = str(done)
        if self._total:
            left = f", {(self._total - done) / rate:.0f} s left" if rate else ""
            progress = f"[{'#' * (BAR_WIDTH * done // self._total):-<{BAR_WIDTH}}] {done}/{self._total}{left}"
        common.status_line(f"{progress}, {rate:.1f} a second, {self.verdicts['Completed']} passed")

    def summary(self) -> str:
        rows = self.verdicts.most_common() + ([("Bad lines", self.bad_lines)] if self.bad_lines else [])
        earlier = f", {self.skipped} of them from before" if self.skipped else ""
        heading = f"{self.verdicts.total()} cases in {time.monotonic() - self._began:.1f} s{earlier}"
        return "\n".join([heading, *(f"{count:>8}  {name}" for name, count in rows)])


def _cases(
    lines: Iterator[Line], defaults: Object, done: dict[str, str], tally: Tally, sent: deque[Line]
) -> Iterator[Object]:
    """The cases to run. Each one's line joins `sent`."""
    first_lines: dict[str, int] = {}
    for line in lines:
        case = {name: value for name, value in line.fields.items() if name not in PASSED_ON}
        key, problem = key_of(line.fields.get("id"), line.number), line.problem
        if line.fields.get("id") is not None and first_lines.setdefault(key, line.number) != line.number:
            problem = f"Its id is that of line {first_lines[key]}."
        if not problem and key in done:
            tally.verdicts[done[key]] += 1
            tally.skipped += 1
            continue
        try:
            check_case(case, defaults)
        except InvalidRequestError as error:
            problem = problem or error.message
        if problem:
            tally.bad_lines += 1
            common.warn(f"Line {line.number}: {problem}")
        else:
            sent.append(Line(line.number, {name: line.fields[name] for name in PASSED_ON if name in line.fields}))
            yield case


def _content(name: str, data: bytes | None) -> Object:
    """Text, and also the exact bytes where they are not UTF-8."""
    text = None if data is None else data.decode(errors="replace")
    is_exact = data is None or (text or "").encode() == data
    return {name: text} | ({} if is_exact else {f"{name}_base64": base64.b64encode(data or b"").decode()})


def _record(line: Line, result: RunResult) -> bytes:
    record: Object = {"line": line.number, **line.fields, "reason": result.reason, "ok": result.ok}
    record |= {
        name: getattr(result, name) for name in ("message", "exit_code", "run_ms", "cpu_ms", "peak_memory_bytes")
    }
    record |= _content("stdout", result.stdout_bytes) | _content("stderr", result.stderr_bytes)
    rare = ("signal", "stdout_truncated", "stderr_truncated", "limits_reached", "outputs_truncated")
    record |= {name: value for name in rare if (value := getattr(result, name))}
    if result.outputs:
        record["outputs"] = [{"path": path} | _content("content", data) for path, data in result.outputs.items()]
    return json.dumps(record).encode() + b"\n"


def _shared_files(paths: tuple[Path, ...]) -> dict[str, bytes]:
    files, room = {}, MAX_SHARED_BYTES
    for path in paths:
        root = Path(os.path.abspath(path))
        for file in sorted(each for each in [root, *root.rglob("*")] if each.is_file()):
            if (room := room - file.stat().st_size) < 0:
                raise click.UsageError(
                    "The files of --file are over 11 MiB. Put large data on a claim, and --mount it."
                )
            files[file.relative_to(root.parent).as_posix()] = file.read_bytes()
    return files


def _program(path: str, options: Object) -> Object:
    code = read_code(path)
    return {"code": code, "language": language_of(path, code, options)}


def _open_results(name: str | None, source: BinaryIO, *, resume: bool) -> tuple[BinaryIO, dict[str, str]]:
    if name in (None, "-"):
        if resume:
            raise click.UsageError("--resume needs the file of results: add --output FILE.")
        return sys.stdout.buffer, {}
    assert name
    if os.path.exists(name) and os.path.samestat(os.stat(name), os.fstat(source.fileno())):
        raise click.UsageError("The results cannot go to the file of the cases.")
    if not resume and os.path.isfile(name) and os.path.getsize(name):
        raise click.UsageError(f"{name} is not empty. Add --resume to go on with it, or remove it.")
    file = open(name, "a+b" if resume else "ab")  # noqa: SIM115 - the process's exit closes it
    return file, read_results(file, name) if resume else {}


def _count_lines(source: BinaryIO) -> int | None:
    if not (source.seekable() and sys.stderr.isatty()):
        return None
    start, total = source.tell(), sum(not line.isspace() for line in source)
    source.seek(start)
    return total


@click.command()
@click.argument("cases", type=click.File("rb"))
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="The file of results. Default: stdout.")
@click.option("--resume", is_flag=True, help="Skip the cases that the file of results already has.")
@click.option("-j", "--sandboxes", type=click.IntRange(1), help="How many sandboxes may work at once. Default: 4.")
@click.option("--code", "program", metavar="FILE", help="The program for each case that has none.")
@click.option("--setup", metavar="COMMAND", help="Run this once in each sandbox. The cases share the files it leaves.")
@click.option(
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A file or folder for the setup and all cases.",
)
@click.option("--preload", multiple=True, metavar="MODULE", help="Import this once, and not in each case.")
@click.option("--timeout", "timeout_seconds", type=flags.seconds, help="Each case's wall time. Default: 10s.")
@click.option("--cpu-seconds", type=flags.seconds, help="Each case's CPU time.")
@click.option("--case-memory", help="Each case's memory, such as 256Mi.")
@click.option("--compare", type=click.Choice(COMPARISONS, case_sensitive=False), help="Default: trimmed.")
@click.option("--checker", metavar="FILE", help="A program that judges each output.")
@flags.shape_flags
@common.cluster_flags
def batch(cases: BinaryIO, output: str | None, resume: bool, program: str | None, **given: Any) -> int:
    """Run each line of a JSON Lines file as an isolated case, and write a line with its result.

    A line has the arguments of a case, such as {"id": "a", "code": "print(2)", "expected_stdout": "2"}. The exit code
    is 0 whatever the verdicts are, and 1 if a line was bad or a case got no verdict.
    """
    defaults = {name: given.pop(name) for name in ("timeout_seconds", "cpu_seconds", "compare")}
    defaults["memory"], checker = given.pop("case_memory"), given.pop("checker")
    options = flags.as_options(given | {"files": _shared_files(given["files"]) or None})
    if program:
        found = _program(program, options)
        # A file's language chooses the image, as for `run`.
        options = ({"language": found["language"]} if found["language"] else {}) | options
        defaults["code"] = found["code"]
        if options.get("language") == "dev":
            defaults["language"] = found["language"]
    defaults["checker"] = checker and _program(checker, options)
    check_case("", defaults)
    results, done = _open_results(output, cases, resume=resume)
    tally, sent = Tally(_count_lines(cases)), deque[Line]()
    todo = _cases(read_lines(cases, cases.name), defaults, done, tally, sent)
    with ExitStack() as stack:
        stack.callback(_report, tally)
        try:
            for result in stack.enter_context(closing(common.open_client().map(todo, defaults=defaults, **options))):
                if results.isatty():
                    common.status_line("")
                results.write(_record(sent.popleft(), result))
                results.flush()
                tally.verdicts[result.reason] += 1
                tally.draw()
        except NotStartedError as error:
            if not error.result:
                raise
            common.write_to(2)(error.result.stdout_bytes + error.result.stderr_bytes)
            raise click.ClickException(f"The setup failed. {error.result.message}") from None
    return int(bool(tally.bad_lines or tally.verdicts.keys() & NO_VERDICT))


def _report(tally: Tally) -> None:
    common.status_line("")
    if tally.verdicts or tally.bad_lines or not sys.exception():
        click.echo(tally.summary(), err=True)
