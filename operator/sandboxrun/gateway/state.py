"""What the routes of one replica share. All of it can be read again from the cluster."""

import asyncio
from dataclasses import dataclass

from sandboxrun.client.kube.cluster import Cluster
from sandboxrun.gateway import telemetry
from sandboxrun.gateway.errors import unauthorized
from sandboxrun.gateway.tenants.inventory import Inventory
from sandboxrun.gateway.tenants.keys import Keys
from sandboxrun.gateway.tokens import PREFIX, Tokens
from sandboxrun.gateway.visits import Visit

REVIEW_SECONDS = 1


@dataclass(frozen=True)
class Settings:
    # An empty name stands for all.
    namespaces: list[str]
    # A published port is served at PORT-ID.DOMAIN.
    domain: str
    upload_bytes: int
    # The namespace and name of the Secret with the tokens' signing key.
    token_secret: tuple[str, str] | None = None


class Gateway:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.settings, self.tokens, self.cluster = settings, Tokens(), cluster
        self.inventory = Inventory(cluster, settings.namespaces)
        self.keys = Keys(cluster, self.inventory, settings.namespaces)
        self.visits: set[Visit] = set()
        telemetry.OPEN_REQUESTS.set_function(lambda: len(self.visits))
        telemetry.KEYS_AGE.set_function(lambda: self.keys.age_seconds)

    async def load(self) -> None:
        """Raises if the gateway lacks a right, or the cluster our kinds."""
        await self.keys.read()
        if self.settings.token_secret:
            await self.tokens.share(self.cluster, *self.settings.token_secret)

    async def follow(self) -> None:
        await asyncio.gather(self.keys.follow(), self.inventory.follow(), self._review_visits())

    async def _review_visits(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            for visit in list(self.visits):
                visit.review()

    async def authenticate(self, visit: Visit, credential: str) -> None:
        """Takes a key or a sandbox token. The visit is cut off once the key is gone."""
        if credential.startswith(PREFIX):
            visit.grant = self.tokens.read(credential)
            if not (tenant := await self.keys.find(visit.grant.owner)):
                self.keys.require_fresh()
                raise unauthorized("The token's key has been removed.")
            self.keys.check(tenant)
        else:
            tenant = await self.keys.holder_of(credential)
        visit.tenant = tenant
        visit.checks.append(lambda: self.keys.check(tenant))
