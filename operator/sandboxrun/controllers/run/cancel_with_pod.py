"""Notices when the Pod that a run's `cancelWithPod` names has ended."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from sandboxrun import kube
from sandboxrun.common.constants import Object
from sandboxrun.core.sandbox import pod_status
from sandboxrun.kube.cache import Cache, namespace_of, uid_of

# We watch only our own Pods, as a watch on all would cost memory by the cluster's size.
POLL_SECONDS = 3


class CancelWithPod:
    def __init__(self, api: kube.Api, runs: Cache, wake: Callable[[str], None]) -> None:
        self._api, self._wake = api, wake
        self._polls: dict[str, asyncio.Task[None]] = {}
        runs.listeners.append(self._on_run)

    def has_ended(self, run_uid: str) -> bool:
        return run_uid in self._polls and self._polls[run_uid].done()

    def _on_run(self, old: Object | None, new: Object | None) -> None:
        uid = uid_of(new or old or {})
        # What is remembered of an ended run lacks the field.
        if not (new and "cancelWithPod" in new["spec"]):
            if poll := self._polls.pop(uid, None):
                poll.cancel()
        elif uid not in self._polls:
            self._polls[uid] = asyncio.create_task(self._await_end(namespace_of(new), new["spec"]["cancelWithPod"]))
            self._polls[uid].add_done_callback(lambda _: self._wake(uid))

    async def _await_end(self, namespace: str, name: str) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(kube.ApiError):
                pod = await self._api.get(kube.PODS, namespace, name)
                if not pod or pod_status.is_deleting(pod) or pod["status"].get("phase") in ("Succeeded", "Failed"):
                    return
