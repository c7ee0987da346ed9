"""Lets tests and the benchmark create CustomRuns on a cluster that has no Tekton."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from cluster.shell import run, succeeds

NAME = "customruns.tekton.dev"
VERSION = {
    "name": "v1beta1",
    "served": True,
    "storage": True,
    "subresources": {"status": {}},
    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": NAME},
    "spec": {
        "group": "tekton.dev",
        "scope": "Namespaced",
        "names": {"kind": "CustomRun", "plural": "customruns"},
        "versions": [VERSION],
    },
}


@contextmanager
def custom_run_kind() -> Iterator[None]:
    """Installs the CRD of CustomRun for the length of the block, unless Tekton's own is there."""
    if succeeds("kubectl", "get", "crd", NAME):
        yield
        return
    run("kubectl", "create", "-f-", stdin=json.dumps(CRD))
    try:
        run("kubectl", "wait", "--for=condition=Established", f"crd/{NAME}")
        yield
    finally:
        run("kubectl", "delete", "crd", NAME, "--wait=false")
