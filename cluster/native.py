"""A one-node cluster in namespaces of its own, for machines without Docker. See native-node/."""

import hashlib
import os
import platform
import shutil
import sys
from pathlib import Path

from cluster import gvisor, registry
from cluster.enclosure import CONTROLLERS, Enclosure
from cluster.packages import KUBERNETES_VERSION, CondaTools, install_debian, unpack_debian
from cluster.provider import API_PORT
from cluster.shell import HOME, SetupError, holds_within, step, succeeds

NODE_FILES = Path(__file__).parent / "native-node"
STATE = HOME / "native"
NODE = Enclosure(STATE, f"sandboxrun-{API_PORT}")
# The ports that are forwarded into the node: a name, the port, and the variable that changes the port.
RELAYS = (("api", API_PORT, "SANDBOXRUN_API_PORT"), ("registry", registry.PORT, "SANDBOXRUN_REGISTRY_PORT"))
HOST_PACKAGES = ("iproute2", "nftables", "iptables", "conntrack", "socat", "jq", "busybox-static", "procps")
# These packages are unpacked from Debian 13, as Debian 12 has no runsc and too old an etcd. They run on both.
UNPACKED_PACKAGES = ("containerd", "runsc", "etcd-server", "docker-registry")
NODE_TOOLS = CondaTools(
    "node",
    (
        *(f"kubernetes-{part}={KUBERNETES_VERSION}" for part in ("server", "node", "client")),
        "runc=1.4.1",
        "cni-plugins=1.3.0",
        "coredns=1.8.4",
    ),
)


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
        programs = [f"{debian}/usr/bin", f"{conda}/bin", "/usr/sbin:/usr/bin:/sbin:/bin"]
        if gvisor.choice() == "source":
            programs.insert(0, f"{gvisor.SOURCE.install()}/bin")
        with step("Starting the native node"):
            (STATE / "log").mkdir(parents=True)
            STATE.chmod(0o711)
            # The node runs a copy of the scripts, as it may outlive this checkout.
            shutil.copytree(NODE_FILES, STATE / "scripts")
            (STATE / "gvisor").write_text(gvisor.choice())
            env = {
                "PORT": API_PORT,
                "REGISTRY_PORT": registry.PORT,
                "GVISOR": gvisor.choice(),
                "KUBERNETES_VERSION": KUBERNETES_VERSION,
                "CNI_PLUGINS": str(next(conda.rglob("host-local")).parent),
                "PYTHON": str(Path(sys.executable).resolve()),
                "PATH": ":".join(programs),
            }
            for name, port, _ in RELAYS:
                NODE.relay(name, port, env)
            NODE.boot([str(STATE / "scripts/boot"), str(STATE / "scripts/node-init")], env)
            holds_within(180, lambda: (STATE / "ready").exists() or not _is_running())
            for name, port, variable in RELAYS:
                if not NODE.pid(f"{name}-relay"):
                    raise SetupError(f"Port {port} is taken. Set {variable} to a free one.")
            if not self._is_healthy():
                raise SetupError(f"The node did not start. Its logs are in {STATE}/log; begin with `node`.")

    def stop(self) -> None:
        if STATE.exists():
            with step("Removing the native node"):
                NODE.remove()

    def nodes(self) -> list[str]:
        return ["node"]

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

    def network_log(self) -> str:
        return (STATE / "log/policies").read_text()[-4000:]

    def enter(self, *command: str | Path, node: str = "") -> str:
        return NODE.enter(*command)

    def _ctr(self, *arguments: str | Path) -> str:
        return self.enter(unpack_debian(UNPACKED_PACKAGES) / "usr/bin/ctr", "--namespace", "k8s.io", *arguments)

    def _is_healthy(self) -> bool:
        if not (_is_running() and (STATE / "ready").exists() and _digest(NODE_FILES) == _digest(STATE / "scripts")):
            return False
        ready = ["kubectl", "--kubeconfig", str(self.kubeconfig), "wait", "--for=condition=Ready", "node/node"]
        return (STATE / "gvisor").read_text() == gvisor.choice() and holds_within(
            15, lambda: succeeds(*ready, timeout=5)
        )


def _is_running() -> bool:
    return all(NODE.pid(name) for name in ("node", *(f"{name}-relay" for name, _, _ in RELAYS)))


def _digest(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file())).digest()
