"""A kind cluster whose nodes have gVisor, and a registry beside them."""

import json
import os
from pathlib import Path

import yaml

from cluster import docker, gvisor, registry
from cluster.packages import KIND
from cluster.provider import API_PORT
from cluster.shell import HOME, SetupError, holds_within, run, step, succeeds

NAME = "sandboxrun"
CONTROL_PLANE = f"{NAME}-control-plane"
REGISTRY, REGISTRY_IMAGE = f"{NAME}-registry", "registry:3"
NODE_IMAGE = "localhost/sandboxrun/kind-node"
NODE_FILES = Path(__file__).parent / "kind-node"
# This file records the settings of the running cluster. `start` replaces the cluster if they have changed.
SETTINGS = HOME / "kind-settings"


def lacks() -> list[str]:
    if lacking := docker.lacks():
        return lacking
    # kindest/node uses systemd's cgroup driver, which gVisor supports only on cgroup v2. Another KIND_BASE may not.
    if docker.info()["CgroupVersion"] != "2" and not os.environ.get("KIND_BASE"):
        return ["a Docker engine on cgroup v2, as limits would not bind gVisor on v1"]
    return []


def worker_count() -> int:
    count = os.environ.get("WORKERS") or "0"
    if not count.isdecimal():
        raise SetupError(f"WORKERS={count} is not a number of nodes.")
    return int(count)


def configuration() -> str:
    cluster = yaml.safe_load((NODE_FILES / "cluster.yaml").read_text())
    cluster["nodes"] += [{"role": "worker"} for _ in range(worker_count())]
    return yaml.safe_dump(cluster | {"networking": {"apiServerPort": int(API_PORT)}})


class Kind:
    name = "kind"
    local = True
    kubeconfig = HOME / "kind-kubeconfig"

    def start(self) -> None:
        settings = json.dumps([configuration(), gvisor.choice(), registry.PORT, os.environ.get("KIND_BASE")])
        if SETTINGS.exists() and SETTINGS.read_text() == settings and holds_within(10, self._api_is_ready):
            return
        self.stop()
        self._build_node_image()
        with step("Starting kind"):
            options = ["--image", NODE_IMAGE, "--config=-", "--kubeconfig", str(self.kubeconfig)]
            self._kind("create", "cluster", *options, stdin=configuration())
            self._start_registry()
            try:
                self._kubectl("wait", "nodes", "--all", "--for=condition=Ready", "--timeout=5m")
            except SetupError as error:
                raise SetupError(f"{error}\nkindnet says:\n{self.network_log()}") from None
        SETTINGS.write_text(settings)

    def stop(self) -> None:
        SETTINGS.unlink(missing_ok=True)
        self._kind("delete", "cluster", "--kubeconfig", self.kubeconfig)
        run("docker", "rm", "--force", "--volumes", REGISTRY)
        self.kubeconfig.unlink(missing_ok=True)

    def nodes(self) -> list[str]:
        return sorted(self._kind("get", "nodes").split())

    def images(self) -> set[str]:
        listing = ("ctr", "--namespace", "k8s.io", "images", "list", "--quiet")
        return set.intersection(*(set(self.enter(*listing, node=node).split()) for node in self._pod_nodes()))

    def load(self, archive: Path) -> None:
        self._kind("load", "image-archive", archive, "--nodes", ",".join(self._pod_nodes()))

    def enforce_policies(self, enforced: bool) -> None:
        """Start or stop kindnet. Without it, the nodes keep their Pod network, and no policy is enforced."""
        selector = {"sandboxrun.dev/nowhere": None if enforced else "true"}
        patch = json.dumps({"spec": {"template": {"spec": {"nodeSelector": selector}}}})
        self._kubectl("patch", "daemonset/kindnet", "--type=merge", "--patch", patch)
        if enforced:
            self._kubectl("rollout", "status", "daemonset/kindnet", "--timeout=2m")
        elif not holds_within(120, lambda: not self._kubectl("get", "pods", "--selector=app=kindnet", "--output=name")):
            raise SetupError("kindnet did not stop.")

    def network_log(self) -> str:
        return self._kubectl("logs", "--selector=app=kindnet", "--tail=30", "--prefix", "--ignore-errors")

    def enter(self, *command: str | Path, node: str = "") -> str:
        return run("docker", "exec", node or CONTROL_PLANE, *command)

    def _pod_nodes(self) -> list[str]:
        """The nodes that run our Pods: the workers, or the control plane if there are none."""
        return self.nodes()[1:] or [CONTROL_PLANE]

    def _build_node_image(self) -> None:
        options = [f"--build-arg=GVISOR={gvisor.choice()}"]
        if gvisor.choice() == "source":
            options.append(f"--build-context=built={gvisor.SOURCE.install() / 'bin'}")
        if base := os.environ.get("KIND_BASE"):
            options.append(f"--build-arg=BASE={base}")
        with step("Building the kind node image with gVisor"):
            docker.build(NODE_IMAGE, *options, NODE_FILES)

    def _start_registry(self) -> None:
        place = ["--name", REGISTRY, "--network=kind", f"--publish=127.0.0.1:{registry.PORT}:5000"]
        run("docker", "run", "--detach", "--restart=unless-stopped", *place, REGISTRY_IMAGE)
        # Point the registry's address at its container, as localhost on a node is the node itself. containerd reads
        # hosts.toml at each pull, and so needs no restart.
        write = 'mkdir -p "$0" && echo "$1" >"$0/hosts.toml"'
        folder, hosts = f"/etc/containerd/certs.d/{registry.ADDRESS}", f'[host."http://{REGISTRY}:5000"]'
        for node in self.nodes():
            self.enter("sh", "-c", write, folder, hosts, node=node)

    def _api_is_ready(self) -> bool:
        return succeeds("kubectl", "--kubeconfig", self.kubeconfig, "get", "--raw", "/readyz", timeout=5)

    def _kubectl(self, *arguments: str) -> str:
        return run("kubectl", "--kubeconfig", self.kubeconfig, "--namespace", "kube-system", *arguments)

    def _kind(self, *arguments: str | Path, stdin: str = "") -> str:
        return run(KIND.install() / "bin/kind", *arguments, "--name", NAME, stdin=stdin)
