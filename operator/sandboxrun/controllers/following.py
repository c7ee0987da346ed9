"""A list and a watch of our own, for the kinds that kopf does not suit.

kopf makes a first list of its own and gives no sign of its end, so a replica would read every stored result twice and
not know when it is ready. It also looks for a kind only at its start, and Tekton may be installed after us.
"""

import asyncio
import logging
from http import HTTPStatus

from sandboxrun.controllers import kube
from sandboxrun.controllers.store import Store

log = logging.getLogger(__name__)
RETRY_SECONDS = 0.5
ABSENT_RETRY_SECONDS = 3
ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.NOT_IMPLEMENTED)


class Follower:
    def __init__(self, api: kube.Api, store: Store) -> None:
        self._api, self._store = api, store
        self._listed = {namespace: asyncio.Event() for namespace in store.namespaces}

    async def listed(self) -> None:
        for event in self._listed.values():
            await event.wait()

    async def follow_forever(self) -> None:
        await asyncio.gather(*map(self._follow, self._listed))

    async def _follow(self, namespace: str) -> None:
        version = ""
        while True:
            try:
                version = version or await self._store.reload(namespace)
                self._listed[namespace].set()
                async for event in self._api.watch(self._store.resource, namespace, version):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self._store.take(event)
            except kube.ApiError as error:
                if error.status not in (*ABSENT, HTTPStatus.GONE):
                    log.warning("cannot watch", extra={"error": str(error)})
                if namespace and error.is_refusal:
                    # It is gone, or its admin has shut us out. The others must not wait for it.
                    self._listed[namespace].set()
                # After a broken connection, the watch goes on where it was.
                version = "" if error.status else version
                await asyncio.sleep(
                    ABSENT_RETRY_SECONDS if error.status in ABSENT or error.is_refusal else RETRY_SECONDS
                )
