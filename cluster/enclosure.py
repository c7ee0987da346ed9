"""Runs a process tree in namespaces and cgroups of its own, like a container, and leaves it running after we exit."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from cluster.shell import SetupError, holds_within, run

CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids", "systemd")


@dataclass(frozen=True)
class Enclosure:
    # The folder for the tree's logs, process ids and data.
    state: Path
    cgroup: str

    def boot(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        """Create the cgroups, and start the command. It gets their paths as further arguments, and must join them."""
        self.spawn("node", [*command, *self._make_cgroups()], env)

    def relay(self, name: str, port: str, env: Mapping[str, str]) -> None:
        """Forward a loopback port of this machine to the Unix socket NAME.sock, on which a process inside listens."""
        listen = f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=512"
        self.spawn(f"{name}-relay", ["socat", listen, f"UNIX-CONNECT:{self.state}/{name}.sock"], env)

    def spawn(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> None:
        with (self.state / "log" / name).open("wb") as log:
            process = subprocess.Popen(
                command,
                env={**env, "STATE": str(self.state)},
                cwd=self.state,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.state / f"{name}.pid").write_text(str(process.pid))

    def pid(self, name: str) -> int | None:
        # Another process may have got the saved id since. Only our processes have this variable in their environment.
        mark = f"STATE={self.state}".encode()
        try:
            pid = int((self.state / f"{name}.pid").read_text())
            # The environment reads as empty for an instant while a process starts another program.
            environ = Path(f"/proc/{pid}/environ")
            return pid if holds_within(0.3, lambda: mark in environ.read_bytes().split(b"\0")) else None
        except (OSError, ValueError):
            return None

    def init(self) -> str:
        """The id, as seen from outside, of process 1 of the namespaces."""
        return run("pgrep", "--parent", str(self.pid("node"))).strip()

    def enter(self, *command: str | Path) -> str:
        return run("nsenter", "--target", self.init(), "--net", "--mount", "--pid", "--uts", "--cgroup", *command)

    def remove(self) -> None:
        # Killing a namespace's process 1 also kills every other process in it, and drops its mounts.
        for record in self.state.glob("*.pid"):
            if pid := self.pid(record.stem):
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
        record = self.state / "cgroups"
        for cgroup in record.read_text().splitlines() if record.exists() else []:
            if not holds_within(60, lambda: _remove_cgroup(Path(cgroup))):  # noqa: B023
                raise SetupError(f"Old processes are still in {cgroup}.")
        rmtree(self.state)

    def _make_cgroups(self) -> list[str]:
        """Create the cgroups below our own, so that the caller's limits apply to them too."""
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        own = {
            controller.removeprefix("name="): path
            for _, controllers, path in (line.split(":", 2) for line in lines)
            for controller in controllers.split(",")
        }
        folders = {name: Path(f"/sys/fs/cgroup/{name}{own[name]}", self.cgroup) for name in CONTROLLERS}
        (self.state / "cgroups").write_text("".join(f"{folder}\n" for folder in folders.values()))
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (folders["cpuset"] / setting).write_text((folders["cpuset"].parent / setting).read_text())
        return [str(folder) for folder in folders.values()]


def _remove_cgroup(cgroup: Path) -> bool:
    for folder, _, _ in os.walk(cgroup, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
    return not cgroup.exists()
