"""Runs the workload beside the faults, and counts what came of it."""

import itertools
import sys
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from random import Random
from threading import Event

from cluster.provider import Provider
from dev import replicas
from sandboxrun.common.constants import MIB, Object
from soak.faults import Faults
from soak.tenants import Tenant
from soak.workload import Task

TENANTS, WORKERS_EACH = 3, 2
PAUSE_SECONDS = 4
BAD = ("double start", "wrong result", "no ending")
UNPROVOKED = "failed without a fault of its own"
# An honest failure breaks no promise, but more than a few would make the product useless.
MOST_UNPROVOKED_SHARE = 0.02
MOST_GROWTH_MEBIBYTES = 10


@dataclass
class Outcome:
    verdicts: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    oddities: list[str] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    # The leader's resident size, from the last fault that could restart it.
    mebibytes: list[float] = field(default_factory=list)

    def problems(self) -> list[str]:
        found = [f"{self.verdicts[verdict]} with {verdict}" for verdict in BAD if self.verdicts[verdict]]
        if self.verdicts[UNPROVOKED] > 1 + MOST_UNPROVOKED_SHARE * self.verdicts.total():
            found.append(f"{self.verdicts[UNPROVOKED]} {UNPROVOKED}")
        if (growth := self.mebibytes[-1] - self.mebibytes[0]) > MOST_GROWTH_MEBIBYTES:
            found.append(f"the leader grew by {growth:.0f} MiB")
        return found + [f"leaked {name}" for name in self.leaks]


class Trial:
    """One soak. It makes at least `runs` runs, and goes on until each fault has struck `rounds` times."""

    def __init__(self, provider: Provider, seed: int, runs: int, rounds: int, seconds: int) -> None:
        self._provider, self._seed, self._runs, self._rounds = provider, seed, runs, rounds
        self._deadline, self._random = time.monotonic() + seconds, Random(seed)
        name = f"soak-{uuid.uuid4().hex[:8]}"
        self._folder = f"/var/lib/{name}"
        self._tenants = [Tenant(f"{name}-{index}", self._folder) for index in range(TENANTS)]
        self._faults = Faults(provider, self._tenants, self._random)
        self._indexes, self._enough = itertools.count(), Event()
        self._statuses: dict[tuple[Tenant, Task], Object | None] = {}
        self._outcome = Outcome()

    def carry_out(self) -> Outcome:
        self._on_each_node("mkdir", "--mode=777", self._folder)
        try:
            for tenant in self._tenants:
                tenant.set_up()
            with ThreadPoolExecutor(TENANTS * WORKERS_EACH) as pool:
                workers = [pool.submit(self._work, tenant) for tenant in self._tenants * WORKERS_EACH]
                try:
                    self._break_things()
                finally:
                    self._enough.set()
            for worker in workers:
                worker.result()
            self._outcome.leaks = [name for tenant in self._tenants for name in tenant.leaks()]
            self._judge()
        finally:
            for tenant in self._tenants:
                tenant.tear_down()
            self._on_each_node("rm", "-r", self._folder)
        replicas.await_rollout()
        return self._outcome

    def _on_each_node(self, *command: str) -> str:
        return "".join(self._provider.enter(*command, node=node) for node in self._provider.nodes())

    def _work(self, tenant: Tenant) -> None:
        while not self._enough.is_set():
            task = Task.draw(self._seed, next(self._indexes))
            self._statuses[tenant, task] = tenant.carry_out(task)

    def _break_things(self) -> None:
        """Injects the faults. In the last part one leader stays alive, since a restart would hide a memory leak."""
        every = self._faults.of_the_leader | self._faults.others
        for _ in range(self._rounds):
            for name in self._random.sample(list(every), len(every)):
                self._strike(name)
        replicas.await_rollout()
        leader, gentle = replicas.leader(), itertools.cycle(self._faults.others)
        wanted = max(self._runs, len(self._statuses) + self._runs // 3)
        while len(self._statuses) < wanted:
            self._strike(next(gentle))
            self._outcome.mebibytes.append(replicas.Scrape(leader).total("process_resident_memory_bytes") / MIB)

    def _strike(self, name: str) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError(f"Only {len(self._statuses)} runs ended in the time given.")
        time.sleep(PAUSE_SECONDS)
        print(f"{len(self._statuses):>5} runs so far: {name}", file=sys.stderr)
        (self._faults.of_the_leader | self._faults.others)[name]()
        self._outcome.faults[name] += 1
        time.sleep(PAUSE_SECONDS)

    def _judge(self) -> None:
        # Each start is a line in a file of the task's name.
        lines = self._on_each_node("find", self._folder, "-type", "f", "-exec", "grep", "-H", "start", "{}", "+")
        starts = Counter(line.rpartition("/")[2].partition(":")[0] for line in lines.splitlines())
        for (tenant, task), status in self._statuses.items():
            verdict = task.judge(status, starts.get(task.name, 0), tenant.was_struck(task, status or {}))
            self._outcome.verdicts[verdict] += 1
            if verdict in (*BAD, UNPROVOKED):
                told = {key: (status or {}).get(key) for key in ("reason", "message", "stdout", "exitCode")}
                self._outcome.oddities.append(f"{verdict}: {task}, {starts.get(task.name, 0)} starts, {told}")
