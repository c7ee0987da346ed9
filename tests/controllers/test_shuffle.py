"""Seeded sequences of creates, deletes, stalls and restarts. The promises are checked after every step."""

import asyncio
import os
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from random import Random

import pytest

from sandboxrun import kube
from sandboxrun.api.run_status import NEVER_STARTED
from sandboxrun.core.sandbox.ownership import workload_uid_of
from sandboxrun.core.sandbox.pod_status import has_stopped
from sandboxrun.kube.clock import now
from tests.controllers.fakes.cluster import until

SEEDS = range(int(os.environ.get("SHUFFLE_SEEDS", "16")))
STEPS = 60
NAMESPACES, LIMITED, MAX_PODS = ("team", "limited"), "limited", 3


class Shuffle:
    def __init__(self, cluster, seed):
        self.cluster, self.random, self.faults = cluster, Random(seed), ExitStack()
        self.runs, self.sessions, self.endings = [], [], {}
        # The UIDs of workloads that the test itself harmed, by a delete, a cancel, a suspend or the loss of a Pod.
        self.harmed = set()
        self.pools = [cluster.create(kube.POOLS, namespace=namespace, replicas=2) for namespace in NAMESPACES]
        cluster.default_class.edit(namespaces=[{"name": LIMITED, "maxPods": MAX_PODS}, {"name": "*"}])
        cluster.server.latency = lambda: self.random.choice([0.001, 0.001, 0.003, 0.01, 0.04])
        cluster.node.quotas[NAMESPACES[0]] = 20 * 512
        cluster.start_operator()

    def pick(self, handles):
        live = [each for each in handles if each.stored and "completionTime" not in each.status]
        return self.random.choice(live) if live else None

    async def create_runs(self):
        session = self.pick(self.sessions) if self.random.random() < 0.5 else None
        where = {"sessionName": session.name, "namespace": session.namespace} if session else {}
        for _ in range(self.random.randint(1, 4)):
            code = f"print {len(self.runs)}; sleep {self.random.choice([0, 0, 0.05, 2])}"
            spec = {"namespace": self.random.choice(NAMESPACES), "timeoutSeconds": 3} | where
            stamped_at = now() - timedelta(seconds=self.random.choice([0, 0, 1]))
            self.runs.append(run := self.cluster.run(code, stamped_at=stamped_at, **spec))
            run.session = session
            await asyncio.sleep(self.random.choice([0, 0.005, 0.02]))

    def create_session(self):
        storage = self.random.choice([{}, {"storage": {"size": "1Gi"}}])
        self.sessions.append(self.cluster.create(kube.SESSIONS, idleTimeoutSeconds=3600, **storage))

    def delete(self):
        if victim := self.pick(self.runs if self.random.random() < 0.8 else self.sessions):
            self.harmed.add(victim.uid)
            victim.delete()

    def cancel(self):
        if run := self.pick(self.runs):
            self.harmed.add(run.uid)
            run.edit(cancel=True)

    def suspend_or_resume(self):
        if (session := self.pick(self.sessions)) and "storage" in session.stored["spec"]:
            self.harmed.add(session.uid)
            session.edit(suspend=not session.stored["spec"].get("suspend"))

    def lose_pod(self):
        if pods := self.cluster.pods():
            pod = self.random.choice(pods)
            self.harmed |= {pod["metadata"]["uid"], workload_uid_of(pod)}
            self.cluster.store.delete(kube.PODS, pod)

    def scale_pool(self):
        self.random.choice(self.pools).edit(replicas=self.random.randint(0, 3))

    def stall(self):
        verb = self.random.choice([None, "WATCH", "PATCH", "POST", "GET", "DELETE"])
        resource = verb and self.random.choice([None, kube.RUNS, kube.PODS, kube.SESSIONS])
        fault = {"status": self.random.choice([None, None, 0, 429, 500, 503]), "on_answer": self.random.random() < 0.4}
        self.faults.enter_context(self.cluster.fault(verb, resource, **fault))

    def mend(self):
        self.faults.close()

    def restart(self):
        if leader := self.cluster.leader:
            self.random.choice([leader.freeze, leader.terminate])()
            self.cluster.start_operator()

    async def step(self):
        weights = {self.create_runs: 6, self.create_session: 1, self.delete: 2, self.cancel: 1, self.lose_pod: 0.5}
        weights |= {self.suspend_or_resume: 0.5, self.scale_pool: 0.5, self.stall: 2, self.mend: 4, self.restart: 0.5}
        if under_way := self.random.choices(list(weights), list(weights.values()))[0]():
            await under_way
        await asyncio.sleep(self.random.choice([0, 0.002, 0.01, 0.05, 0.5, 2, 5]))

    def check_promises(self):
        starts = Counter(self.cluster.node.starts)
        assert max(starts.values(), default=1) == 1, "code started twice"
        assert sum(not has_stopped(pod) for pod in self.cluster.pods(LIMITED)) <= MAX_PODS
        for number, run in enumerate(self.runs):
            if "completionTime" in (status := run.status):
                self.check_ending(run, status, f"{number}\n", started=run.uid in starts)
        for session in self.sessions:
            if session.status.get("phase") == "Ended":
                assert self.is_harmed(session), session

    def check_ending(self, run, status, stdout, *, started):
        ending = status["reason"], status["stdout"], status["completionTime"]
        assert self.endings.setdefault(run.uid, ending) == ending, "an ending changed"
        if status["reason"] == "Completed":
            assert (started, status["stdout"]) == (True, stdout), run
        else:
            assert self.is_harmed(run) or (run.session and self.is_harmed(run.session)), run
        assert not started or ("startTime" in status and status["reason"] not in NEVER_STARTED), run

    def is_harmed(self, workload):
        return bool({workload.uid, workload.status.get("sandbox", {}).get("podUID")} & self.harmed)


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_promises_hold_in_any_order_of_events(cluster, seed):
    shuffle = Shuffle(cluster, seed)
    with shuffle.faults:
        for _ in range(STEPS):
            await shuffle.step()
            shuffle.check_promises()
    # As the Deployment would, for replicas that exited.
    cluster.start_operator()
    for session in shuffle.sessions:
        session.edit(suspend=None)
    await until(lambda: not shuffle.pick(shuffle.runs), 300)
    shuffle.check_promises()
    completed = sum(reason == "Completed" for reason, *_ in shuffle.endings.values())
    assert completed >= 10, "the sequence harmed nearly every run, and so shows little"
    for each in (*shuffle.sessions, *shuffle.pools):
        each.delete()
    await until(lambda: not cluster.pods() and not cluster.store.list(kube.CLAIMS))
