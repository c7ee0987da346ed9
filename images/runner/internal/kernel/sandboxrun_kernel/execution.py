"""Runs the user's code so that it can be interrupted, and reports how it failed."""

from __future__ import annotations

import _signal
import io
import linecache
import sys

from sandboxrun_kernel.imports import without_working_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from traceback import TracebackException

INTERRUPT = 50
INTERRUPTED_EXIT = 130
OUR_FILE = "<kernel>"
_is_running = False
# Whether the latest code ended with a MemoryError.
lacked_memory = False
# While this is a list, errors go here and not to stderr: each one's name, text and traceback.
held_errors: list[tuple[str, str, str]] | None = None


def handle_signals() -> None:
    _signal.signal(INTERRUPT, _interrupt)
    # Ending a run's processes can hang up on their group, which is ours. Ignoring it would pass on to children.
    _signal.signal(_signal.SIGHUP, lambda *_: None)


def _interrupt(number: int, frame: object) -> None:
    """Once for each piece of guarded work, and never outside one."""
    global _is_running
    if _is_running:
        _is_running = False
        raise KeyboardInterrupt


def guarded(work: Callable[[], object]) -> int:
    """Returns the exit code that a script would have had."""
    global _is_running, lacked_memory
    try:
        try:
            _is_running = True
            work()
        finally:
            _is_running = False
    except BaseException as error:
        lacked_memory = isinstance(error, MemoryError)
        return report(error)
    return 0


def remember_source(name: str, text: str) -> None:
    """For tracebacks and `inspect`, now and in later runs."""
    linecache.cache[name] = (len(text), None, io.StringIO(text, newline=None).readlines(), name)


def run_plainly(source: bytes, name: str) -> None:
    remember_source(name, source.decode("utf-8-sig", "replace"))
    exec(compile(source, name, "exec", dont_inherit=True), vars(sys.modules["__main__"]))


def report(error: BaseException, target: object = None) -> int:
    """Prints what Python would print at its exit, and returns the exit code."""
    if isinstance(error, SystemExit) and (isinstance(error.code, int) or error.code is None):
        return (error.code or 0) % 256
    try:
        text = f"{error.code}\n" if isinstance(error, SystemExit) else _traceback_of(error)
        words = "" if held_errors is None else str(error)
    except Exception:
        text, words = f"{type(error).__name__}\n", ""
    exit_code = INTERRUPTED_EXIT if isinstance(error, KeyboardInterrupt) else 1
    if held_errors is not None:
        held_errors.append((type(error).__name__, words, text))
        return exit_code
    # The code may have left sys.stderr closed, or of no use.
    for stream in (target or getattr(sys, "stderr", None), sys.__stderr__):
        try:
            stream.write(text)  # type: ignore[union-attr]
        except Exception:
            continue
        break
    return exit_code


def _traceback_of(error: BaseException) -> str:
    with without_working_folder():
        import traceback

        if isinstance(error, SyntaxError) and error.filename and error.lineno and not error.text:
            # The compiler looks for the line only in real files.
            error.text = linecache.getline(error.filename, error.lineno) or None
        described = traceback.TracebackException.from_exception(error)
        _drop_our_frames(described)
        return "".join(described.format())


def _drop_our_frames(described: TracebackException | None) -> None:
    """Also drops IPython's, and those of the event loop that runs a cell with `await`."""
    while described:
        frames = [
            each for each in described.stack if each.filename != OUR_FILE and "/IPython/core/" not in each.filename
        ]
        is_ours = bool(described.stack) and described.stack[0].filename == OUR_FILE
        first = next((index for index, each in enumerate(frames) if is_ours and each.filename.startswith("<run-")), 0)
        described.stack[:] = frames[first:]
        described = described.__cause__ or described.__context__
