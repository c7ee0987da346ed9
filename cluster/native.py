"""A one-node cluster in namespaces of its own, for machines without Docker. See native-node/."""

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from cluster.packages import KUBERNETES_VERSION, CondaTools, install_debian, unpack_debian
from cluster.shell import HOME, SetupError, holds_within, run, step, succeeds

NODE_FILES = Path(__file__).parent / "native-node"
STATE = HOME / "native"
API_PORT = os.environ.get("SANDBOXRUN_API_PORT", "16443")
CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids", "systemd")
HOST_PACKAGES = ("iproute2", "nftables", "iptables", "conntrack", "socat", "jq", "busybox-static", "procps")
# These run on Debian 12 too, which has no runsc and too old an etcd.
UNPACKED_PACKAGES = ("containerd", "runsc", "etcd-server")
NODE_TOOLS = CondaTools(
    "node",
    (
        *(f"kubernetes-{part}={KUBERNETES_VERSION}" for part in ("server", "node", "client")),
        "runc=1.4.1",
        "cni-plugins=1.3.0",
        "coredns=1.8.4",
    ),
)
# A saved process id may have gone to a stranger since. Ours carry this in their environment.
MARK = f"STATE={STATE}".encode()


def lacks() -> list[str]:
    if sys.platform != "linux":
        return ["Linux"]
    system = platform.freedesktop_os_release()
    needs = {
        "an x86-64 processor": platform.machine() == "x86_64",
        "Debian 12 or 13": system.get("ID") == "debian" and system.get("VERSION_ID") in ("12", "13"),
        "cgroup v1": all(Path("/sys/fs/cgroup", name, "cgroup.procs").exists() for name in CONTROLLERS),
        "root with the right to make namespaces": os.geteuid() == 0 and succeeds("unshare", "--net", "--mount", "true"),
    }
    return [need for need, met in needs.items() if not met]


class Native:
    name = "native"
    local = True
    kubeconfig = STATE / "kubeconfig"

    def start(self) -> None:
        if self._is_healthy():
            return
        self.stop()
        install_debian(HOST_PACKAGES)
        conda, debian = NODE_TOOLS.install(), unpack_debian(UNPACKED_PACKAGES)
        with step("Starting the native node"):
            (STATE / "log").mkdir(parents=True)
            STATE.chmod(0o711)
            # A copy, because the node outlives any one checkout.
            shutil.copytree(NODE_FILES, STATE / "scripts")
            env = {
                "STATE": str(STATE),
                "PORT": API_PORT,
                "KUBERNETES_VERSION": KUBERNETES_VERSION,
                "CNI_PLUGINS": str(next(conda.rglob("host-local")).parent),
                "PYTHON": str(Path(sys.executable).resolve()),
                "PATH": f"{debian}/usr/bin:{conda}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            }
            listen = f"TCP-LISTEN:{API_PORT},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=512"
            _spawn("relay", ["socat", listen, f"UNIX-CONNECT:{STATE}/api.sock"], env)
            _spawn("node", [str(STATE / "scripts/boot"), *_make_cgroups()], env)
            holds_within(180, lambda: (STATE / "ready").exists() or not (_pid("node") and _pid("relay")))
            if not _pid("relay"):
                raise SetupError(f"Port {API_PORT} is taken. Set SANDBOXRUN_API_PORT to a free one.")
            if not self._is_healthy():
                raise SetupError(f"The node did not start. Its logs are in {STATE}/log; begin with `node`.")

    def stop(self) -> None:
        if not STATE.exists():
            return
        with step("Removing the native node"):
            # The end of a namespace's process 1 ends every process in it, and drops its mounts.
            for name in ("relay", "node"):
                if pid := _pid(name):
                    with suppress(ProcessLookupError):
                        os.killpg(pid, signal.SIGKILL)
            record = STATE / "cgroups"
            for cgroup in record.read_text().splitlines() if record.exists() else []:
                if not holds_within(60, lambda: _remove_cgroup(Path(cgroup))):  # noqa: B023
                    raise SetupError(f"Processes of the old node are still in {cgroup}.")
            shutil.rmtree(STATE)

    def images(self) -> set[str]:
        return set(self._ctr("images", "list", "--quiet").split())

    def load(self, archive: Path) -> None:
        self._ctr("images", "import", archive)

    def enforce_policies(self, enforced: bool) -> None:
        switch = STATE / "policies-off"
        if enforced:
            switch.unlink(missing_ok=True)
        else:
            switch.touch()
        if not holds_within(10, lambda: ("chain" in self.enter("nft", "list", "table", "ip", "policies")) == enforced):
            raise SetupError(f"The node's policies did not follow the switch. See {STATE}/log/policies.")

    def enter(self, *command: str | Path) -> str:
        init = run("pgrep", "--parent", str(_pid("node"))).strip()
        return run("nsenter", "--target", init, "--net", "--mount", "--pid", "--uts", "--cgroup", *command)

    def _ctr(self, *arguments: str | Path) -> str:
        return self.enter(unpack_debian(UNPACKED_PACKAGES) / "usr/bin/ctr", "--namespace", "k8s.io", *arguments)

    def _is_healthy(self) -> bool:
        if not (_pid("node") and _pid("relay") and (STATE / "ready").exists()):
            return False
        ready = ["kubectl", "--kubeconfig", str(self.kubeconfig), "wait", "--for=condition=Ready", "node/node"]
        return _digest(NODE_FILES) == _digest(STATE / "scripts") and holds_within(
            15, lambda: succeeds(*ready, timeout=5)
        )


def _digest(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file())).digest()


def _spawn(name: str, command: list[str], env: dict[str, str]) -> None:
    with (STATE / "log" / name).open("wb") as log:
        process = subprocess.Popen(
            command, env=env, cwd=STATE, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    (STATE / f"{name}.pid").write_text(str(process.pid))


def _pid(name: str) -> int | None:
    try:
        pid = int((STATE / f"{name}.pid").read_text())
        # The environment reads as empty for an instant while a process starts another program.
        environ = Path(f"/proc/{pid}/environ")
        return pid if holds_within(0.3, lambda: MARK in environ.read_bytes().split(b"\0")) else None
    except (OSError, ValueError):
        return None


def _make_cgroups() -> list[str]:
    """Children of our own cgroups, so that whatever limits the caller limits the node."""
    own = {
        controller.removeprefix("name="): path
        for _, controllers, path in (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
        for controller in controllers.split(",")
    }
    folders = {name: Path(f"/sys/fs/cgroup/{name}{own[name]}", f"sandboxrun-{API_PORT}") for name in CONTROLLERS}
    (STATE / "cgroups").write_text("".join(f"{folder}\n" for folder in folders.values()))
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
