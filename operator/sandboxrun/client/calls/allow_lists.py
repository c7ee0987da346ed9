"""Edits a session's `network.allow`."""

from collections.abc import Callable, Sequence

from sandboxrun.client.errors import InvalidRequestError
from sandboxrun.client.kube.cluster import SESSIONS, Cluster
from sandboxrun.common.hosts import parse_pattern


async def edit_allow_list(cluster: Cluster, name: str, change: Callable[[list[str]], Sequence[str]]) -> None:
    """Start over after a concurrent edit. Overwriting it could bring back a host that was just removed."""
    while True:
        stored = await cluster.get(SESSIONS, name)
        listed = stored["spec"].get("network", {}).get("allow", [])
        hosts = list(change(listed))
        for host in set(hosts) - set(listed):
            try:
                parse_pattern(host)
            except ValueError as error:
                raise InvalidRequestError("Invalid", f"The host {host!r} {error}.") from None
        try:
            await cluster.edit(SESSIONS, name, {"network": {"allow": hosts}}, if_still=stored)
            return
        except InvalidRequestError as error:
            if error.reason != "Conflict":
                raise
