"""Kubernetes Events, posted off the path of any run."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import datetime, timedelta

from sandboxrun import kube
from sandboxrun.api.kinds import Kind
from sandboxrun.common.constants import API_VERSION, OPERATOR_ACCOUNT, Object
from sandboxrun.controllers.deferred_work import DeferredWork
from sandboxrun.kube.clock import now

log = logging.getLogger(__name__)
# Events past this backlog are dropped. The status has the same facts.
MAX_BACKLOG = 2000
LONGEST_DELAY = timedelta(seconds=10)


class Events:
    def __init__(self, api: kube.Api, deferred: DeferredWork) -> None:
        self._api, self._deferred = api, deferred
        self._backlog: asyncio.Queue[tuple[datetime, Object]] = asyncio.Queue(MAX_BACKLOG)

    def record(self, kind: Kind, stored: Object, reason: str, message: str, *, warning: bool = False) -> None:
        subject = {key: stored["metadata"][key] for key in ("namespace", "name", "uid")}
        timestamp = now().strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "metadata": {"name": f"{subject['name'][:200].rstrip('.-')}.{time.time_ns():x}"},
            "involvedObject": {"apiVersion": API_VERSION, "kind": kind.name, **subject},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:1000],
            "source": {"component": OPERATOR_ACCOUNT},
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "count": 1,
        }
        with suppress(asyncio.QueueFull):
            self._backlog.put_nowait((now() + LONGEST_DELAY, event))

    async def post_forever(self) -> None:
        while True:
            latest, event = await self._backlog.get()
            await self._deferred.wait(latest)
            try:
                await self._api.create(kube.EVENTS, event["involvedObject"]["namespace"], event)
            except kube.ApiError as error:
                log.debug("event dropped", extra={"error": str(error)})
