"""Inspects and breaks the installed operator's replicas from outside, for tests, the soak and the benchmark."""

import json

from prometheus_client.parser import text_string_to_metric_families

from cluster.shell import SetupError, holds_within, run
from dev.install import NAMESPACE
from sandboxrun.common.constants import PROXY

OPERATOR = "sandboxrun-operator"
# This script finds the processes that have a word in their command. It runs inside a Pod that has Python.
FIND_BY_WORD = """
import os, pathlib, signal, sys
found = [int(path.parent.name) for path in pathlib.Path("/proc").glob("[0-9]*/cmdline")
         if sys.argv[1].encode() in path.read_bytes().split(b"\\0") and int(path.parent.name) != os.getpid()]
assert found
"""
SIGNAL_BY_WORD = FIND_BY_WORD + "for pid in found: os.kill(pid, getattr(signal, sys.argv[2]))"
PEAK_BY_WORD = FIND_BY_WORD + "print(open(f'/proc/{found[0]}/status').read().split('VmHWM:')[1].split()[0])"


def kubectl(*arguments: str) -> str:
    return run("kubectl", "--namespace", NAMESPACE, *arguments)


def pods(name: str = OPERATOR) -> list[str]:
    listed = json.loads(kubectl("get", "pods", f"--selector=app.kubernetes.io/name={name}", "--output=json"))["items"]
    return [pod["metadata"]["name"] for pod in listed if "deletionTimestamp" not in pod["metadata"]]


def holder() -> str:
    return kubectl("get", f"lease/{OPERATOR}", "--output=jsonpath={.spec.holderIdentity}")


def leader() -> str:
    if not holds_within(60, lambda: holder() in pods()):
        raise SetupError("No replica of the operator holds the Lease.")
    return holder()


def await_rollout(name: str = OPERATOR) -> None:
    kubectl("rollout", "status", f"deployment/{name}", "--timeout=180s")


def send_signal(pod: str, name: str) -> None:
    kubectl("exec", pod, "--", "python", "-c", SIGNAL_BY_WORD, "sandboxrun.controllers", name)


def kill(pod: str) -> None:
    """Freezes a replica, so that it cannot hand its Lease over, and deletes its Pod, so that it cannot return."""
    send_signal(pod, "SIGSTOP")
    kubectl("delete", "pod", pod, "--grace-period=1", "--wait=false")


def peak_mebibytes(pod: str, module: str = "sandboxrun.controllers") -> float:
    return int(kubectl("exec", pod, "--", "python", "-c", PEAK_BY_WORD, module)) / 1024


def proxy_peak_mebibytes() -> float:
    return max(peak_mebibytes(pod, "sandboxrun.proxy") for pod in pods(PROXY))


class Scrape:
    def __init__(self, pod: str) -> None:
        text = kubectl("get", "--raw", f"/api/v1/namespaces/{NAMESPACE}/pods/{pod}:8080/proxy/metrics")
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def total(self, name: str, **labels: str) -> float:
        return sum(each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items())
