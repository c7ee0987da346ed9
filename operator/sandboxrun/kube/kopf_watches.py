"""kopf keeps the watches alive. Its handlers only feed our caches, since kopf never retries an event handler."""

import asyncio
import contextvars
import itertools
import signal
import ssl
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import aiohttp
import kopf
from kubernetes.aio.client import Configuration
from kubernetes.aio.config.incluster_config import SERVICE_TOKEN_FILENAME

from sandboxrun.common.constants import OPERATOR_ACCOUNT
from sandboxrun.kube.api import STALL_SECONDS, WATCH_SECONDS
from sandboxrun.kube.cache import Cache
from sandboxrun.kube.watch_health import WatchHealth

RELOGIN_SECONDS = 1


class NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """Stops kopf from copying each object at each event, which serves only change handlers. We have none."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        """Ignores kopf's annotation, which any user can fill with text that kopf fails to parse."""


async def watch_forever(
    caches: Iterable[Cache],
    namespaces: Sequence[str],
    configuration: Configuration,
    health: WatchHealth,
    stopping: asyncio.Event,
) -> None:
    """Sets `stopping` on SIGTERM."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = NoDiffs()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = STALL_SECONDS
    settings.networking.request_timeout = STALL_SECONDS
    # By default its pauses grow to minutes, and after the last it gives up.
    settings.networking.error_backoffs = itertools.repeat(1)
    # An idle worker holds the last version of its object.
    settings.queueing.idle_timeout = 0.5

    # kopf logs in again after each 401, without a pause of its own.
    pauses = itertools.chain([0], itertools.repeat(RELOGIN_SECONDS))

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        await asyncio.sleep(next(pauses))
        token = Path(SERVICE_TOKEN_FILENAME).read_text()  # noqa: ASYNC240 - a small file in memory
        return kopf.AiohttpSession(server=configuration.host, aiohttp_session=_session(configuration, token, health))

    for cache in caches:
        _feed(cache, registry, settings)

    tasks = await kopf.spawn_tasks(
        registry=registry,
        settings=settings,
        # Without an identity kopf asks for a user name, which our uid need not have.
        identity=cast(Any, OPERATOR_ACCOUNT),
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    # These replace kopf's own, which would spend seconds on its tasks while the Lease waits to be handed over.
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await kopf.run_tasks(tasks)


def _session(configuration: Configuration, token: str, health: WatchHealth) -> aiohttp.ClientSession:
    """An HTTP session for kopf. Its own refuses older CAs, and would not tell us whether its watches are open."""
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # As in kube.in_cluster. The chain and the host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT

    async def note_answer(_session: object, _context: object, answer: aiohttp.TraceRequestEndParams) -> None:
        if not answer.response.ok:
            health.note_failure(answer.url.path, answer.response.status)
        elif "watch" in answer.url.query:
            health.note_opened(answer.url.path)

    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(note_answer)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=context),
        headers={"Authorization": f"Bearer {token}"},
        trace_configs=[trace],
    )


def _feed(cache: Cache, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
    resource = cache.resource
    if cache.label_selector:
        settings.watching.label_selectors[resource.group, resource.version, resource.plural] = cache.label_selector

    @kopf.on.event(resource.group, resource.version, resource.plural, id=resource.plural, registry=registry)
    async def feed(event: Any, **_: Any) -> None:
        # Use an empty context: our timers would keep kopf's alive, and it holds the whole object.
        contextvars.Context().run(cache.take, event)
