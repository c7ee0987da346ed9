"""Picks the kind of cluster to use on this machine: kind, the native one, or an existing one."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from cluster import kind, native
from cluster.existing import Existing
from cluster.provider import Provider
from cluster.shell import SetupError

# Returns the requirements of a provider that this machine does not meet.
Lacks = Callable[[], list[str]]


def choose(
    environ: Mapping[str, str] = os.environ, kind_lacks: Lacks = kind.lacks, native_lacks: Lacks = native.lacks
) -> Provider:
    """Pick a provider. KUBECONFIG and the current context are ignored, as they may point at production."""
    wanted, kubeconfig = environ.get("CLUSTER", ""), environ.get("CLUSTER_KUBECONFIG", "")
    if wanted not in ("", "kind", "native", "existing"):
        raise SetupError(f"CLUSTER={wanted} is unknown. Use kind, native or existing.")
    if kubeconfig and wanted not in ("", "existing"):
        raise SetupError(f"CLUSTER_KUBECONFIG names an existing cluster, but CLUSTER={wanted}. Set only one.")
    if kubeconfig or wanted == "existing":
        if not Path(kubeconfig).expanduser().is_file():
            raise SetupError("An existing cluster needs CLUSTER_KUBECONFIG set to the path of its kubeconfig file.")
        return Existing(Path(kubeconfig).expanduser().resolve())

    local: dict[str, tuple[Lacks, Callable[[], Provider]]] = {
        "kind": (kind_lacks, kind.Kind),
        "native": (native_lacks, native.Native),
    }
    problems = []
    for name, (lacks, make) in local.items():
        if wanted in ("", name):
            if not (lacking := lacks()):
                return make()
            problems.append(f"  {name} needs {', and '.join(lacking)}.")
    advice = "  To use a cluster that you have, set CLUSTER_KUBECONFIG and REGISTRY."
    raise SetupError("\n".join(["This machine cannot run a local cluster.", *problems, advice]))
