"""Creates a SandboxRun and waits for its ending."""

from contextlib import suppress

from sandboxrun.client.errors import (
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    SandboxError,
    SandboxLostError,
)
from sandboxrun.client.kube.cluster import RUNS, Cluster
from sandboxrun.client.line import Progress
from sandboxrun.common.constants import Object


def has_ended(run: Object) -> bool:
    return "completionTime" in run.get("status", {})


def await_ending(cluster: Cluster, run: Object, progress: Progress) -> Object:
    def is_done(stored: Object) -> bool:
        status = stored.get("status", {})
        progress("" if "startTime" in status else status.get("message") or "Waiting for the operator.")
        return has_ended(stored)

    try:
        return cluster.wait(RUNS, run, is_done)
    except NotFoundError as error:
        raise SandboxLostError("SandboxLost", error.message) from None
    finally:
        progress("")


def carry_out(cluster: Cluster, manifest: Object, progress: Progress) -> Object:
    """Returns the ended run. A caller that stops waiting cancels it."""
    try:
        return await_ending(cluster, cluster.create(cluster.path(RUNS), manifest), progress)
    except BaseException as error:
        # After a refusal the name may be somebody else's.
        if not isinstance(error, InvalidRequestError | PermissionDeniedError | SandboxLostError):
            with suppress(SandboxError):
                cluster.edit(RUNS, manifest["metadata"]["name"], {"cancel": True})
        raise
