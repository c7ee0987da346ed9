"""A cluster with the real operator in it, and what a test does to both."""

import asyncio
from contextlib import asynccontextmanager, suppress
from itertools import count

from prometheus_client import CollectorRegistry

from sandboxrun import kube
from sandboxrun.common.constants import CANARY, SANDBOX_LABEL
from sandboxrun.controllers.replica import Replica
from sandboxrun.controllers.settings import Settings
from sandboxrun.core.names import USE_LABEL
from sandboxrun.core.sandbox.canary import CANARY_LABELS
from sandboxrun.core.sandbox.ownership import pool_uid_of
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import monotonic
from sandboxrun.kube.connector import Connector
from sandboxrun.kube.reflector import Reflector
from tests.controllers.fakes.api_server import ApiServer, InMemoryApi
from tests.controllers.fakes.loop import Process
from tests.controllers.fakes.node import Node
from tests.unit.samples import LANGUAGES

SYSTEM, TEAM, LEASE = "sandboxrun-system", "team", "sandboxrun-operator"


async def until(probe, seconds=60):
    """Returns the probe's first true value. The seconds are virtual, so a limit here is exact on any machine."""
    began = monotonic()
    while not (found := probe()):
        assert monotonic() - began < seconds, f"not within {seconds} s"
        await asyncio.sleep(max(0.005, (monotonic() - began) / 50))
    return found


class Operator(Connector):
    """One replica in a process of its own. Reflectors stand in for kopf, which needs real sockets."""

    def __init__(self, cluster, name, **flags):
        self.name, self.registry, self._cluster = name, CollectorRegistry(), cluster
        self._terminated, self._process = asyncio.Event(), Process()
        self.freeze, self.thaw = self._process.freeze, self._process.thaw
        defaults = {"lease": LEASE, "watch_namespace": [], "tekton": False, "proxy": False, "spare_busy_pods": True}
        settings = Settings(SYSTEM, name, runner_image="runner", log_level="info", **defaults | flags)
        self.exit = self._process.start(self._run(settings))

    async def _run(self, settings):
        await Replica(settings, self, self.registry).run()
        asyncio.get_running_loop().call_soon(self.freeze)

    def api(self, connections):
        return InMemoryApi(self._cluster.server)

    def execs(self):
        return self._cluster.node

    async def watch(self, caches, namespaces, health, stopping):
        watches = asyncio.gather(*(Reflector(self.api(1), cache, health).run_forever() for cache in caches))
        watches.add_done_callback(asyncio.Future.exception)
        await self._terminated.wait()
        stopping.set()
        await watches

    def terminate(self):
        self._terminated.set()


class Handle:
    """An object that a test created. It reads the store directly, so that no fault hides anything from the test."""

    def __init__(self, store, resource, stored):
        self._store, self._resource, self._created = store, resource, stored
        self.uid, self.name, self.namespace = uid_of(stored), stored["metadata"]["name"], namespace_of(stored)

    def __repr__(self):
        return f"{self.name}: {self.status}"

    @property
    def stored(self):
        return self._store.current(self._resource, self._created)

    @property
    def status(self):
        return (self.stored or {}).get("status", {})

    @property
    def pod(self):
        return self._store.get(kube.PODS, self.namespace, self.status["sandbox"]["podName"])

    def edit(self, **spec):
        self._store.edit(self._resource, self._created, spec=spec)

    def delete(self):
        self._store.remove(self._resource, self._created)

    async def reaches(self, seconds=60, **fields):
        with suppress(AssertionError):
            return await until(lambda: fields.items() <= self.status.items() and self.status, seconds)
        raise AssertionError(f"{fields} not within {seconds} s. {self}")

    async def ending(self, seconds=60):
        with suppress(AssertionError):
            return await until(lambda: "completionTime" in self.status and self.status, seconds)
        raise AssertionError(f"no ending within {seconds} s. {self}")

    async def output(self, seconds=60):
        status = await self.ending(seconds)
        assert status["reason"] == "Completed", status["message"]
        return status["stdout"]


class Cluster:
    def __init__(self):
        self.server = ApiServer()
        self.store, self.fault, self.node = self.server.store, self.server.fault, Node(self.server)
        self.operators, self._numbers = [], count(1)
        self.create(kube.RUNTIME_CLASSES, "gvisor", "")
        self.create(kube.SERVICES, CANARY, SYSTEM, clusterIP="10.96.0.7")
        canary = {"metadata": {"name": CANARY, "labels": CANARY_LABELS}, "spec": {"containers": []}}
        self.store.create(kube.PODS, SYSTEM, canary)
        self.default_class = self.sandbox_class("default")

    def create(self, resource, name=None, namespace=TEAM, stamped_at=None, **spec):
        manifest = {"metadata": {"name": name or f"{resource.plural}-{next(self._numbers)}"}, "spec": spec}
        return Handle(self.store, resource, self.store.create(resource, namespace, manifest, stamped_at))

    def sandbox_class(self, name, **spec):
        return self.create(kube.CLASSES, name, "", runtimeClassName="gvisor", languages=LANGUAGES, **spec)

    def run(self, code="print done", **spec):
        return self.create(kube.RUNS, code=code, **spec)

    def workload(self, resource, code="print done", **spec):
        """A run or a session, for tests that treat both alike."""
        return self.run(code, **spec) if resource == kube.RUNS else self.create(resource, **spec)

    def env_from_config_map(self):
        """A run's `env` that the operator must read from a ConfigMap."""
        manifest = {"metadata": {"name": "settings", "labels": {USE_LABEL: "read"}}, "data": {"key": "value"}}
        self.store.create(kube.Resource("", "v1", "configmaps"), TEAM, manifest)
        return [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "key"}}}]

    async def session(self, **spec):
        await (session := self.create(kube.SESSIONS, **spec)).reaches(phase="Ready")
        return session

    async def pool(self, replicas=1, **spec):
        await self.full(pool := self.create(kube.POOLS, replicas=replicas, **spec))
        return pool

    async def full(self, pool):
        """Waits until the pool is full and the operator is quiet. Returns the UIDs of the pool's Pods."""
        await asyncio.sleep(1)
        await pool.reaches(readyReplicas=pool.stored["spec"]["replicas"], replicas=pool.stored["spec"]["replicas"])
        await asyncio.sleep(1)
        return {uid_of(pod) for pod in self.warm_pods(pool)}

    def pods(self, namespace=""):
        return self.store.list(kube.PODS, namespace, SANDBOX_LABEL)

    def warm_pods(self, pool):
        pods = (pod for pod in self.pods() if pool_uid_of(pod) == pool.uid)
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def started(self, runs):
        """These runs in the order in which their code started, once for each start."""
        by_uid = {run.uid: run for run in runs}
        return [by_uid[uid] for uid in self.node.starts if uid in by_uid]

    def lease_holder(self, name=LEASE):
        return (self.store.get(kube.LEASES, SYSTEM, name) or {}).get("spec", {}).get("holderIdentity")

    @property
    def leader(self):
        return next((operator for operator in self.operators if operator.name == self.lease_holder()), None)

    def start_operator(self, **flags):
        self.operators.append(Operator(self, f"operator-{next(self._numbers)}", **flags))
        return self.operators[-1]

    @asynccontextmanager
    async def operator_killed(self):
        """The leader dies without a word. A new replica starts after the block, and waits for the Lease to expire."""
        self.leader.freeze()
        yield
        self.start_operator()
