"""A Node object, and the writes that its kubelet would make for each Pod."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from bench.client import Bench, unique
from bench.simulation import runners
from dev.images import OPERATOR, registry_of
from sandboxrun import kube
from sandboxrun.common.constants import GROUP, Object
from sandboxrun.kube.cache import uid_of

MARK = f"bench.{GROUP}/simulated"
HEARTBEAT_SECONDS = 10
CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@asynccontextmanager
async def simulated_node(bench: Bench) -> AsyncIterator[Object]:
    """Yields the settings for a class's `pod` that put its sandboxes there."""
    container = {
        "name": "runners",
        "image": OPERATOR.reference(registry_of(bench.provider)),
        "command": ["python", "-c", Path(runners.__file__).read_text()],  # noqa: ASYNC240 - a small file
        "readinessProbe": {"tcpSocket": {"port": runners.PORT}, "periodSeconds": 1},
    }
    spec = {"containers": [container], "terminationGracePeriodSeconds": 1}
    async with bench.existing(kube.PODS, "Pod", spec, bench.namespace) as server:
        status = await bench.pods.status(server, lambda status: status.get("containerStatuses", [{}])[0].get("ready"))
        metadata = {"name": unique("simulated"), "labels": {MARK: "true"}}
        manifest = {"metadata": metadata, "spec": {"taints": [{"key": MARK, "effect": "NoSchedule"}]}}
        node = await bench.api.create(kube.NODES, "", manifest | {"status": _node_status(status["podIP"])})
        kubelet = asyncio.gather(_keep_ready(bench, node), _serve_pods(bench, metadata["name"]))
        try:
            yield {"nodeSelector": {MARK: "true"}, "tolerations": [{"operator": "Exists"}]}
        finally:
            kubelet.cancel()
            await bench.api.delete(kube.NODES, node)
            with suppress(asyncio.CancelledError):
                await kubelet


def _node_status(address: str) -> Object:
    room = {"cpu": "32", "memory": "1Ti", "ephemeral-storage": "1Ti", "pods": "2000"}
    return {
        "capacity": room,
        "allocatable": room,
        "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": _now()}],
        "addresses": [{"type": "InternalIP", "address": address}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": runners.PORT}},
        "nodeInfo": {"bootID": "node"},
    }


async def _keep_ready(bench: Bench, node: Object) -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        await _write_status(bench, kube.NODES, node, _node_status(node["status"]["addresses"][0]["address"]))


async def _write_status(bench: Bench, resource: kube.Resource, stored: Object, status: Object) -> None:
    """A version of 0 is no precondition."""
    latest = {"metadata": stored["metadata"] | {"resourceVersion": "0"}}
    await bench.api.patch(resource, latest, {f"/status/{name}": value for name, value in status.items()}, "/status")


async def _serve_pods(bench: Bench, node_name: object) -> None:
    begun: set[tuple[str, bool]] = set()

    def work_of(pod: Object) -> tuple[str, bool]:
        return uid_of(pod), "deletionTimestamp" in pod["metadata"]

    def waiting() -> list[Object]:
        pods = bench.pods.objects.values()
        return [pod for pod in pods if pod["spec"].get("nodeName") == node_name and work_of(pod) not in begun]

    async with asyncio.TaskGroup() as tasks:
        while True:
            await bench.pods.until(waiting)
            for pod in waiting():
                begun.add(work_of(pod))
                tasks.create_task(_start_or_stop(bench, pod))


async def _start_or_stop(bench: Bench, pod: Object) -> None:
    try:
        if "deletionTimestamp" in pod["metadata"]:
            ended = {"terminated": {"exitCode": 143, "reason": "Error"}}
            await _write_status(bench, kube.PODS, pod, _pod_status(pod, "Failed", ended))
            await bench.api.delete(kube.PODS, pod, grace_seconds=0)
        else:
            for phase, state in (
                ("Pending", {"waiting": {"reason": "ContainerCreating"}}),
                ("Running", {"running": {}}),
            ):
                await _write_status(bench, kube.PODS, pod, _pod_status(pod, phase, state))
    except kube.ApiError as error:
        # The Pod has gone, or has stopped, in the meantime.
        if not (error.is_stale or error.is_refusal):
            raise


def _pod_status(pod: Object, phase: str, state: Object) -> Object:
    container, is_running = pod["spec"]["containers"][0], phase == "Running"
    mounts = [{key: mount[key] for key in ("name", "mountPath")} for mount in container["volumeMounts"]]
    facts = {key: container[key] for key in ("name", "image", "resources")} | {"volumeMounts": mounts}
    facts |= {"imageID": f"sha256:{'0' * 64}", "containerID": f"containerd://{'0' * 64}", "restartCount": 0}
    return {
        "phase": phase,
        "startTime": _now(),
        "conditions": [{"type": each, "status": str(is_running), "lastTransitionTime": _now()} for each in CONDITIONS],
        "containerStatuses": [facts | {"state": state, "ready": is_running, "started": is_running}],
    }
