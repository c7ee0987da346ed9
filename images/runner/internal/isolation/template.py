"""Makes a Python that sitecustomize.py holds in its start-up the template of cases. See template.go.

Each case is a real `os.fork`, so that libraries' fork handlers run. It is not process 1 of its PID namespace, which
Linux treats specially: an init that shares the template's memory, and so costs no second fork, takes that place.
This file runs in any image, so it keeps to old syntax.
"""

import _signal
import _socket
import ctypes
import gc
import json
import os
import random
import resource
import select
import struct
import sys

CONTROL, CASE_SOCKET, VOLUME, PROC = 5, 3, 4, 5
LAST_DESCRIPTOR = 255
CLONE_VM, CLONE_NEWUSER, CLONE_NEWPID = 0x100, 0x10000000, 0x20000000
SET_DUMPABLE, DROP_FROM_BOUNDING_SET, SIGNAL_SET_BYTES = 4, 24, 128
libc = ctypes.CDLL(None, use_errno=True)
init_stack = ctypes.create_string_buffer(1 << 16)
# The threads that count against a case's limit under Linux: the template, a case's init, and those that wait for us.
helpers = 2
generators: "list[random.Random]" = []


def checked(returned: int) -> int:
    if returned == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return returned


def enter() -> None:
    """Regains the capabilities that the exec took. It comes before the preloads, since threads would prevent it."""
    maps = {"uid_map": f"{os.getuid()} {os.getuid()} 1\n", "gid_map": f"{os.getgid()} {os.getgid()} 1\n"}
    checked(libc.unshare(CLONE_NEWUSER))
    for name, line in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(line)
    checked(libc.prctl(SET_DUMPABLE, 0, 0, 0, 0))
    # Once for all cases. The first capability that the kernel does not know ends the loop.
    capability = 0
    while libc.prctl(DROP_FROM_BOUNDING_SET, capability, 0, 0, 0) == 0:
        capability += 1
    # No handler may run in an init, as it would write to the template's memory.
    _signal.pthread_sigmask(_signal.SIG_BLOCK, range(1, 32))
    # Linux lets a process make a second PID namespace only from one that it owns.
    checked(libc.unshare(CLONE_NEWPID))
    go_on_in_child()


def go_on_in_child() -> None:
    global helpers
    helpers += len(os.listdir("/proc/self/task"))
    child = os.fork()
    if child:
        os.closerange(0, LAST_DESCRIPTOR)
        os.waitpid(child, 0)
        os._exit(0)


def finish() -> str:
    """Comes after the preloads. It names what they hold that a fork does not copy, and so would join two cases."""
    del sys.modules[__name__]
    if len(os.listdir("/proc/self/task")) > 1:
        # gVisor makes no PID namespace for a process that has threads.
        go_on_in_child()
    generators.extend(each for each in gc.get_objects() if type(each) is random.Random)
    for name in os.listdir("/proc/self/fd"):
        if int(name) > CONTROL + 1 or CONTROL > int(name) > 2:
            try:
                return f"keep {os.readlink('/proc/self/fd/' + name)} open"
            except FileNotFoundError:
                continue
    with open("/proc/self/maps") as maps:
        return "keep shared memory" if any(line.split()[1][1::2] == "ws" for line in maps) else ""


def reseed() -> None:
    """Libraries seed their generators when they are imported."""
    for generator in generators:
        generator.seed()
    for name in ("numpy.random", "torch"):
        if name in sys.modules:
            sys.modules[name].seed()


def start_init() -> int:
    """It only sleeps. It ignores SIGCHLD, so that the kernel collects the orphans that it inherits."""
    checked(libc.unshare(CLONE_NEWPID))
    top = ctypes.c_void_p(ctypes.addressof(init_stack) + len(init_stack) - 64 & ~15)
    libc.signal(_signal.SIGCHLD, ctypes.c_void_p(1))
    init = checked(libc.clone(libc.pause, top, CLONE_VM | _signal.SIGCHLD, None))
    libc.signal(_signal.SIGCHLD, None)
    return init


