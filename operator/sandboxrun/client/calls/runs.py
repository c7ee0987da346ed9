"""Creates SandboxRuns and waits for them."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from sandboxrun.client.errors import (
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    SandboxError,
    SandboxLostError,
)
from sandboxrun.client.kube.cluster import RUNS, Cluster
from sandboxrun.client.options import Progress
from sandboxrun.client.results import RunInfo
from sandboxrun.client.runtime.tasks import uninterrupted
from sandboxrun.common.constants import Object


def has_ended(run: Object) -> bool:
    return RunInfo(run).ended


async def wait_for(
    cluster: Cluster,
    run: Object,
    progress: Progress,
    is_done: Callable[[Object], bool] = has_ended,
    seconds: float | None = None,
) -> Object:
    """Wait for a run, by default for its ending, and report what it is waiting for until it starts."""

    def check(stored: Object) -> bool:
        info = RunInfo(stored)
        progress("" if info.started or info.ended else info.message or "Waiting for the operator.")
        return is_done(stored)

    try:
        return await cluster.wait(RUNS, run, check, seconds)
    except NotFoundError as error:
        raise SandboxLostError("SandboxLost", error.message) from None
    finally:
        progress("")


@asynccontextmanager
async def created(cluster: Cluster, manifest: Object) -> AsyncIterator[Object]:
    """Create a run, and cancel it if the create or the block is interrupted or fails."""
    try:
        yield await cluster.create(cluster.path(RUNS), manifest)
    except BaseException as error:
        # After a refusal, a run of this name would be somebody else's.
        if not isinstance(error, InvalidRequestError | PermissionDeniedError | SandboxLostError):
            with suppress(SandboxError):
                await uninterrupted(cluster.edit(RUNS, manifest["metadata"]["name"], {"cancel": True}))
        raise


async def run_to_end(cluster: Cluster, manifest: Object, progress: Progress) -> Object:
    async with created(cluster, manifest) as run:
        return await wait_for(cluster, run, progress)
