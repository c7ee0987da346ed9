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
from dev import images, replicas
from sandboxrun.common.constants import MIB, Object
from soak.entrance import GATEWAY, Entrance
from soak.faults import Faults
from soak.tenants import Tenant
from soak.workload import CUT_OFF, UNPROVOKED, Task

TENANTS, WORKERS_EACH = 3, 2
# The pause before and after each fault. In the last part it is longer, so that a snapshot fits between two cuts.
PAUSE_SECONDS, LAST_PAUSE_SECONDS = 4, 9
BAD = ("double start", "wrong result", "no ending")
# An honest failure breaks no promise, but more than a few would make the product useless.
MOST_UNPROVOKED_SHARE = 0.02
MOST_GROWTH_MEBIBYTES = 10
# Memory has levelled off if it grows by no more than this in the later half of a long series of samples.
MOST_LATE_GROWTH_MEBIBYTES, LONG_SERIES = 2, 100


@dataclass
class Outcome:
    verdicts: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    oddities: list[str] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    # The number of right results in each place.
    right: Counter[str] = field(default_factory=Counter)
    # The resident sizes of the leader and the gateway, from the last fault that could restart them.
    mebibytes: dict[str, list[float]] = field(default_factory=dict)

    def problems(self) -> list[str]:
        found = [f"{self.verdicts[verdict]} with {verdict}" for verdict in BAD if self.verdicts[verdict]]
        for verdict in (UNPROVOKED, CUT_OFF):
            if self.verdicts[verdict] > 1 + MOST_UNPROVOKED_SHARE * self.verdicts.total():
                found.append(f"{self.verdicts[verdict]} {verdict}")
        for program, sizes in self.mebibytes.items():
            if (growth := sizes[-1] - sizes[0]) > MOST_GROWTH_MEBIBYTES:
                found.append(f"the {program} grew by {growth:.0f} MiB")
            if len(sizes) >= LONG_SERIES and sizes[-1] - sizes[len(sizes) // 2] > MOST_LATE_GROWTH_MEBIBYTES:
                found.append(f"the {program}'s memory did not level off")
        return found + [f"leaked {name}" for name in self.leaks]


class Trial:
    """One soak. It makes at least `runs` runs, and goes on until each fault has struck `rounds` times."""

    def __init__(self, provider: Provider, seed: int, runs: int, rounds: int, seconds: int) -> None:
        self._provider, self._seed, self._runs, self._rounds = provider, seed, runs, rounds
        self._deadline, self._random = time.monotonic() + seconds, Random(seed)
        name = f"soak-{uuid.uuid4().hex[:8]}"
        self._folder = f"/var/lib/{name}"
        self._entrance = Entrance()
        image = images.STOCK_IMAGE.reference(images.registry_of(provider))
        self._tenants = [Tenant(f"{name}-{index}", self._folder, self._entrance, image) for index in range(TENANTS)]
        self._faults = Faults(provider, self._tenants, self._entrance, self._random)
        self._indexes, self._enough = itertools.count(), Event()
        self._statuses: dict[tuple[Tenant, Task], Object | None] = {}
        self._outcome = Outcome()

    def carry_out(self) -> Outcome:
        images.deliver(self._provider, images.STOCK_IMAGE)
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
            self._outcome.leaks += [name for tenant in self._tenants for name in tenant.leaks()]
            self._judge()
        finally:
            self._entrance.close()
            for tenant in self._tenants:
                tenant.tear_down()
            self._on_each_node("rm", "-r", self._folder)
        replicas.await_rollout()
        replicas.await_rollout(GATEWAY)
        return self._outcome

    def _on_each_node(self, *command: str) -> str:
        return "".join(self._provider.enter(*command, node=node) for node in self._provider.nodes())

    def _work(self, tenant: Tenant) -> None:
        while not self._enough.is_set():
            task = Task.draw(self._seed, next(self._indexes))
            self._statuses[tenant, task] = tenant.carry_out(task)

    def _break_things(self) -> None:
        """Injects the faults. In the last part nothing of ours is killed, since a restart would hide a memory leak."""
        every = self._faults.restarting | self._faults.others
        for _ in range(self._rounds):
            for name in self._random.sample(list(every), len(every)):
                self._strike(name, PAUSE_SECONDS)
        replicas.await_rollout()
        watched = {"leader": replicas.leader(), "gateway": self._entrance.replica().removeprefix("pod/")}
        gentle = self._faults.in_turn()
        wanted = max(self._runs, len(self._statuses) + self._runs // 3)
        while len(self._statuses) < wanted:
            self._strike(next(gentle), LAST_PAUSE_SECONDS)
            # The leader caches every stored run and session, so its memory can level off only if their number does.
            self._outcome.leaks += [name for tenant in self._tenants for name in tenant.delete_old()]
            for program, pod in watched.items():
                size = replicas.Scrape(pod).total("process_resident_memory_bytes") / MIB
                self._outcome.mebibytes.setdefault(program, []).append(size)

    def _strike(self, name: str, pause_seconds: int) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError(f"Only {len(self._statuses)} runs ended in the time given.")
        time.sleep(pause_seconds)
        print(f"{len(self._statuses):>5} runs so far: {name}", file=sys.stderr)
        (self._faults.restarting | self._faults.others)[name]()
        self._outcome.faults[name] += 1
        time.sleep(pause_seconds)

    def _judge(self) -> None:
        # Each start is a line in a file of the task's name.
        lines = self._on_each_node("find", self._folder, "-type", "f", "-exec", "grep", "-H", "start", "{}", "+")
        starts = Counter(line.rpartition("/")[2].partition(":")[0] for line in lines.splitlines())
        for (tenant, task), status in self._statuses.items():
            verdict = task.judge(status, starts.get(task.name, 0), tenant.was_struck(task, status or {}))
            self._outcome.verdicts[verdict] += 1
            self._outcome.right[task.place] += verdict == "right result"
            if verdict in (*BAD, UNPROVOKED):
                told = {key: (status or {}).get(key) for key in ("reason", "message", "stdout", "exitCode", "failures")}
                self._outcome.oddities.append(f"{verdict}: {task}, {starts.get(task.name, 0)} starts, {told}")
