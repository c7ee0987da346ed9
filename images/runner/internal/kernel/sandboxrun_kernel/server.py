"""Reads the runner's orders, and writes a reply to each."""

from __future__ import annotations

import _thread
import io
import os
import resource
import sys

from sandboxrun_kernel import execution, imports
from sandboxrun_kernel.environment import variables_set
from sandboxrun_kernel.streams import Streams

# The flags of a reply.
HAS_THREADS, ALLOCATION_REFUSED, IS_PREPARED = 1, 2, 4
NOTHING_DISPLAYED = b"0 0 0\n"


def read_order(orders: io.BufferedReader) -> list[bytes]:
    """An order is a line with the size of each field, and then the fields. There are none once the runner is gone."""
    return [orders.read(int(size)) for size in orders.readline().split()]


def limit_allocations(seccomp_filter: bytes, most_bytes: int) -> None:
    """Makes an allocation that can never fit fail, as Linux does. gVisor would grant it, and lose the variables."""
    try:
        import ctypes
    except ImportError:
        return
    # malloc tries brk once mmap has failed. Under gVisor this limit applies to brk alone.
    resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    instructions, set_seccomp, mode_filter = ctypes.create_string_buffer(seccomp_filter), 22, 2
    program = (ctypes.c_size_t * 2)(len(seccomp_filter) // 8, ctypes.addressof(instructions))
    ctypes.CDLL(None).prctl(set_seccomp, ctypes.c_ulong(mode_filter), program)


class Kernel:
    def __init__(self, *, starts_shell_early: bool) -> None:
        self._starts_shell_early, self._streams, self._count = starts_shell_early, Streams(), 0
        self._first_folder, self._after_cell, self._cells_folder = os.getcwd(), False, ""
        self.is_prepared = False

    def prepare(self, source: bytes) -> int:
        """Starts IPython ahead of a cell, so that the time does not count against the cell's timeout."""
        from sandboxrun_kernel import cells

        if not (self._starts_shell_early or cells.needs_ipython(source)):
            cells.start_shell_on_import(self._first_folder)
            return 0
        # The run before may have left a working folder that is gone.
        os.chdir(self._first_folder)
        exit_code = execution.guarded(lambda: cells.start_shell(self._first_folder))
        self.is_prepared = exit_code != execution.INTERRUPTED_EXIT
        return exit_code

    def run(self, fields: list[bytes]) -> tuple[int, bytes]:
        """Returns the exit code and what was displayed. The stdin, arguments and variables last as long as the run."""
        kind, source, stdin, folder, room, count, *words = fields
        self._count += 1
        name = f"<run-{self._count}>"
        sys.argv[:] = [name, *map(os.fsdecode, words[: int(count)])]
        is_detailed = kind == b"detailed"
        # As in a notebook, a detailed cell goes on in the folder where the last one ended.
        os.chdir(self._cells_folder if is_detailed and os.path.isdir(self._cells_folder) else folder)
        self._streams.begin(stdin)
        try:
            with variables_set(dict(os.fsdecode(word).split("=", 1) for word in words[int(count) :])):
                if kind != b"run" or self._after_cell:
                    from sandboxrun_kernel import cells

                    self._after_cell = kind != b"run"
                    if self._after_cell:
                        return cells.run_cell(source, name, int(room), self._count if is_detailed else None)
                    cells.leave()
                return execution.guarded(lambda: execution.run_plainly(source, name)), NOTHING_DISPLAYED
        finally:
            self._streams.restore()
            if is_detailed and os.path.isdir("."):
                self._cells_folder = os.path.realpath("/proc/self/cwd")


def serve(orders: io.BufferedReader) -> None:
    starts_shell_early, seccomp_filter, most_bytes = read_order(orders)
    if seccomp_filter:
        limit_allocations(seccomp_filter, int(most_bytes))
    execution.handle_signals()
    imports.install()
    kernel, pid = Kernel(starts_shell_early=bool(starts_shell_early)), os.getpid()
    sys.path.insert(0, "")
    while fields := read_order(orders):
        before, displayed = sum(os.times()[:4]), NOTHING_DISPLAYED
        execution.lacked_memory = False
        try:
            exit_code, displayed = (
                (kernel.prepare(fields[1]), displayed) if fields[0] == b"prepare" else kernel.run(fields)
            )
        except Exception as error:
            # The code has broken something that this needs, such as its working folder.
            exit_code = execution.report(error)
        if os.getpid() != pid:
            os._exit(exit_code)
        cpu_ms = round((sum(os.times()[:4]) - before) * 1000)
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        flags = HAS_THREADS * bool(_thread._count()) + IS_PREPARED * kernel.is_prepared
        flags += ALLOCATION_REFUSED * bool(seccomp_filter and execution.lacked_memory)
        reply = memoryview(b"%d %d %d %d " % (exit_code, cpu_ms, peak_bytes, flags) + displayed)
        while reply:
            reply = reply[os.write(orders.fileno(), reply) :]
