"""The ways in which the soak breaks the cluster. Each returns once the cluster has had time to notice it."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from cluster.provider import Provider
from cluster.shell import SetupError, holds_within, succeeds
from dev import replicas
from soak.entrance import GATEWAY, Entrance
from soak.tenants import Tenant

API_PORT, KUBELET_PORT = 6443, 10250
# A stall lasts longer than the operator waits on a silent watch.
STALL_SECONDS = 28
RESET_SECONDS = 2
TABLE = "soak"
TURNS_FOR_EACH_KUBELET = 4


class Faults:
    def __init__(self, provider: Provider, tenants: list[Tenant], entrance: Entrance, random: Random) -> None:
        self._provider, self._tenants, self._entrance, self._random = provider, tenants, entrance, random
        self.restarting: dict[str, Callable[[], None]] = {
            "kill the leader": self._kill_leader,
            "kill the gateway's replica": self._kill_gateway,
            # The next two faults can cost the leader its Lease, and it then restarts.
            "restart the API server": self._restart_api_server,
            "stall the leader's connections": self._stall,
        }
        self.others: dict[str, Callable[[], None]] = {
            "restart the kubelet": self._restart_kubelets,
            "cut every channel": self._cut_channels,
            "delete Pods": self._delete_pods,
        }

    def in_turn(self) -> Iterator[str]:
        """The faults that restart nothing of ours, without end.

        A kubelet first clears away dead Pods a minute after its start. If it never lives that long, they pile up in
        containerd, and the node slows to a crawl.
        """
        kubelet = "restart the kubelet"
        frequent = [name for name in self.others if name != kubelet]
        return itertools.cycle([kubelet, *frequent * TURNS_FOR_EACH_KUBELET])

    def _kill_leader(self) -> None:
        replicas.await_rollout()
        replicas.kill(replicas.leader())
        replicas.leader()

    def _kill_gateway(self) -> None:
        """Deletes the replica in use, and leaves it no time to finish its requests."""
        replicas.await_rollout(GATEWAY)
        replicas.kubectl("delete", self._entrance.replica(), "--grace-period=1")

    def _restart(self, program: str, nodes: list[str]) -> None:
        """Kills a program on some nodes. Each node's service manager starts it again."""
        for node in nodes:
            found = self._provider.enter("pgrep", "--exact", program, node=node).split()
            self._provider.enter("sh", "-c", 'kill -KILL "$@"', "sh", *found, node=node)
        time.sleep(5)

    def _restart_kubelets(self) -> None:
        self._restart("kubelet", self._provider.nodes())

    def _restart_api_server(self) -> None:
        self._restart("kube-apiserver", self._provider.nodes()[:1])
        if not holds_within(120, lambda: succeeds("kubectl", "get", "--raw", "/readyz", timeout=5)):
            raise SetupError("The API server did not come back.")

    def _stall(self) -> None:
        address = replicas.kubectl("get", "pod", replicas.leader(), "--output=jsonpath={.status.podIP}")
        self._filter("", API_PORT, "drop", STALL_SECONDS, "dst", address)

    def _cut_channels(self) -> None:
        """Resets the connections from the API server to the kubelets, each of which carries one exec."""
        nodes = self._provider.nodes()
        for node in nodes[1:] or nodes:
            self._filter(node, KUBELET_PORT, "reject with tcp reset", RESET_SECONDS)

    def _filter(self, node: str, port: int, verdict: str, seconds: int, *peer: str) -> None:
        """Applies an nftables verdict for some seconds to the existing connections to a port, in both directions."""
        enter = partial(self._provider.enter, node=node)
        listing = ("ss", "-Htn", "state", "established", "sport", f":{port}", *peer)
        # Use the first listing that has a connection, as a run's connection can be gone by the next listing.
        if not (connections := holds_within(60, lambda: enter(*listing))):
            raise SetupError(f"There is no connection to port {port} to break.")
        ports = ", ".join(line.split()[3].rpartition(":")[2] for line in connections.splitlines())
        chains = [
            f"chain on_{hook} {{ type filter hook {hook} priority -1; tcp {ours} {port} tcp {theirs} {{ {ports} }}"
            f" {verdict}; }};"
            for hook, ours, theirs in (("input", "dport", "sport"), ("output", "sport", "dport"))
        ]
        enter("nft", f"table inet {TABLE} {{ {' '.join(chains)} }}")
        try:
            time.sleep(seconds)
        finally:
            enter("nft", "delete", "table", "inet", TABLE)

    def _delete_pods(self) -> None:
        for tenant in self._tenants:
            live = [pod for pod in tenant.pods() if pod["status"]["phase"] == "Running"]
            if live:
                tenant.delete_pod(self._random.choice(live))
