"""A lean client for timing: requests on open connections, and watches that are open beforehand."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import aiohttp
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import load_kube_config

from cluster.provider import Provider
from sandboxrun import kube
from sandboxrun.common.constants import API_VERSION, Object

NAMESPACES = kube.Resource("", "v1", "namespaces")
PATIENCE_SECONDS = 300


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Watch:
    """The latest version of each object, by name."""

    def __init__(self, lines: aiohttp.StreamReader) -> None:
        self.objects: dict[str, Object] = {}
        self._changed = asyncio.Condition()
        self.task = asyncio.create_task(self._follow(lines))

    async def until(self, condition: Callable[[], object]) -> None:
        async with asyncio.timeout(PATIENCE_SECONDS), self._changed:
            await self._changed.wait_for(condition)

    async def status(self, name: str, condition: Callable[[Object], object]) -> Object:
        await self.until(lambda: condition(self.objects.get(name, {}).get("status", {})))
        status: Object = self.objects[name]["status"]
        return status

    async def _follow(self, lines: aiohttp.StreamReader) -> None:
        async for line in lines:
            event = json.loads(line)
            name = event["object"]["metadata"]["name"]
            self.objects[name] = event["object"]
            if event["type"] == "DELETED":
                del self.objects[name]
            async with self._changed:
                self._changed.notify_all()


class Bench:
    """A temporary namespace for measurements, with watches on its runs and Pods."""

    runs: Watch
    pods: Watch

    def __init__(self, provider: Provider, configuration: Configuration) -> None:
        self.provider, self.configuration, self.namespace = provider, configuration, unique("bench")
        self.api, self._raw = kube.Api(configuration), ApiClient(configuration)
        self._watches: list[Watch] = []

    @classmethod
    @asynccontextmanager
    async def open(cls, provider: Provider) -> AsyncIterator["Bench"]:
        configuration = Configuration()
        await load_kube_config(str(provider.kubeconfig), client_configuration=configuration)
        configuration.disable_strict_ssl_verification = True
        configuration.client_session_kwargs = {"trust_env": False}
        bench = cls(provider, configuration)
        namespace = await bench.api.create(NAMESPACES, "", {"metadata": {"name": bench.namespace}})
        try:
            bench.runs, bench.pods = await bench.watch(kube.RUNS), await bench.watch(kube.PODS)
            yield bench
        finally:
            await bench.api.delete(NAMESPACES, namespace)
            for watch in bench._watches:
                watch.task.cancel()
            await bench.api.close()
            await bench._raw.close()

    @asynccontextmanager
    async def existing(self, resource: kube.Resource, kind: str, spec: Object, namespace: str) -> AsyncIterator[str]:
        """Creates an object for the length of the block, and yields its name."""
        name, version = unique("bench"), "/".join(filter(None, [resource.group, resource.version]))
        manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        stored = await self.api.create(resource, namespace, manifest)
        try:
            yield name
        finally:
            await self.api.delete(resource, stored)

    def session(self, spec: Object, namespace: str = "") -> AbstractAsyncContextManager[str]:
        return self.existing(kube.SESSIONS, "SandboxSession", spec, namespace or self.namespace)

    def unwatched_namespace(self) -> AbstractAsyncContextManager[str]:
        return self.existing(NAMESPACES, "Namespace", {}, "")

    async def submit(self, namespace: str, spec: Object) -> str:
        name = unique("run")
        manifest = {"apiVersion": API_VERSION, "kind": "SandboxRun", "metadata": {"name": name}, "spec": spec}
        await self.api.create(kube.RUNS, namespace, manifest)
        return name

    async def watch(self, resource: kube.Resource) -> Watch:
        response = await self._get(resource.path(self.namespace), [("watch", "true"), ("timeoutSeconds", "3600")])
        self._watches.append(Watch(response.content))
        return self._watches[-1]

    async def read_log(self, pod: str) -> str:
        return await (await self._get(f"{kube.PODS.path(self.namespace, pod)}/log", [])).text()

    async def run(self, spec: Object) -> tuple[float, Object]:
        """Returns the seconds from the create request until the watch delivers the ending, and the final status."""
        began = time.perf_counter()
        name = await self.submit(self.namespace, spec)
        status = await self.runs.status(name, lambda status: "completionTime" in status)
        return time.perf_counter() - began, status

    async def timed_run(self, spec: Object, stdout: str) -> float:
        seconds, status = await self.run(spec)
        if status["stdout"] != stdout:
            raise RuntimeError(f"A run went wrong: {status['message']} {status['stderr']}")
        return seconds

    async def settle(self) -> None:
        """Waits until all Pods are gone, so that no sample pays for the removal of an earlier one's Pod."""
        await self.pods.until(lambda: not self.pods.objects)

    async def _get(self, path: str, query: list[tuple[str, str]]) -> aiohttp.ClientResponse:
        request = await self._raw.param_serialize("GET", path, query_params=query, auth_settings=["BearerToken"])
        response: aiohttp.ClientResponse = (await self._raw.call_api(*request, _request_timeout=3600)).response
        response.raise_for_status()
        return response
