"""One tenant of the soak: a namespace with a pool, a session, and the claim on which each run records its start."""

import json
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Lock

from cluster.shell import holds_within, run
from dev import gateway
from sandboxrun import (
    Client,
    InvalidRequestError,
    NotFoundError,
    NotStartedError,
    RunInfo,
    SandboxError,
    SandboxLostError,
    WaitTimeoutError,
)
from sandboxrun.common.constants import API_VERSION, Object
from soak import attached
from soak.entrance import Entrance
from soak.workload import MOUNTS, Task

ENDING_PATIENCE_SECONDS = 300
KEPT_FOR = timedelta(seconds=120)
RUNS, SESSIONS = "sandboxruns", "sandboxsessions"


def _manifest(kind: str, name: str, spec: Object, api_version: str = API_VERSION) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _task_name(name: str) -> str:
    """The gateway puts its key's prefix before a run's name."""
    return re.sub("^k[0-9a-z]+-", "", name)


def _run_uid(pod: Object) -> str:
    return str(pod["metadata"]["labels"].get("sandboxrun.dev/run-uid"))


def _is_old(stored: Object) -> bool:
    ended = stored.get("status", {}).get("completionTime")
    return bool(ended) and datetime.fromisoformat(ended) < datetime.now(UTC) - KEPT_FOR


