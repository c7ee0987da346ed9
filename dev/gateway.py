"""Reaches a gateway from this machine: the chart's through a forwarded port, or one of our own."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cluster.shell import SetupError, run
from dev.install import NAMESPACE
from sandboxrun.common.constants import Object

CLI = (sys.executable, "-m", "sandboxrun.cli")
PORT_FORWARD = ("kubectl", "--namespace", NAMESPACE, "port-forward")
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Reached:
    url: str
    process: "subprocess.Popen[bytes]"
    log: Path


def create_key(namespace: str, name: str, *flags: str) -> str:
    return run(*CLI, "--namespace", namespace, "key", "create", name, *flags).strip()


def post_run(url: str, key: str, spec: Object, seconds: int, query: str = "") -> Object:
    """Returns the run's ending. Raises urllib's errors."""
    headers = {"Authorization": f"Bearer {key}"}
    request = urllib.request.Request(f"{url}/v1/runs{query}", json.dumps(spec).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=seconds) as answer:
        return dict(json.load(answer))


@contextmanager
def _listening(command: list[str], announcement: str, scheme: str = "http") -> Iterator[Reached]:
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            deadline, path = time.monotonic() + PATIENCE_SECONDS, Path(log.name)
            while not (port := re.search(announcement, path.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SetupError(f"The gateway could not be reached:\n{path.read_text()}")
                time.sleep(0.05)
            yield Reached(f"{scheme}://localhost:{port[1]}", process, path)
        finally:
            process.kill()


def forwarded(target: str = "service/sandboxrun-gateway", port: int = 8000) -> AbstractContextManager[Reached]:
    return _listening([*PORT_FORWARD, target, f":{port}"], r"127\.0\.0\.1:([0-9]+) ")


def served(namespace: str, *flags: str) -> AbstractContextManager[Reached]:
    command = [*CLI, "--namespace", namespace, "serve", "--port=0", *flags]
    return _listening(command, r'"port": ([0-9]+)', "https" if "--tls" in flags else "http")


def replicas() -> list[str]:
    """The oldest comes first."""
    selector = "--selector=app.kubernetes.io/name=sandboxrun-gateway"
    listing = ("get", "pods", selector, "--sort-by=.metadata.creationTimestamp", "--output=json")
    pods = json.loads(run("kubectl", "--namespace", NAMESPACE, *listing))["items"]
    return [f"pod/{pod['metadata']['name']}" for pod in pods if "deletionTimestamp" not in pod["metadata"]]
