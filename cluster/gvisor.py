"""Which gVisor a local cluster gets."""

import os

from cluster.packages import GoTools
from cluster.shell import SetupError

# The last commit of gVisor's `go` branch that runs without the helper programs of a release.
SOURCE = GoTools(
    "gvisor",
    "gvisor.dev/gvisor",
    "v0.0.0-20260709014902-8ed0c00a3f90",
    (("runsc", "./runsc"), ("containerd-shim-runsc-v1", "./shim")),
    variables=("gvisor.dev/gvisor/runsc/version.version=20260709-source",),
    system="linux",
    # Let the shim go on if it may not lower its own OOM score, as on a machine without CAP_SYS_RESOURCE.
    edits=(
        ("pkg/shim/v1/manager.go", "oomScoreMax); err != nil", "oomScoreMax); err != nil && !os.IsPermission(err)"),
    ),
)


def choice() -> str:
    wanted = os.environ.get("GVISOR") or "packaged"
    if wanted not in ("packaged", "source"):
        raise SetupError(f"GVISOR={wanted} is unknown. Use packaged or source.")
    return wanted