class Tenant:
    def __init__(self, name: str, witness_folder: str, entrance: Entrance, small_image: str) -> None:
        """A snapshot walks its whole image. Only on a small one does that fit between two faults."""
        self._small_image = small_image
        self.name, self._folder, self._entrance, self._key = name, witness_folder, entrance, ""
        self._client = Client(name)
        self._sessions, self._session_lock = 0, Lock()
        self._deleted: set[str] = set()
        # The tasks whose client has finished. The client of any other would create a deleted run again.
        self._finished: set[str] = set()
        # The names of the Pods that we deleted, and of their owners.
        self._struck: set[str] = set()
        self._session_of: dict[Task, str] = {}

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return run("kubectl", "--namespace", self.name, *arguments, stdin=stdin)

    def set_up(self) -> None:
        common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": self._folder}}
        claim = {"volumeName": self.name, "resources": {"requests": {"storage": "1Gi"}}}
        bound = {"claimRef": {"namespace": self.name, "name": "witness"}}
        default = json.loads(self.kubectl("get", "sandboxclass/default", "--output=json"))["spec"]
        for_snapshots = {"allowedPrivileges": ["Root"], "allowedImages": [self._small_image]}
        objects = [
            _manifest("Namespace", self.name, {}, "v1"),
            _manifest("PersistentVolume", self.name, common | volume | bound, "v1"),
            _manifest("PersistentVolumeClaim", "witness", common | claim, "v1"),
            _manifest("SandboxPool", "warm", {"replicas": 1, "language": "shell", "mounts": MOUNTS}),
            _manifest("SandboxClass", self.name, default | for_snapshots),
        ]
        objects[2]["metadata"]["labels"] = {"sandboxrun.dev/use": "write"}
        self.kubectl("create", "--filename=-", stdin="\n".join(map(json.dumps, objects)))
        # A scheduler that misses the binding, as the API server restarts, tries a Pod again only after five minutes.
        self.kubectl("wait", "pvc/witness", "--for=jsonpath={.status.phase}=Bound", "--timeout=2m")
        self._live_session()
        self._key = gateway.create_key(self.name, "soak", "--claim=witness")

    def carry_out(self, task: Task) -> Object | None:
        """Submits a task's run, and returns its last status, or None if the run was deleted."""
        try:
            # Each step is safe to repeat.
            status = attached.despite(attached.OUTAGES, lambda: self._carry_out(task))
        except SandboxError as error:
            return {"reason": error.reason, "message": error.message}
        self._finished.add(task.name)
        return status

    def _carry_out(self, task: Task) -> Object | None:
        if task.place == "gateway":
            return self._entrance.run(self._key, task.name, task.spec(""), ENDING_PATIENCE_SECONDS)
        if task.place == "snapshot":
            spec = {"className": self.name, "privileges": "Root", "storage": {"size": "1Gi"}, "onPodLoss": "Suspend"}
            self._ensure(SESSIONS, _manifest("SandboxSession", task.name, spec | {"image": self._small_image}))
        try:
            if task.place == "snapshot":
                return attached.through_snapshots(self._client, task)
            if task.place == "process":
                return attached.in_the_background(self._client, task, lambda: self._session_for(task))
        except SandboxError as error:
            return {"reason": error.reason, "message": error.message}
        return self._as_a_run(task)

    def _as_a_run(self, task: Task) -> Object | None:
        try:
            found: RunInfo | None = self._client.get_run(task.name)
        except NotFoundError:
            found = self._create(task) if task.name not in self._deleted else None
        if not found:
            return None
        if task.fate != "kept":
            time.sleep(task.number / 10)
        if task.fate == "deleted":
            self._deleted.add(task.name)
            with suppress(NotFoundError):
                self._client.delete_run(task.name)
            return None
        if task.fate == "cancelled":
            self._client.cancel_run(task.name)
        with suppress(NotStartedError, SandboxLostError, WaitTimeoutError):
            self._client.wait_for_run(found, timeout_seconds=ENDING_PATIENCE_SECONDS)
        return dict(self._client.get_run(task.name).status)

    def _create(self, task: Task) -> RunInfo:
        spec = task.spec(self._session_for(task) if task.place in ("session", "cases") else "")
        return RunInfo(self._ensure(RUNS, _manifest("SandboxRun", task.name, spec)))

    def _path(self, plural: str) -> str:
        return f"/apis/{API_VERSION}/namespaces/{self.name}/{plural}"

    def _ensure(self, plural: str, manifest: Object) -> Object:
        """Create an object unless it exists. `Client.submit` would cancel a run whose create met an outage."""
        path = self._path(plural)
        try:
            return self._client.request("POST", path, manifest)
        except InvalidRequestError as error:
            if error.reason != "AlreadyExists":
                raise
        return self._client.request("GET", f"{path}/{manifest['metadata']['name']}")

    def _session_for(self, task: Task) -> str:
        self._session_of[task] = self._live_session()
        return self._session_of[task]

    def _live_session(self) -> str:
        with self._session_lock:
            while True:
                manifest = _manifest("SandboxSession", f"session-{self._sessions}", {"mounts": MOUNTS})
                if "completionTime" not in self._ensure(SESSIONS, manifest).get("status", {}):
                    return f"session-{self._sessions}"
                self._sessions += 1

    def pods(self) -> list[Object]:
        return self._list("pods")

    def delete_pod(self, pod: Object) -> None:
        owners = (_task_name(owner["name"]) for owner in pod["metadata"]["ownerReferences"])
        self._struck |= {pod["metadata"]["name"], *owners}
        self.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false", "--ignore-not-found")

    def was_struck(self, task: Task, status: Object) -> bool:
        return bool(self._struck & {task.name, self._session_of.get(task), status.get("sandbox", {}).get("podName")})

    def delete_old(self) -> list[str]:
        """Deletes the runs and sessions that ended long ago, as their TTL would. Names the Pods that they had left."""
        old = [each for each in self._list(f"{RUNS},{SESSIONS}") if _is_old(each) and self._is_done_with(each)]
        uids = {each["metadata"]["uid"] for each in old}
        left = [
            f"pod/{pod['metadata']['name']}"
            for pod in self._stray_pods(old)
            if uids & {_run_uid(pod), pod["metadata"]["labels"].get("sandboxrun.dev/session-uid")}
        ]
        for each in old:
            plural = SESSIONS if each["kind"] == "SandboxSession" else RUNS
            self._client.request("DELETE", f"{self._path(plural)}/{each['metadata']['name']}")
        return left

    def _is_done_with(self, stored: Object) -> bool:
        """Whether no client would create the object again."""
        name = stored["metadata"]["name"]
        return _task_name(name) in self._finished or name in {f"session-{n}" for n in range(self._sessions)}

    def _list(self, plurals: str) -> list[Object]:
        return list(json.loads(self.kubectl("get", plurals, "--output=json"))["items"])

    def _stray_pods(self, runs: list[Object]) -> list[Object]:
        """All Pods but the stopped ones of runs whose output was cut, which keep them."""
        kept = {each["metadata"]["uid"] for each in runs if each["status"].get("stderrTruncated")}
        return [
            pod
            for pod in self.pods()
            if pod["status"]["phase"] not in ("Succeeded", "Failed") or _run_uid(pod) not in kept
        ]

    def leaks(self) -> list[str]:
        """Names the objects that outlast all live work."""
        self.kubectl("delete", "sandboxpools,sandboxsessions", "--all")
        runs = self._list(RUNS)

        def left() -> list[str]:
            pods = [f"pod/{pod['metadata']['name']}" for pod in self._stray_pods(runs)]
            others = self.kubectl("get", "networkpolicies,poddisruptionbudgets,pvc", "--output=name").split()
            return pods + [name for name in others if not name.endswith(("/sandboxrun-none", "/witness"))]

        holds_within(60, lambda: not left())
        return left()

    def tear_down(self) -> None:
        ours = [f"{kind}/{self.name}" for kind in ("namespace", "pv", "sandboxclass")]
        self.kubectl("delete", *ours, "--ignore-not-found", "--wait=false")
