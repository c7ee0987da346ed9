"""What the rest of the project needs from a cluster."""

from pathlib import Path
from typing import Protocol


class Provider(Protocol):
    name: str
    kubeconfig: Path
    # True where images arrive by `load`, and false where the cluster pulls them from a registry.
    local: bool

    def start(self) -> None:
        """Do nothing to a healthy cluster, and replace a dead one."""

    def stop(self) -> None: ...

    def images(self) -> set[str]: ...

    def load(self, archive: Path) -> None:
        """Import a docker-archive."""

    def enforce_policies(self, enforced: bool) -> None:
        """Switch NetworkPolicy off and on, to test what happens on a cluster that ignores it."""

    def enter(self, *command: str | Path) -> str:
        """Run a command as root on the node, to break it for a test."""
