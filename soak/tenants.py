"""One tenant of the soak: a namespace with a pool, a session, and the claim on which each run records its start."""

import json
import time
from contextlib import suppress
from threading import Lock

from cluster.shell import holds_within, run
from sandboxrun import (
    Client,
    ClusterError,
    InvalidRequestError,
    NotFoundError,
    NotStartedError,
    PermissionDeniedError,
    RunInfo,
    SandboxLostError,
    WaitTimeoutError,
)
from sandboxrun.common.constants import API_VERSION, Object
from soak.workload import MOUNTS, Task

ENDING_PATIENCE_SECONDS = 300
OUTAGE_TRIES = 120
RUNS, SESSIONS = "sandboxruns", "sandboxsessions"


def _manifest(kind: str, name: str, spec: Object, api_version: str = API_VERSION) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


class Tenant:
    def __init__(self, name: str, witness_folder: str) -> None:
        self.name, self._folder = name, witness_folder
        self._client = Client(name)
        self._sessions, self._session_lock = 0, Lock()
        self._deleted: set[str] = set()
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
        objects = [
            _manifest("Namespace", self.name, {}, "v1"),
            _manifest("PersistentVolume", self.name, common | volume | bound, "v1"),
            _manifest("PersistentVolumeClaim", "witness", common | claim, "v1"),
            _manifest("SandboxPool", "warm", {"replicas": 1, "language": "shell", "mounts": MOUNTS}),
        ]
        objects[2]["metadata"]["labels"] = {"sandboxrun.dev/use": "write"}
        self.kubectl("create", "--filename=-", stdin="\n".join(map(json.dumps, objects)))
        # A scheduler that misses the binding, as the API server restarts, tries a Pod again only after five minutes.
        self.kubectl("wait", "pvc/witness", "--for=jsonpath={.status.phase}=Bound", "--timeout=2m")
        self._live_session()

    def carry_out(self, task: Task) -> Object | None:
        """Submits a task's run, and returns its last status, or None if the run was deleted."""
        for _ in range(OUTAGE_TRIES):
            # A starting API server can refuse anybody. Each step here is safe to repeat.
            with suppress(ClusterError, PermissionDeniedError):
                return self._carry_out(task)
            time.sleep(0.5)
        return {}

    def _carry_out(self, task: Task) -> Object | None:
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
        self._session_of[task] = self._live_session() if task.place == "session" else ""
        spec = task.spec(self._session_of[task])
        return RunInfo(self._ensure(RUNS, _manifest("SandboxRun", task.name, spec)))

    def _ensure(self, plural: str, manifest: Object) -> Object:
        """Create an object unless it exists. `Client.submit` would cancel a run whose create met an outage."""
        path = f"/apis/{API_VERSION}/namespaces/{self.name}/{plural}"
        try:
            return self._client.request("POST", path, manifest)
        except InvalidRequestError as error:
            if error.reason != "AlreadyExists":
                raise
        return self._client.request("GET", f"{path}/{manifest['metadata']['name']}")

    def _live_session(self) -> str:
        with self._session_lock:
            while True:
                manifest = _manifest("SandboxSession", f"session-{self._sessions}", {"mounts": MOUNTS})
                if "completionTime" not in self._ensure(SESSIONS, manifest).get("status", {}):
                    return f"session-{self._sessions}"
                self._sessions += 1

    def pods(self) -> list[Object]:
        return list(json.loads(self.kubectl("get", "pods", "--output=json"))["items"])

    def delete_pod(self, pod: Object) -> None:
        self._struck |= {pod["metadata"]["name"], *(owner["name"] for owner in pod["metadata"]["ownerReferences"])}
        self.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false", "--ignore-not-found")

    def was_struck(self, task: Task, status: Object) -> bool:
        return bool(self._struck & {task.name, self._session_of.get(task), status.get("sandbox", {}).get("podName")})

    def leaks(self) -> list[str]:
        """Names the objects that outlast all live work. A run whose output was cut may keep its stopped Pod."""
        self.kubectl("delete", "sandboxpools,sandboxsessions", "--all")
        runs = json.loads(self.kubectl("get", RUNS, "--output=json"))["items"]
        kept = {each["metadata"]["uid"] for each in runs if each["status"].get("stderrTruncated")}

        def left() -> list[str]:
            pods = [
                f"pod/{pod['metadata']['name']}"
                for pod in self.pods()
                if pod["status"]["phase"] not in ("Succeeded", "Failed")
                or pod["metadata"]["labels"].get("sandboxrun.dev/run-uid") not in kept
            ]
            others = self.kubectl("get", "networkpolicies,poddisruptionbudgets", "--output=name").split()
            return pods + [name for name in others if not name.endswith("/sandboxrun-none")]

        holds_within(60, lambda: not left())
        return left()

    def tear_down(self) -> None:
        self.kubectl("delete", f"namespace/{self.name}", f"pv/{self.name}", "--ignore-not-found", "--wait=false")
