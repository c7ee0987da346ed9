"""Holds `python main.py` in its start-up, with the preloads imported, until the runner has a run.

Python then goes on to run main.py by itself, so `__main__`, tracebacks and exits are its own.
For a session or a cell it becomes a kernel instead: see ../kernel. For cases it becomes a template: see ../isolation.
This file runs in any image, so it keeps to old syntax and to modules that Python has loaded anyway.
"""

import os
import sys

ORDERS, REPORTS = 5, 6
TEMPLATE = "sandboxrun_template"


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


def fail(cause: str) -> None:
    report(f"error {cause}")
    os._exit(1)


def shorten_exit() -> object:
    """Has a program that came to its end exit once its own objects are finalised, and before Python dismantles itself.

    C's `exit` still flushes and finalises the native libraries. Any other ending takes the whole way, since nothing
    here could learn its exit code. The result must never be freed.
    """
    try:
        import _thread
        import atexit
        import ctypes
        import types
    except ImportError:
        return None
    # Python clears a thread's values after it has finalised the modules, when no Python function can run any more.
    exit_now = types.MethodType(ctypes.PyDLL(None).exit, 0)
    last_step, of_thread = type("LastStep", (), {"__del__": staticmethod(exit_now)}), _thread._local()

    def arm() -> None:
        main = vars(sys.modules.get("__main__", sys))
        # Python removes these two names once the file has run, unless it ended with SystemExit.
        has_run = type(main.get("__loader__")).__name__ == "SourceFileLoader" and not main.keys() & {
            "__file__",
            "__cached__",
        }
        if has_run and not hasattr(sys, "last_value") and (sys.stdout, sys.stderr) == streams:
            try:
                for stream in streams:
                    stream.flush()
            except (OSError, ValueError):
                return
            of_thread.last_step = last_step()

    streams = sys.stdout, sys.stderr
    # Registered first, so that it runs last.
    atexit.register(arm)
    return of_thread


def start_keeper() -> int:
    """Starts a process that shares our memory and only sleeps, so that our exit need not wait until that is freed.

    It has no exit signal, and so `wait` does not know of it. Zero means that there is none.
    """
    import _signal

    ctypes = sys.modules.get("ctypes")
    if not ctypes:
        return 0
    libc, shared_memory_and_files, stack_bytes = ctypes.PyDLL(None), 0x100 | 0x400, 1 << 16
    libc.malloc.restype = ctypes.c_void_p
    top = ctypes.c_void_p(libc.malloc(stack_bytes) + stack_bytes)
    # No handler may run in it.
    before = _signal.pthread_sigmask(_signal.SIG_BLOCK, range(1, 32))
    keeper: int = libc.clone(libc.pause, top, shared_memory_and_files, None)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, before)
    return max(keeper, 0)


def hide_modules(names: "list[str]") -> None:
    """Python dismantles only the modules that it finds in `sys.modules`."""
    for name in names:
        sys.modules.pop(name, None)


def preload(modules: "list[str]") -> "list[str]":
    """Imports in silence, and returns what the runner must know to judge whether a run can use the result."""
    witness, variables = ImportWitness(), set()
    encode = os.environ.encodekey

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
        fail(f"import {module}: {type(error).__name__}: {error}")
    vars(os.environ)["encodekey"] = encode
    sys.meta_path.remove(witness)
    for stream, saved in streams.items():
        (sys.stdout, sys.stderr)[stream - 1].flush()
        os.dup2(saved, stream)
        os.close(saved)
    return [*(f"module {name}" for name in witness.names), *(f"variable {name}" for name in variables)]


def freeze(preloaded: "list[str]", kept: object) -> None:
    """Otherwise every exit would spend longer collecting and dismantling the preloads than most runs take."""
    # A frozen cycle is never freed, and so neither is what it holds.
    cycle: list[object] = [kept, *(sys.modules[name] for name in preloaded)]
    cycle.append(cycle)
    __import__("gc").freeze()
    # The code's globals must stay collectable, or files that it leaves open are never flushed.
    thawed = type(sys)("__main__")
    vars(thawed).update(vars(sys.modules["__main__"]))
    sys.modules["__main__"] = thawed


def await_order() -> bytes:
    with open(ORDERS, "rb") as orders:
        if orders.peek(1)[:1] == b"k":
            kernel: dict[str, object] = {}
            exec(compile(orders.read(int(orders.readline().split()[1])), "<kernel>", "exec"), kernel)
            kernel["serve"](orders)  # type: ignore[operator]
            os._exit(0)
        return orders.read()


def hold() -> None:
    for pipe in (ORDERS, REPORTS):
        os.set_inheritable(pipe, False)
    here, _, others = os.environ.pop("PYTHONPATH").partition(":")
    if others:
        os.environ["PYTHONPATH"] = others
    own, before, template = set(sys.modules), resident_bytes(), None
    if os.path.exists(f"{here}/{TEMPLATE}.py"):
        try:
            template = __import__(TEMPLATE)
            template.enter()
        except BaseException as error:
            fail(f"{type(error).__name__}: {error}")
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

    preloaded: list[str] = []
    is_in_pool = os.environ.pop("SANDBOXRUN_POOL", "")
    kept = shorten_exit() if template or is_in_pool else None
    if modules or kept:
        # Registered early, so that it runs after the exit handlers of the preloads and of the code.
        __import__("atexit").register(hide_modules, preloaded)
    facts = preload(modules) + ([f"keeper {start_keeper()}"] if is_in_pool else [])
    facts += [f"bare {before}", f"memory {max(0, resident_bytes() - before)}"]
    shared_state = template and template.finish()
    if shared_state:
        fail(f"the preloads {shared_state}, which cases would share")
    if modules or kept:
        preloaded += sys.modules.keys() - own
        freeze(preloaded, kept)
    facts += {f"module {name.partition('.')[0]}" for name in preloaded}
    report(*facts, f"cpu {round(sum(os.times()[:4]) * 1000)}")
    count, *words = map(os.fsdecode, (template.serve() if template else await_order()).split(b"\0"))
    arguments, variables = words[: int(count)], words[int(count) :]
    sys.argv += arguments
    getattr(sys, "orig_argv", []).extend(arguments)
    for variable in variables:
        name, _, value = variable.partition("=")
        os.environ[name] = value
    if absent:
        raise absent


hold()
