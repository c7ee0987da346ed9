"""Holds `python main.py` in its start-up, with the preloads imported, until the runner has a run.

Python then goes on to run main.py by itself, so `__main__`, tracebacks and exits are its own.
For a session or a cell it becomes a kernel instead: see ../kernel.
This file runs in any image, so it keeps to old syntax and to modules that Python has loaded anyway.
"""

import os
import sys

ORDERS, REPORTS = 5, 6


class ImportWitness:
    """Notes failed imports too: a file of the run's might have satisfied them."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.names.add(name.partition(".")[0])


def resident_bytes() -> int:
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def report(*lines: str) -> None:
    with open(REPORTS, "wb") as pipe:
        pipe.write("\0".join(lines).encode(errors="replace"))


def hide_modules(names: "list[str]") -> None:
    """Python dismantles only the modules that it finds in `sys.modules`."""
    for name in names:
        sys.modules.pop(name, None)


def preload(modules: "list[str]") -> "list[str]":
    """Imports in silence, and returns what the runner must know to judge whether a run can use the result."""
    witness, variables, before = ImportWitness(), set(), resident_bytes()
    encode, own = os.environ.encodekey, set(sys.modules)
    preloaded: list[str] = []
    if modules:
        # Registered first, so that it runs after the exit handlers of the preloads and of the code.
        __import__("atexit").register(hide_modules, preloaded)

    def note_variable(name: str) -> object:
        variables.add(name)
        return encode(name)

    streams = {stream: os.dup(stream) for stream in (1, 2)}
    with open(os.devnull, "wb") as nowhere:
        for stream in streams:
            os.dup2(nowhere.fileno(), stream)
    sys.meta_path.insert(0, witness)
    vars(os.environ)["encodekey"] = note_variable
    try:
        for module in modules:
            __import__(module)
    except BaseException as error:
        report(f"error import {module}: {type(error).__name__}: {error}")
        os._exit(1)
    vars(os.environ)["encodekey"] = encode
    sys.meta_path.remove(witness)
    for stream, saved in streams.items():
        (sys.stdout, sys.stderr)[stream - 1].flush()
        os.dup2(saved, stream)
        os.close(saved)
    if modules:
        # Otherwise every exit would spend longer collecting and dismantling the preloads than most runs take.
        preloaded += sys.modules.keys() - own
        # A frozen cycle is never freed, and so neither is what it holds.
        cycle: list[object] = [sys.modules[name] for name in preloaded]
        cycle.append(cycle)
        __import__("gc").freeze()
        # The code's globals must stay collectable, or files that it leaves open are never flushed.
        thawed = type(sys)("__main__")
        vars(thawed).update(vars(sys.modules["__main__"]))
        sys.modules["__main__"] = thawed
    return [
        f"memory {resident_bytes() - before}",
        *(f"module {name}" for name in witness.names),
        *(f"variable {name}" for name in variables),
    ]


def hold() -> None:
    for pipe in (ORDERS, REPORTS):
        os.set_inheritable(pipe, False)
    here, _, others = os.environ.pop("PYTHONPATH").partition(":")
    if others:
        os.environ["PYTHONPATH"] = others
    sys.path.remove(here)
    sys.path_importer_cache.pop(here, None)
    modules = os.environ.pop("SANDBOXRUN_PRELOAD").split()

    # The image's own file of this name runs as it would have, and takes our place among the modules.
    del sys.modules[__name__]
    absent = None
    try:
        __import__(__name__)
    except ImportError as error:
        absent = error

    facts = preload(modules)
    report(*facts, f"cpu {round(sum(os.times()[:4]) * 1000)}")
    with open(ORDERS, "rb") as orders:
        if orders.peek(1)[:1] == b"k":
            kernel: dict[str, object] = {}
            exec(compile(orders.read(int(orders.readline().split()[1])), "<kernel>", "exec"), kernel)
            kernel["serve"](orders)  # type: ignore[operator]
            os._exit(0)
        count, *words = map(os.fsdecode, orders.read().split(b"\0"))
    arguments, variables = words[: int(count)], words[int(count) :]
    sys.argv += arguments
    getattr(sys, "orig_argv", []).extend(arguments)
    for variable in variables:
        name, _, value = variable.partition("=")
        os.environ[name] = value
    if absent:
        raise absent


hold()
