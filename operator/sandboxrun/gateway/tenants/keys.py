"""The keys that are valid now, each with its own view of the cluster."""

import asyncio
import hmac
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain

from sandboxrun.api.key import KeySpec
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls.client import ClientCalls
from sandboxrun.client.errors import ClusterError, PermissionDeniedError, SandboxError
from sandboxrun.client.kube.cluster import SESSIONS, Cluster
from sandboxrun.common.constants import Object
from sandboxrun.common.keys import KEYS, parse_key
from sandboxrun.gateway import limits
from sandboxrun.gateway.errors import unauthorized
from sandboxrun.gateway.tenants.cluster import TenantCluster
from sandboxrun.gateway.tenants.inventory import Inventory, Owner, scope_path

log = logging.getLogger(__name__)
READ_EVERY_SECONDS, LEAST_PAUSE_SECONDS = 2, 0.2
# No key is believed on an older reading. So a removed one is refused within 10 s, even if the cluster is out of reach.
TRUSTED_SECONDS = 8.5


class Tenant:
    """The holder of one key."""

    def __init__(self, name: str, cluster: TenantCluster, inventory: Inventory) -> None:
        self.name, self.cluster, self.calls, self._inventory = name, cluster, ClientCalls(cluster, None), inventory
        self.rate = limits.Rate()
        self.requests = limits.Room(limits.REQUESTS_OF_A_KEY, "The key has too many open requests.")
        self.port_requests = limits.Room(limits.PORT_REQUESTS_OF_A_KEY, "The key's ports have too many open requests.")
        self.public_requests = limits.Room(limits.PUBLIC_REQUESTS_OF_A_KEY, "The port has too many open requests.")
        self.memory = limits.Room(limits.SHARE_BYTES, "The key has too many large requests and answers.", limits.MEMORY)
        self.spools = limits.Room(limits.SPOOLS_OF_A_KEY, "The key is copying a snapshot already.", limits.DISK)
        self._sessions: dict[str, RemoteSession] = {}

    async def session(self, name: str) -> RemoteSession:
        """A handle whose status may be old. Reading it again would double the time of a statement."""
        if not self._is_current(name):
            self._sessions = {other: each for other, each in self._sessions.items() if self._is_current(other)}
            self._sessions[name] = await self.calls.find_session(name)
        return self._sessions[name]

    def remember(self, session: RemoteSession) -> None:
        """Saves the first request to a new session a read."""
        self._sessions = {name: each for name, each in self._sessions.items() if self._is_current(name)}
        self._sessions[session.name] = session

    def _is_current(self, name: str) -> bool:
        uid = self._inventory.uid_of(self.cluster.owner, (SESSIONS, self.cluster.name_prefix + name))
        return name in self._sessions and self._sessions[name].stored["metadata"]["uid"] == uid


class Keys:
    def __init__(self, cluster: Cluster, inventory: Inventory, namespaces: list[str]) -> None:
        self._cluster, self._inventory, self._namespaces = cluster, inventory, namespaces
        self._tenants: dict[Owner, Tenant] = {}
        self._read_at = -TRUSTED_SECONDS
        self._wanted, self._next_reading = asyncio.Event(), asyncio.Event()

    @property
    def age_seconds(self) -> float:
        return time.monotonic() - self._read_at

    async def follow(self) -> None:
        while True:
            self._wanted.clear()
            reading, self._next_reading = self._next_reading, asyncio.Event()
            try:
                async with asyncio.timeout(TRUSTED_SECONDS / 2):
                    await self.read()
            except (SandboxError, TimeoutError) as error:
                log.warning("the keys could not be read", extra={"error": str(error) or "timed out"})
            reading.set()
            await asyncio.sleep(LEAST_PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), READ_EVERY_SECONDS)

    async def read(self) -> None:
        began, tenants = time.monotonic(), {}
        for stored in chain.from_iterable(await asyncio.gather(*map(self._stored_keys, self._namespaces))):
            try:
                metadata, key = stored["metadata"], KeySpec.model_validate(stored["spec"])
            except ValueError:
                # The API server takes some times that Python cannot hold. One tenant's key must not stop the others.
                continue
            if "deletionTimestamp" in metadata:
                continue
            tenant = self._tenants.get(owner := (metadata["namespace"], key.id))
            if not tenant or tenant.cluster.key.hash != key.hash:
                tenant = Tenant("", TenantCluster(self._cluster, self._inventory, owner[0], key), self._inventory)
            tenant.name, tenant.cluster.key, tenants[owner] = metadata["name"], key, tenant
        self._tenants, self._read_at = tenants, began

    async def _stored_keys(self, namespace: str) -> list[Object]:
        try:
            return [
                each for page in await self._cluster.pages(scope_path(namespace, KEYS), {}) for each in page["items"]
            ]
        except PermissionDeniedError as error:
            # A namespace that is deleted takes the gateway's rights there along.
            if error.reason != "Forbidden" or len(self._namespaces) == 1:
                raise
            log.warning("the keys of a namespace may not be read", extra={"namespace": namespace})
            return []

    async def holder_of(self, text: str) -> Tenant:
        if key := parse_key(text):
            tenant = await self.find((key.namespace, key.id))
            if tenant and hmac.compare_digest(tenant.cluster.key.hash, key.hash):
                self.check(tenant)
                return tenant
            self.require_fresh()
        raise unauthorized("The API key is not known. It may be cut short, or may have been removed.")

    async def find(self, owner: Owner) -> Tenant | None:
        """A new key works at once, as an unknown one brings the next reading forward."""
        if owner not in self._tenants:
            self._wanted.set()
            await self._next_reading.wait()
        return self._tenants.get(owner)

    def require_fresh(self) -> None:
        if self.age_seconds > TRUSTED_SECONDS:
            raise ClusterError("Unreachable", "The gateway cannot read its keys from the cluster.")

    def check(self, tenant: Tenant) -> None:
        self.require_fresh()
        if self._tenants.get(tenant.cluster.owner) is not tenant:
            raise unauthorized("The API key has been removed.")
        if (expiry := tenant.cluster.key.expiry_time) and expiry <= datetime.now(UTC):
            raise unauthorized("The API key has expired.")
