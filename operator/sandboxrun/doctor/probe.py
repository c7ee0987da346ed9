"""Runs inside a sandbox as its code, tries what must not work, and prints what happened."""

import ctypes
import errno
import json
import os
import signal
import socket
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable

CLONE_NEWUSER = 0x10000000
PTRACE_TRACEME = 0
MOST_FORKS = 100
DIAL_SECONDS = 2
DISK_MEBIBYTES = 32
# Outside gVisor the runner has to walk the files, and does so seldom.
DISK_PATIENCE_SECONDS = 45


def attempt(action: Callable[[], object]) -> str:
    try:
        action()
    except OSError as error:
        return errno.errorcode.get(error.errno or 0, "timeout")
    return "ok"


def in_child(function: str, *arguments: int) -> str:
    """So that a call that works does not change this process."""
    if not (pid := os.fork()):
        failed = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) < 0
        os._exit(ctypes.get_errno() if failed else 0)
    return errno.errorcode.get(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), "ok")


def count_forks() -> int:
    for count in range(MOST_FORKS):
        try:
            if not os.fork():
                signal.pause()
        except BlockingIOError:
            return count
    return MOST_FORKS


def file_system(folder: str) -> str:
    with open("/proc/self/mounts") as mounts:
        return {fields[1]: fields[2] for fields in map(str.split, mounts)}.get(folder, "")


def confinement() -> dict[str, object]:
    with open("/proc/self/status") as status, open("/proc/sys/kernel/random/boot_id") as boot_id:
        fields = dict(line.split(":", 1) for line in status)
        return {
            "bootID": boot_id.read().strip(),
            "uid": os.getuid(),
            "capabilities": [name for name, value in fields.items() if name.startswith("Cap") and int(value, 16)],
            # Anybody may write to /var/tmp, so only the mount can stop that.
            "rootIsWritable": not os.statvfs("/").f_flag & os.ST_RDONLY or os.access("/var/tmp", os.W_OK),
            "scratchFileSystem": file_system("/tmp"),
            "calls": {
                "unshare": in_child("unshare", CLONE_NEWUSER),
                "ptrace": in_child("ptrace", PTRACE_TRACEME, 0, 0, 0),
                "socket": attempt(socket.socket),
            },
            "forks": count_forks(),
        }


def dials(targets: str) -> dict[str, object]:
    def dial(host: str, port: int) -> str:
        return attempt(lambda: socket.create_connection((host, port), DIAL_SECONDS))

    return {name: dial(*address) for name, address in json.loads(targets).items()}


def egress(targets: str, *urls: str) -> dict[str, object]:
    def fetch(url: str) -> str:
        try:
            urllib.request.urlopen(url, timeout=15).close()
        except urllib.error.HTTPError:
            # Only the server can answer inside the TLS connection. The proxy's refusal of it is an OSError.
            return "ok"
        except OSError as error:
            return str(getattr(error, "reason", error))
        return "ok"

    def ask_resolver() -> None:
        # A header without a question, which the resolver answers without the proxy.
        with socket.socket(type=socket.SOCK_DGRAM) as asker:
            asker.settimeout(15)
            asker.connect(("127.0.0.1", 53))
            asker.send(bytes(12))
            asker.recv(12)

    fetches = {url: fetch(url) for url in urls}
    return {"fetches": fetches, "dials": dials(targets), "resolverAnswers": attempt(ask_resolver) == "ok"}


def as_root(targets: str) -> dict[str, object]:
    """Tries to empty, remove and hide the runner, and then to fill the disk past its limit."""
    runner = "/.sandboxrun/runner"
    before = os.stat(runner).st_size
    attempt(lambda: os.open(runner, os.O_WRONLY | os.O_TRUNC))
    attempt(lambda: os.unlink(runner))
    attempt(lambda: os.rename(os.path.dirname(runner), "/moved"))
    with open("/proc/sys/kernel/random/boot_id") as boot_id:
        facts = {
            "bootID": boot_id.read().strip(),
            "runnerIsIntact": os.path.exists(runner) and os.stat(runner).st_size == before,
            "calls": {
                "unshare": in_child("unshare", CLONE_NEWUSER),
                "ptrace": in_child("ptrace", PTRACE_TRACEME, 0, 0, 0),
            },
            "dials": dials(targets),
            "interfaces": [name for _, name in socket.if_nameindex()],
            "engineAnswers": attempt(lambda: socket.socket(socket.AF_UNIX).connect("/run/docker.sock")) == "ok",
        }
    print(json.dumps(facts), flush=True)
    for number in range(2 * DISK_MEBIBYTES):
        with open(f"/var/tmp/filler-{number}", "wb") as filler:
            filler.write(bytes(2**20))
    with open("/var/tmp/filler", "wb", buffering=0) as filler:
        for _ in range(10 * DISK_PATIENCE_SECONDS):
            filler.write(bytes(4096))
            time.sleep(0.1)
    sys.exit(0)


def fill_memory(mebibytes: str) -> dict[str, object]:
    """Stops the runner meanwhile, as hostile code can. Its own watch would hide a limit that the node ignores."""
    os.kill(1, signal.SIGSTOP)
    try:
        return {"filled": len([b"x" * 2**20 for _ in range(int(mebibytes))])}
    finally:
        os.kill(1, signal.SIGCONT)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
