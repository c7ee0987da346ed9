"""Lists and watches one resource into a cache, for the four cases that kopf cannot serve.

- SandboxRuns: kopf lists without pages and gives no sign of the list's end, so a replica would read every stored result
  twice. It also hands events to one worker for each object, which loses the order of creation.
- Sandboxes' Pods: each changes about eight times, and kopf's handling of an event costs more than ours.
- CustomRuns: kopf looks for a kind only at its start, and Tekton may be installed after us.
- The canary's Pods and policies: kopf has one label selector for each resource, and one list of namespaces for all.
"""

import asyncio
import logging
from functools import partial
from http import HTTPStatus

from sandboxrun import kube
from sandboxrun.kube.cache import Cache
from sandboxrun.kube.watch_health import WatchHealth

log = logging.getLogger(__name__)
RETRY_SECONDS = 0.5
ABSENT_RETRY_SECONDS = 3
ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.NOT_IMPLEMENTED)


class Reflector:
    """A namespace that refuses us counts as listed and watched, unless the cache is `required`."""

    def __init__(
        self, api: kube.Api, cache: Cache, health: WatchHealth | None = None, *, required: bool = False
    ) -> None:
        self._api, self._cache, self._health = api, cache, health or WatchHealth()
        self._required = required
        self._health.expect(cache, required=required)
        self._listed = {namespace: asyncio.Event() for namespace in cache.namespaces}

    async def listed(self) -> None:
        for event in self._listed.values():
            await event.wait()

    async def run_forever(self) -> None:
        await asyncio.gather(*map(self._follow, self._listed))

    async def _follow(self, namespace: str) -> None:
        cache, version = self._cache, ""
        path = cache.resource.path(namespace)
        on_open = partial(self._health.note_opened, path)
        while True:
            try:
                version = version or await cache.reload(namespace)
                self._listed[namespace].set()
                async for event in self._api.watch(cache.resource, namespace, version, on_open, **cache.selectors):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        cache.take(event)
            except kube.ApiError as error:
                self._health.note_failure(path, error.status)
                if error.status not in (*ABSENT, HTTPStatus.GONE):
                    log.warning("cannot watch", extra={"error": str(error)})
                if namespace and error.is_refusal and not self._required:
                    # The namespace is gone, or its admin has shut us out. Other namespaces must not wait for it.
                    self._listed[namespace].set()
                # After any other error the watch goes on where it was. A list would add to the server's load.
                if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                    version = ""
                await asyncio.sleep(
                    ABSENT_RETRY_SECONDS if error.status in ABSENT or error.is_refusal else RETRY_SECONDS
                )
