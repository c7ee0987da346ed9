"""Notices when the Pod that a run's `cancelWithPod` names has ended."""

import asyncio
from contextlib import suppress

from sandboxrun import kube
from sandboxrun.core.sandbox import pod_status

# The operator watches only its own Pods, since a watch on all would take memory in step with the cluster's size.
POLL_SECONDS = 3


async def await_pod_ending(api: kube.Api, namespace: str, name: str) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with suppress(kube.ApiError):
            pod = await api.get(kube.PODS, namespace, name)
            if not pod or pod_status.is_deleting(pod) or pod["status"].get("phase") in ("Succeeded", "Failed"):
                return
