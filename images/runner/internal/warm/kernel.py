"""Runs one piece of code after another in `__main__`, as a notebook does. Its other half is kernel.go.

sitecustomize.py executes this in any image's Python, so it keeps to old syntax.
"""

import _signal  # type: ignore[import-not-found]
import io
import linecache
import os
import resource
import sys

INTERRUPT = 50
INTERRUPTED_EXIT = 130
OUR_FILE = "<kernel>"
running = False
# The globals of display.py, once a run has needed it.
display: "dict[str, object]" = {}


def interrupt(number: int, frame: object) -> None:
    """Once for each run, and never between runs."""
    global running
    if running:
        running = False
        raise KeyboardInterrupt


def replace_stdin(data: bytes) -> None:
    source = os.memfd_create("stdin")
    with open(source, "wb", closefd=False) as file:
        file.write(data)
    os.lseek(source, 0, os.SEEK_SET)
    if source:
        os.dup2(source, 0)
        os.close(source)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115 - it outlives the call


def print_error(error: BaseException) -> None:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename != OUR_FILE]
    sys.stderr.writelines(report.format())


def execute(source: bytes, name: str, display_source: bytes, shown: "list[bytes]") -> int:
    global running
    # For tracebacks and `inspect`, now and in later runs.
    lines = io.StringIO(source.decode("utf-8-sig", "replace"), newline=None).readlines()
    linecache.cache[name] = (len(source), None, lines, name)
    try:
        try:
            running = True
            if display_source:
                if not display:
                    exec(compile(display_source, OUR_FILE, "exec"), display)
                display["run_cell"](source, name, vars(sys.modules["__main__"]), shown)  # type: ignore[operator]
            else:
                exec(compile(source, name, "exec", dont_inherit=True), vars(sys.modules["__main__"]))
        finally:
            running = False
    except SystemExit as exit_request:
        if isinstance(exit_request.code, int) or exit_request.code is None:
            return (exit_request.code or 0) % 256
        print(exit_request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        print_error(error)
        return INTERRUPTED_EXIT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def run(fields: "list[bytes]", name: str, shown: "list[bytes]") -> int:
    """The run's stdin, arguments and variables last as long as it does."""
    source, display_source, stdin, folder, count, *words = fields
    sys.argv[:] = [name, *map(os.fsdecode, words[: int(count)])]
    variables = dict(os.fsdecode(word).split("=", 1) for word in words[int(count) :])
    replaced = {variable: os.environ.get(variable) for variable in variables}
    os.chdir(folder)
    os.environ.update(variables)
    if stdin or getattr(sys.stdin, "closed", True):
        replace_stdin(stdin)
    exit_code = execute(source, name, display_source, shown)
    for stream in (sys.stdout, sys.stderr):
        if not getattr(stream, "closed", True):
            stream.flush()
    if stdin:
        replace_stdin(b"")
    for variable, value in replaced.items():
        os.environ.pop(variable, None)
        os.environ.update({} if value is None else {variable: value})
    return exit_code


def serve(orders: io.BufferedReader) -> None:
    _signal.signal(INTERRUPT, interrupt)
    # Ending a run's processes can hang up on their group, which is ours. Ignoring it would pass on to children.
    _signal.signal(_signal.SIGHUP, lambda *_: None)
    sys.path.insert(0, "")
    pid = os.getpid()
    for count, sizes in enumerate(orders, 1):
        fields, before = [orders.read(int(size)) for size in sizes.split()], sum(os.times()[:4])
        shown: list[bytes] = []
        try:
            exit_code = run(fields, f"<run-{count}>", shown)
        except Exception:
            # The code has broken the streams or the folder that this needs.
            exit_code = 1
        if os.getpid() != pid:
            os._exit(exit_code)
        cpu_ms = round((sum(os.times()[:4]) - before) * 1000)
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        reply = " ".join(map(str, [exit_code, cpu_ms, peak_bytes, *map(len, shown)])).encode() + b"\n" + b"".join(shown)
        while reply:
            reply = reply[os.write(orders.fileno(), reply) :]
