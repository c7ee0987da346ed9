"""What the rest of the project needs from a cluster."""

import os
from pathlib import Path
from typing import Protocol

# The port of a local cluster's API server, on 127.0.0.1.
API_PORT = os.environ.get("SANDBOXRUN_API_PORT", "16443")


class Provider(Protocol):
    name: str
    kubeconfig: Path
    # True where images arrive by `load`, and false where the cluster pulls them from a registry.
    local: bool

    def start(self) -> None:
        """Do nothing to a healthy cluster, and replace a dead one."""

    def stop(self) -> None: ...

    def nodes(self) -> list[str]:
        """The nodes on which `enter` can run commands, with the control plane first."""

    def images(self) -> set[str]: ...

    def load(self, archive: Path) -> None:
        """Import a docker-archive."""

    def enforce_policies(self, enforced: bool) -> None:
        """Switch NetworkPolicy off and on, to test what happens on a cluster that ignores it."""

    def network_log(self) -> str:
        """The last log lines of the program that enforces NetworkPolicy."""

    def enter(self, *command: str | Path, node: str = "") -> str:
        """Run a command as root on a node, by default the control plane, to break it for a test."""
