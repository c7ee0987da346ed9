"""Drives the cluster with kubectl, as users do. `reader` does the reading and waiting."""

import json
import subprocess
import sysconfig
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from dev.images import Image
from sandboxrun import Client
from tests.e2e import reader

API_VERSION = "sandboxrun.dev/v1alpha1"
SYSTEM = "sandboxrun-system"
BARE_IMAGE = Image("test-bare", "tests/images/bare")
GO_IMAGE = Image("test-go", "tests/images/go")
NODE_IMAGE = Image("test-node", "tests/images/node")
HOSTNAME = "kubernetes.io/hostname"
PATIENCE = 90
LONGEST_COMMAND = 300
SCRIPTS = Path(sysconfig.get_path("scripts"))
# Shell code that prints the name and state of each process in a sandbox.
PROCESSES = "cut -d' ' -f2,3 /proc/[0-9]*/stat 2>/dev/null; true"
# Python that makes the node kill the whole sandbox: it stops the runner, whose memory watch would act first.
UNWATCHED_HOG = "import os, signal; os.kill(1, signal.SIGSTOP); [b'x' * 2**20 for _ in range(2048)]"


class KubectlError(Exception):
    pass


def kubectl(*arguments, stdin=""):
    command = ["kubectl", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, errors="replace", timeout=LONGEST_COMMAND)
    if done.returncode:
        raise KubectlError(done.stderr)
    return done.stdout


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def eventually(probe, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.4)
    return found


def manifest(api_version, kind, name, labels=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels or {}}, **fields}


def shell(code, **spec):
    return {"language": "shell", "code": code, **spec}


def offered(use="read"):
    return {"sandboxrun.dev/use": use}


@contextmanager
def existing(*manifests):
    """For cluster-scoped objects, which no namespace takes with it."""
    text = "\n".join(map(json.dumps, manifests))
    kubectl("create", "-f-", stdin=text)
    try:
        yield
    finally:
        kubectl("delete", "--wait=false", "--ignore-not-found", "-f-", stdin=text)