def serve() -> bytes:
    """Returns only in a case, with its arguments and variables."""
    # A case can open its init's pipes through /proc.
    with open(os.devnull, "r+b") as nowhere:
        for stream in range(3):
            os.dup2(nowhere.fileno(), stream)
    control, own_namespace = _socket.socket(fileno=CONTROL), os.open("/proc/self/ns/pid", os.O_RDONLY)
    children = struct.pack("Q", 1 << _signal.SIGCHLD - 1).ljust(SIGNAL_SET_BYTES, b"\0")
    deaths = checked(libc.signalfd(-1, children, 0))
    while True:
        init = start_init()
        _, rights, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(16))
        if not rights:
            os._exit(0)
        files = struct.unpack("4i", rights[0][2])
        case = os.fork()
        if not case:
            control.detach()
            return become_case(files)
        # An older gVisor neither has this call nor needs it.
        libc.setns(own_namespace, CLONE_NEWPID)
        for stream in files[:CASE_SOCKET]:
            os.close(stream)
        has_ended = False
        while not has_ended and CONTROL not in select.select([deaths, CONTROL], [], [])[0]:
            os.read(deaths, 1024)
            has_ended = report_exit(case, files[CASE_SOCKET], os.WNOHANG)
        # The runner sends one more byte, once it has seen what is left of the case.
        control.recv(1)
        os.kill(init, _signal.SIGKILL)
        if not has_ended:
            report_exit(case, files[CASE_SOCKET], 0)
        os.waitpid(init, 0)
        os.close(files[CASE_SOCKET])


def report_exit(case: int, socket: int, options: int) -> bool:
    pid, status, used = os.wait4(case, options)
    if pid:
        # gVisor hands our own peak down to a fork, so only a higher one is the case's.
        is_own = used.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        nanoseconds, peak = (used.ru_utime + used.ru_stime) * 1e9, used.ru_maxrss << 10 if is_own else 0
        os.write(socket, b'{"Status":%d,"Used":{"Cpu":%d,"PeakMemoryBytes":%d}}' % (status, nanoseconds, peak))
    return bool(pid)


def become_case(files: "tuple[int, ...]") -> bytes:
    """Any failure ends the process, because Python would otherwise go on to run the code unconfined."""
    try:
        # The descriptors were received in rising order, so none is overwritten before it is copied.
        for number, file in enumerate(files):
            os.dup2(file, number)
        os.closerange(len(files), LAST_DESCRIPTOR)
        runner = _socket.socket(fileno=CASE_SOCKET)
        make_calls(receive(runner))
        opened = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("2i", VOLUME, PROC))]
        nanoseconds = sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) * 1e9
        runner.sendmsg([b'{"Helpers":%d,"Used":{"Cpu":%d}}' % (helpers, nanoseconds)], opened)
        os.closerange(VOLUME, PROC + 1)
        reseed()
        last_calls, _, order = receive(runner).partition(b"\n")
        make_calls(last_calls)
        runner.close()
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    except BaseException:
        os._exit(1)
    return order


def receive(runner: _socket.socket) -> bytes:
    (length,) = struct.unpack(">I", runner.recv(4, _socket.MSG_WAITALL))
    return runner.recv(length, _socket.MSG_WAITALL)


def make_calls(encoded: bytes) -> None:
    for index, (is_needed, *words) in enumerate(json.loads(encoded)):
        arguments: list[object] = []
        for word in words:
            if isinstance(word, list):
                program = ctypes.create_string_buffer(bytes.fromhex(word[0]))
                arguments.append(struct.pack("HP", len(program) // 8, ctypes.addressof(program)))
            else:
                arguments.append(ctypes.c_long(word) if isinstance(word, int) else bytes.fromhex(word))
        if libc.syscall(*arguments) == -1 and is_needed:
            os.write(CASE_SOCKET, b'{"FailedCall":%d,"Errno":%d}' % (index, ctypes.get_errno()))
            os._exit(1)
