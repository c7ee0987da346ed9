"""Joins our terminal to one in the sandbox."""

import itertools
import os
import queue
import signal
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sandboxrun.cli import common
from sandboxrun.cli.stdin import read_stdin
from sandboxrun.client.attach.attachment import Operation, json_frame
from sandboxrun.client.attach.messages import result_from_runner
from sandboxrun.client.attach.output import Output
from sandboxrun.client.attach.uploads import input_frames
from sandboxrun.client.line import Line, raise_for_answer
from sandboxrun.client.results import RunResult
from sandboxrun.client.session import build_job
from sandboxrun.common.constants import Object
from sandboxrun.protocol.frames import Kind

END_OF_FILE = b"\x04"


def run_on_terminal(line: Line, options: Object, interactive: bool) -> RunResult:
    job = build_job(options | {"env": {"TERM": os.environ.get("TERM", "xterm")} | options.get("env", {})})
    request = {"operation": "exec", "job": job, "terminal": _size(), "streamInput": True}
    with line.operate(request) as operation, _raw(interactive and os.isatty(0)):
        _pass_on_resizes(operation)
        if interactive:
            operation.feed(input_frames(itertools.chain(read_stdin(), [END_OF_FILE])))
        Output({"on_stdout": common.write_to(1)}).take(operation)
    return result_from_runner(raise_for_answer(operation.answer))


def _size() -> Object:
    for descriptor in (1, 0):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            return {"rows": rows, "columns": columns}
    return {"rows": 24, "columns": 80}


@contextmanager
def _raw(wanted: bool) -> Iterator[None]:
    """Every key then goes to the sandbox, Ctrl-C too."""
    if not wanted:
        yield
        return
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def _pass_on_resizes(operation: Operation) -> None:
    """From a thread, as the signal's handler may interrupt code that holds the connection's locks."""
    resizes: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def pass_on() -> None:
        while resizes.get():
            operation.control(json_frame(Kind.RESIZE, _size()))

    signal.signal(signal.SIGWINCH, lambda *_: resizes.put(True))
    threading.Thread(target=pass_on, daemon=True).start()
