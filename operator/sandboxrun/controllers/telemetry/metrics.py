"""Prometheus metrics. No label takes a value that a tenant can make up."""

from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from sandboxrun import kube
from sandboxrun.api.quantity import millicores
from sandboxrun.api.run_status import ENDINGS, Phase, Reason
from sandboxrun.controllers.caches import Caches
from sandboxrun.core.run.audit import DELETED
from sandboxrun.core.run.runs import Run, has_ended
from sandboxrun.core.workloads import Workload
from sandboxrun.kube.cache import namespace_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.leader_election import Lease

MAX_NAMESPACES = 500
# No namespace can have this name.
OTHER_NAMESPACES = "_other"
SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
SANDBOXES = ("warm", "cold", "session")


class Metrics(Collector):
    def __init__(self, api: kube.Api, caches: Caches, lease: Lease, registry: CollectorRegistry) -> None:
        self._api, self._caches, self._lease = api, caches, lease
        self._namespaces: set[str] = set()
        self._runs = Counter("sandboxrun_runs", "Ended runs.", ["reason"], registry=registry)
        self._startup = Histogram(
            "sandboxrun_run_startup_seconds",
            "From creation to the code's start.",
            ["sandbox"],
            buckets=SECONDS,
            registry=registry,
        )
        self._run_time = Histogram(
            "sandboxrun_run_duration_seconds", "How long the code ran.", buckets=SECONDS, registry=registry
        )
        self._failed_proofs = Counter(
            "sandboxrun_failed_proofs", "Sandboxes whose isolation could not be proven.", registry=registry
        )
        self._cpu = Counter(
            "sandboxrun_cpu_seconds", "CPU time of ended runs, as they report it.", ["namespace"], registry=registry
        )
        # A series that first shows at 1 has no increase.
        for reason in (*ENDINGS, DELETED):
            self._runs.labels(reason)
        for sandbox in SANDBOXES:
            self._startup.labels(sandbox)
        registry.register(self)

    def note_failure(self, reason: str | None) -> None:
        if reason == Reason.ISOLATION_UNVERIFIED:
            self._failed_proofs.inc()

    def note_ending(self, ended: Run | None) -> None:
        """None for a run that was deleted first."""
        reason = ended.status.reason if ended else None
        self._runs.labels(reason if reason in ENDINGS else DELETED).inc()
        self.note_failure(reason)
        if not (ended and (timing := ended.status.timing) and (sandbox := ended.status.sandbox)):
            return
        kind = "session" if ended.session_name else "warm" if sandbox.warm else "cold"
        self._startup.labels(kind).observe((timing.startup_ms or 0) / 1000)
        # The code can report any usage, so it is held to what our own clock and its limit allow.
        elapsed = ((ended.status.completion_time or now()) - (ended.status.start_time or now())).total_seconds()
        self._run_time.observe(max(0, min((timing.run_ms or 0) / 1000, elapsed)))
        cpu_ms = min(timing.cpu_ms or 0, elapsed * millicores(sandbox.resources.cpu or "1"))
        self._cpu.labels(self._bounded(ended.namespace)).inc(max(0, cpu_ms) / 1000)

    def collect(self) -> Iterator[Metric]:
        leader = GaugeMetricFamily("sandboxrun_leader", "1 while this replica holds the Lease.", labels=["lease"])
        leader.add_metric([self._lease.name], self._lease.is_held())
        yield leader
        requests = CounterMetricFamily(
            "sandboxrun_api_requests", "Calls to the API server. Code 0 had no answer.", labels=["method", "code"]
        )
        for (method, status), count in self._api.requests.items():
            requests.add_metric([method, str(status)], count)
        yield requests
        if self._lease.is_held():
            yield from self._run_gauges()
            yield from self._pool_gauges()

    def _run_gauges(self) -> Iterator[Metric]:
        runs = self._caches.runs.all()
        live = [(Workload(run), run.get("status", {}).get("phase")) for run in runs if not has_ended(run)]
        waiting = [run for run, phase in live if phase != Phase.RUNNING]
        queued = Tally(self._bounded(run.namespace) for run in waiting)
        yield _by_namespace("sandboxrun_queued_runs", "Runs whose code has yet to start.", queued)
        oldest = max(((now() - run.created_at).total_seconds() for run in waiting), default=0)
        yield GaugeMetricFamily("sandboxrun_oldest_queued_run_seconds", "The age of the oldest of them.", oldest)
        yield GaugeMetricFamily("sandboxrun_running_runs", "Runs whose code is running.", len(live) - len(waiting))
        yield GaugeMetricFamily("sandboxrun_stored_runs", "Runs in etcd, ended or not.", len(runs))

    def _pool_gauges(self) -> Iterator[Metric]:
        wanted, ready = Tally[str](), Tally[str]()
        for pool in self._caches.pools.all():
            namespace = self._bounded(namespace_of(pool))
            wanted[namespace] += pool["spec"]["replicas"]
            ready[namespace] += pool.get("status", {}).get("readyReplicas", 0)
        yield _by_namespace("sandboxrun_pool_wanted_pods", "Warm Pods that pools ask for.", wanted)
        yield _by_namespace("sandboxrun_pool_ready_pods", "Warm Pods that are ready.", ready)
        conditions = (each.get("status", {}).get("conditions", []) for each in self._caches.classes.all())
        unready = sum(any(condition["status"] == "False" for condition in each) for each in conditions)
        yield GaugeMetricFamily("sandboxrun_unready_classes", "Classes that reject every run.", unready)

    def _bounded(self, namespace: str) -> str:
        if len(self._namespaces) < MAX_NAMESPACES:
            self._namespaces.add(namespace)
        return namespace if namespace in self._namespaces else OTHER_NAMESPACES


def _by_namespace(name: str, meaning: str, values: Tally[str]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=["namespace"])
    for namespace, value in values.items():
        family.add_metric([namespace], value)
    return family
