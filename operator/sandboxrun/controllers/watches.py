"""kopf keeps the watches alive. Its handlers only feed our stores, as it never retries them."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import kopf
from kubernetes.aio.client import Configuration
from kubernetes.aio.config.incluster_config import SERVICE_TOKEN_FILENAME

from sandboxrun.controllers.kube import PAGE_SIZE, STALL_SECONDS, WATCH_SECONDS
from sandboxrun.controllers.store import Store
from sandboxrun.controllers.tasks import first_of
from sandboxrun.core.names import OPERATOR_ACCOUNT


class NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """Otherwise kopf copies each object deeply at each event, for change handlers that we do not have."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        """The annotation that kopf would parse is anybody's to write."""


async def watch_forever(stores: Iterable[Store], configuration: Configuration) -> None:
    """Returns on SIGTERM."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = NoDiffs()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = STALL_SECONDS
    settings.watching.chunk_size = PAGE_SIZE
    settings.networking.request_timeout = STALL_SECONDS
    # An idle worker holds the last version of its object, with all its output.
    settings.queueing.idle_timeout = 0.5

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        token = Path(SERVICE_TOKEN_FILENAME).read_text()  # noqa: ASYNC240 - a small file in memory
        return kopf.ConnectionInfo(server=configuration.host, ca_path=configuration.ssl_ca_cert, token=token)

    for store in stores:
        _feed(store, registry, settings)
    # kopf would otherwise wait for our tasks to end, which they never do.
    stopping = asyncio.Event()

    @kopf.on.cleanup(registry=registry)
    async def stop(**_: Any) -> None:
        stopping.set()

    # Without an identity kopf asks for a user name, which our uid need not have.
    identity = cast(Any, OPERATOR_ACCOUNT)
    operator = kopf.operator(registry=registry, settings=settings, identity=identity, standalone=True, clusterwide=True)
    await first_of(operator, stopping.wait())


def _feed(store: Store, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
    resource = store.resource
    if store.label_selector:
        settings.watching.label_selectors[resource.group, resource.version, resource.plural] = store.label_selector

    @kopf.on.event(resource.group, resource.version, resource.plural, id=resource.plural, registry=registry)
    async def feed(event: Any, **_: Any) -> None:
        store.take(event)