class Namespace:
    def __init__(self, name):
        self.name = name

    @classmethod
    @contextmanager
    def temporary(cls, standard="restricted"):
        space = cls(unique("test"))
        with existing(manifest("v1", "Namespace", space.name, {"pod-security.kubernetes.io/enforce": standard})):
            yield space

    def kubectl(self, *arguments, stdin=""):
        return kubectl("--namespace", self.name, *arguments, stdin=stdin)

    def create(self, *manifests):
        self.kubectl("create", "-f-", stdin="\n".join(map(json.dumps, manifests)))

    def get(self, kind, name):
        return reader.read(f"{reader.path_of(self.name, kind)}/{name}")

    def list(self, kind, labels="", fields=""):
        return reader.read(reader.path_of(self.name, kind), labelSelector=labels, fieldSelector=fields)["items"]

    def patch(self, kind, name, patch):
        self.kubectl("patch", kind, name, "--type=merge", "-p", json.dumps(patch))

    def submit(self, name=None, **spec):
        name = name or unique("run")
        self.create(manifest(API_VERSION, "SandboxRun", name, spec=spec))
        return name

    def submit_many(self, specs):
        runs = [manifest(API_VERSION, "SandboxRun", unique("run"), spec=spec) for spec in specs]
        self.create(*runs)
        return [run["metadata"]["name"] for run in runs]

    def status(self, name):
        return self.get("sandboxrun", name)["status"]

    def wait(self, name, condition, seconds=PATIENCE, kind="sandboxrun"):
        for stored in reader.versions(reader.path_of(self.name, kind), name, seconds):
            if reader.meets(stored, condition):
                return stored["status"]
        raise AssertionError(
            f"{kind} {name}: no {condition} within {seconds} s.\n{(self.get(kind, name) or {}).get('status')}"
        )

    def ending(self, name, seconds=PATIENCE):
        return self.wait(name, "condition=Finished", seconds)

    def endings(self, names):
        return [self.ending(name) for name in names]

    def running(self, name):
        return self.wait(name, "jsonpath={.status.phase}=Running")

    def printed(self, name, text):
        """Wait until the code itself has got somewhere, and return its Pod's name."""
        pod = self.running(name)["sandbox"]["podName"]
        eventually(lambda: text in self.kubectl("logs", pod))
        return pod

    def run(self, **spec):
        return self.ending(self.submit(**spec))

    def output(self, **spec):
        status = self.run(**spec)
        assert (status["reason"], status["stderr"]) == ("Completed", ""), status["message"] + status["stderr"]
        return status["stdout"]

    def pool(self, name=None, wait=True, **spec):
        name = name or unique("pool")
        self.create(manifest(API_VERSION, "SandboxPool", name, spec=spec))
        if wait:
            self.full(name)
        return name

    def full(self, pool):
        """Checks the Pods too, since a pool's status can trail an adoption by a moment."""

        def is_full():
            self.wait(pool, "condition=Reconciling=False", kind="sandboxpool")
            stored = self.get("sandboxpool", pool)
            status, wanted = stored["status"], stored["spec"]["replicas"]
            settled = status["observedGeneration"] == stored["metadata"]["generation"] and any(
                (condition["type"], condition["status"]) == ("Reconciling", "False")
                for condition in status["conditions"]
            )
            pods = settled and status["readyReplicas"] == wanted and self.spare_pods(pool, status)
            return pods and len(pods) == wanted and all(pod["status"]["phase"] == "Running" for pod in pods) and pods

        return {pod["metadata"]["name"] for pod in eventually(is_full)}

    def spare_pods(self, pool, status=None):
        pods = self.list("pods", f"{(status or self.get('sandboxpool', pool)['status'])['selector']}")
        # A Pod that was lent to a short run keeps the pool's labels until it goes.
        used = {run.get("status", {}).get("sandbox", {}).get("podName") for run in self.list("sandboxruns")}
        return [
            pod for pod in pods if "deletionTimestamp" not in pod["metadata"] and pod["metadata"]["name"] not in used
        ]

    def session(self, name=None, wait=True, **spec):
        name = name or unique("session")
        self.create(manifest(API_VERSION, "SandboxSession", name, spec=spec))
        if wait:
            self.session_in(name, "Ready")
        return name

    def session_in(self, name, phase):
        return self.wait(name, f"jsonpath={{.status.phase}}={phase}", kind="sandboxsession")

    @contextmanager
    def claim(self, node_folder):
        name = unique("claim")
        common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = common | node_folder | {"capacity": {"storage": "1Gi"}}
        # The claim names no volume, or the volume controller races with itself and binds only in its next round.
        volume["claimRef"] = {"namespace": self.name, "name": name}
        request = common | {"resources": {"requests": {"storage": "1Gi"}}}
        with existing(manifest("v1", "PersistentVolume", name, spec=volume)):
            self.wait(name, "jsonpath={.status.phase}=Available", kind="pv")
            self.create(manifest("v1", "PersistentVolumeClaim", name, offered("write"), spec=request))
            # The scheduler sets aside a Pod whose claim is unbound, and can take minutes to come back to it.
            self.wait(name, "jsonpath={.status.phase}=Bound", kind="pvc")
            yield name

    def budgets_in_force(self):
        return [budget for budget in self.list("pdb") if budget["status"]["currentHealthy"]]

    def evict(self, pod):
        eviction = json.dumps(manifest("policy/v1", "Eviction", pod))
        self.kubectl("create", "--raw", f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction", "-f-", stdin=eviction)

    def account(self, role):
        """A new service account with a ClusterRole here, as kubectl's flag for acting as it."""
        name = unique("tenant")
        self.kubectl("create", "rolebinding", name, f"--clusterrole={role}", f"--serviceaccount={self.name}:{name}")
        return f"--as=system:serviceaccount:{self.name}:{name}"

    def client(self):
        return Client(self.name)

    def command(self, *arguments):
        return [str(SCRIPTS / "sandboxrun"), "--namespace", self.name, *map(str, arguments)]

    def cli(self, *arguments, stdin=b"", **options):
        """The exit code, stdout and stderr."""
        done = subprocess.run(
            self.command(*arguments), input=stdin, capture_output=True, timeout=LONGEST_COMMAND, **options
        )
        return done.returncode, done.stdout, done.stderr

    def cli_output(self, *arguments, **options):
        code, stdout, stderr = self.cli(*arguments, **options)
        assert (code, stderr) == (0, b"")
        return stdout

    def events(self, name):
        found = self.list("events", fields=f"involvedObject.name={name}")
        return {event["reason"]: event for event in found}

    def sandboxes(self):
        return self.list("pods", "sandboxrun.dev/sandbox")

    def assert_no_pod_is_left(self):
        eventually(lambda: not self.sandboxes())

    def start_pod(self, image, *command, user=1000, volume=None):
        """An ordinary Pod of the test's own."""
        name = unique("pod")
        container = {
            "name": "main",
            "image": image,
            "command": command,
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}] if volume else [],
        }
        spec = {
            "containers": [container],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "securityContext": {
                "runAsUser": user,
                "runAsNonRoot": user != 0,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumes": [{"name": "data", **volume}] if volume else [],
        }
        eventually(lambda: self.get("serviceaccount", "default"))
        self.create(manifest("v1", "Pod", name, spec=spec))
        return name


def never_started(status, reason, *words):
    assert (status["phase"], status["reason"]) == ("Failed", reason), status
    assert "startTime" not in status
    assert "exitCode" not in status
    assert status["stdout"] == ""
    for word in words:
        assert word in status["message"]
