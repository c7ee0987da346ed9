"""What a cluster does beside its API server: it starts and stops Pods, collects garbage, and keeps quotas."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

from sandboxrun import kube
from sandboxrun.kube.cache import uid_of
from sandboxrun.kube.exec import CONNECT_TIMEOUT_SECONDS, ExecError
from tests.controllers.fakes.api_server import Request
from tests.controllers.fakes.loop import spawn
from tests.controllers.fakes.runner import Connection, ScriptedRunner
from tests.controllers.fakes.store import StatusError

NODE = "node"
START_SECONDS, STOP_SECONDS, COLLECTION_SECONDS = 1, 0.5, 0.1


def memory_of(pod):
    """In MiB."""
    return int(pod["spec"]["containers"][0]["resources"]["limits"]["memory"].removesuffix("Ki")) // 1024


class Node:
    def __init__(self, server):
        self._server, self._store = server, server.store
        # By Pod UID, while the container runs.
        self.runners = {}
        # The run UID of each start of code, in order.
        self.starts = []
        self.signals = defaultdict(asyncio.Event)
        # Kinds of frame that never reach a runner.
        # The error of each snapshot so far, and of the next.
        self.saves, self.save_error, self.image_id = [], "", "id"
        self.lost_frames = set()
        self.exec_seconds = 0
        # False stands for the runner of an older release.
        self.runners_isolate = True
        # By namespace: a ResourceQuota on memory, in MiB.
        self.quotas = {}
        status = {"capacity": {"cpu": "2"}, "nodeInfo": {"bootID": "host"}}
        self._store.create(kube.NODES, "", {"metadata": {"name": NODE}, "status": status})
        server.checks.append(self._check_quota)
        self._store.listeners[kube.PODS.plural].append(self._on_pod)
        for owners in (kube.RUNS, kube.SESSIONS, kube.POOLS):
            self._store.listeners[owners.plural].append(lambda old, new: new or spawn(self._collect(uid_of(old))))

    def signal(self, name):
        self.signals[name].set()

    def stop_container(self, pod, exit_code, reason="Error"):
        if runner := self.runners.pop(uid_of(pod), None):
            runner.stop()
            self._report(pod, "Failed", {"running": None, "terminated": {"exitCode": exit_code, "reason": reason}})

    def _report(self, pod, phase, state):
        state = {key: value for key, value in state.items() if value is not None}
        container = {
            "name": pod["spec"]["containers"][0]["name"],
            "image": "image",
            "imageID": self.image_id,
            "state": state,
        }
        self._store.edit(kube.PODS, pod, status={"phase": phase, "containerStatuses": [container]})

    def _on_pod(self, old, new):
        if not old and "runtimeClassName" in new["spec"]:
            spawn(self._start(new))
        elif not new or ("deletionTimestamp" in new["metadata"] and "deletionTimestamp" not in old["metadata"]):
            spawn(self._stop(old))

    async def _start(self, pod):
        self._store.edit(kube.PODS, pod, spec={"nodeName": NODE})
        await asyncio.sleep(START_SECONDS)
        if (pod := self._store.current(kube.PODS, pod)) and "deletionTimestamp" not in pod["metadata"]:
            self.runners[uid_of(pod)] = ScriptedRunner(self, pod)
            self._report(pod, "Running", {"running": {}})

    async def _stop(self, pod):
        await asyncio.sleep(STOP_SECONDS)
        self.stop_container(pod, 143)
        self._store.remove(kube.PODS, pod)

    async def _collect(self, owner_uid):
        await asyncio.sleep(COLLECTION_SECONDS)
        for resource in (kube.PODS, kube.CLAIMS):
            for stored in self._store.list(resource):
                if any(owner["uid"] == owner_uid for owner in stored["metadata"].get("ownerReferences", [])):
                    self._store.delete(resource, stored)

    def _check_quota(self, request):
        if (request.verb, request.plural) != ("POST", "pods") or request.namespace not in self.quotas:
            return
        pods = self._store.list(kube.PODS, request.namespace)
        used = sum(memory_of(pod) for pod in pods if pod.get("status", {}).get("phase") != "Failed")
        amounts = {"requested": memory_of(request.body), "used": used, "limited": self.quotas[request.namespace]}
        if amounts["requested"] + used > amounts["limited"]:
            detail = ", ".join(f"{word}: limits.memory={amount}Mi" for word, amount in amounts.items())
            raise StatusError(403, f"pods is forbidden: exceeded quota: team, {detail}")

    @asynccontextmanager
    async def open(self, namespace, pod_name, _container, _command):
        """Stands in for `ExecClient.open`."""
        self._server.requests.append(request := Request("EXEC", "pods", namespace, pod_name))
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                await asyncio.sleep(self.exec_seconds)
                await self._server.travel(request)
        except TimeoutError as error:
            raise ExecError.unanswered(error) from None
        except StatusError as error:
            raise ExecError.refused(error.status) if error.status else ExecError.unanswered(OSError()) from None
        pod = self._store.get(kube.PODS, namespace, pod_name)
        if not (runner := pod and self.runners.get(uid_of(pod))):
            raise ExecError.refused(500 if pod else 404)

        async def travel():
            try:
                await self._server.travel(request)
            except StatusError:
                return False
            return True

        connection = Connection(runner, travel)
        try:
            yield connection
        finally:
            connection.close()
