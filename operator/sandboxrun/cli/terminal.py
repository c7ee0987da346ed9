"""Joins our terminal to one in the sandbox."""

import itertools
import os
import signal
import termios
import tty
from contextlib import ExitStack, suppress

from sandboxrun import RunResult, Session, Terminal
from sandboxrun.cli import common
from sandboxrun.cli.stdin import read_stdin
from sandboxrun.common.constants import Object

END_OF_FILE = b"\x04"


def run_on_terminal(session: Session, command: list[str], options: Object, *, interactive: bool) -> RunResult:
    options = options | {"env": {"TERM": os.environ.get("TERM", "xterm")} | options.get("env", {})}
    if interactive:
        options["stdin"] = itertools.chain(read_stdin(), [END_OF_FILE])
    with ExitStack() as restore:

        def pass_on_every_key() -> None:
            """This includes Ctrl-C. Until the session is reached, Ctrl-C still interrupts our own wait."""
            if interactive and os.isatty(0):
                restore.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
                tty.setraw(0, termios.TCSADRAIN)

        terminal = Terminal(*_rows_and_columns(), on_open=pass_on_every_key)
        signal.signal(signal.SIGWINCH, lambda *_: terminal.resize(*_rows_and_columns()))
        return session.exec(command, terminal=terminal, on_stdout=common.write_to(1), **options)


def _rows_and_columns() -> tuple[int, int]:
    for descriptor in (1, 0):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            return rows, columns
    return 24, 80
