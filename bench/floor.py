"""The API server's own cost of a run: create an object, patch its status twice, and see that on a watch."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.client import Bench, Watch, unique
from cluster.shell import run
from dev.generators.crds import build_crd
from sandboxrun import kube
from sandboxrun.api.kinds import RUN
from sandboxrun.common.constants import GROUP, VERSION, Object

CRDS = kube.Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions")
# A run's schema in a group that no operator watches.
TWINS = kube.Resource(f"bench.{GROUP}", VERSION, "floors")


def _running(ending: Object) -> Object:
    return {key: ending[key] for key in ("conditions", "sandbox", "limits", "startTime")} | {"phase": "Running"}


class Floor:
    def __init__(self, bench: Bench, watch: Watch) -> None:
        self._bench, self._watch = bench, watch

    @classmethod
    @asynccontextmanager
    async def open(cls, bench: Bench) -> AsyncIterator["Floor"]:
        crd = build_crd(RUN)
        crd["metadata"] = {"name": f"{TWINS.plural}.{TWINS.group}"}
        crd["spec"] |= {"group": TWINS.group, "names": {"kind": "Floor", "plural": TWINS.plural}}
        stored = await bench.api.apply(CRDS, crd)
        try:
            run("kubectl", "wait", "--for=condition=Established", f"crd/{crd['metadata']['name']}")
            # The first request starts the kind's watch cache. The API server delays creates for a new CRD's first 5 s.
            run("kubectl", "get", crd["metadata"]["name"])
            await asyncio.sleep(5)
            yield cls(bench, await bench.watch(TWINS))
        finally:
            await bench.api.delete(CRDS, stored)

    async def in_namespace_of(self, bench: Bench) -> "Floor":
        return Floor(bench, await bench.watch(TWINS))

    async def write(self, spec: Object, ending: Object) -> None:
        """Makes a run's three writes without waiting for the watch, to measure a rate."""
        stored = await self._create(unique("floor"), spec)
        for status in (_running(ending), ending):
            stored = await self._bench.api.patch(TWINS, stored, {"/status": status}, "/status")

    async def _create(self, name: str, spec: Object) -> Object:
        manifest = {"apiVersion": f"{TWINS.group}/{VERSION}", "kind": "Floor", "metadata": {"name": name}, "spec": spec}
        return await self._bench.api.create(TWINS, self._bench.namespace, manifest)

    async def timed(self, spec: Object, ending: Object) -> float:
        api, name = self._bench.api, unique("floor")
        began = time.perf_counter()
        stored = await self._create(name, spec)
        stored = await api.patch(TWINS, stored, {"/status": _running(ending)}, "/status")
        # The watch may deliver the ending before its writer has the answer, as it may for a run.
        last_write = asyncio.create_task(api.patch(TWINS, stored, {"/status": ending}, "/status"))
        await self._watch.status(name, lambda status: "completionTime" in status)
        seconds = time.perf_counter() - began
        await last_write
        return seconds
