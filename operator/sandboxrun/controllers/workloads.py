"""What the leader remembers of each workload beyond the API. Losing it in a crash costs only time."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, TypeVar

from sandboxrun.api.network import DeniedHost
from sandboxrun.common.constants import Object
from sandboxrun.controllers.sandbox.runner_connection import RunnerConnection
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.controllers.scheduling.scheduler import Scheduler
from sandboxrun.core.run.lifecycle import Planned
from sandboxrun.core.run.runs import Run
from sandboxrun.core.scheduling.queue import Entry
from sandboxrun.core.session.plans import SessionPlan
from sandboxrun.core.workloads import Workload
from sandboxrun.kube.cache import Cache, uid_of
from sandboxrun.kube.clock import now


@dataclass
class WorkloadState:
    entry: Entry
    # The workload's own Pod. A run in a session has none.
    pod_uid: str = ""
    # The hosts that the proxy refused.
    denials: dict[str, DeniedHost] = field(default_factory=dict)
    # Polls the Pod that a run's `cancelWithPod` names, and ends when that Pod does.
    cancel_poll: asyncio.Task[None] | None = None


@dataclass
class RunState(WorkloadState):
    # The run's latest version, which has parsed its spec and status once.
    run: Run | None = None
    planned: Planned | None = None
    # Whether an earlier leader may have sent the code.
    resumed: bool = False
    # In a session: whether it is this run's turn. It stays so until the run has ended or is deleted.
    has_turn: bool = False
    # In a session: the connection to its runner, kept here so that the run's output outlasts the session.
    runner: RunnerConnection | None = None


@dataclass
class SessionState(WorkloadState):
    plan: SessionPlan | None = None
    last_active: datetime = field(default_factory=now)
    was_active: bool = False
    # Until when the deletion of its Pod waits for the result of a run.
    deletion_due: datetime | None = None


State = TypeVar("State", bound=WorkloadState)


class States(Generic[State]):
    """The states of one kind of workload."""

    def __init__(
        self,
        new_state: Callable[[Entry], State],
        workloads: Cache,
        owner_uid_of: Callable[[Object], str],
        pods: Cache,
        scheduler: Scheduler,
        sandboxes: Sandboxes,
    ) -> None:
        self._new_state, self._owner_uid_of = new_state, owner_uid_of
        self._scheduler, self._sandboxes = scheduler, sandboxes
        self._states: dict[str, State] = {}
        workloads.listeners.append(self._on_workload)
        pods.listeners.append(self._on_pod)

    def get(self, uid: str) -> State | None:
        return self._states.get(uid)

    def of(self, workload: Workload) -> State:
        """The first call must come from the watch event: reconciles run concurrently, and would lose creation order."""
        if workload.uid not in self._states:
            entry = Entry(workload.uid, workload.namespace, workload.class_name, workload.rank, now())
            self._states[workload.uid] = self._new_state(entry)
        return self._states[workload.uid]

    def bind_pod(self, state: State, pod_uid: str) -> None:
        if state.pod_uid != pod_uid:
            self._sandboxes.forget(state.pod_uid)
            state.pod_uid = pod_uid

    def drop(self, uid: str) -> None:
        """Frees all that the workload holds. Only its own reconcile may call this, so no step is still using it."""
        if state := self._states.pop(uid, None):
            self._scheduler.release(state.entry)
            self._sandboxes.forget(state.pod_uid)
            if state.cancel_poll:
                state.cancel_poll.cancel()

    def _on_workload(self, old: Object | None, new: Object | None) -> None:
        """Takes a deleted workload out of the queue at once, since its reconcile may be stuck in a request."""
        if old and not new and (state := self._states.get(uid_of(old))):
            self._scheduler.release(state.entry)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        """Closes the channel to an adopted Pod whose workload was over before it took that channel over."""
        if old and not new and (uid := self._owner_uid_of(old)):
            state = self._states.get(uid)
            if not state or state.pod_uid != uid_of(old):
                self._sandboxes.forget(uid_of(old))
