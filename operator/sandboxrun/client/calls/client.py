"""The one implementation of the methods of `Client` and `AsyncClient`.

The modules for sessions are imported where they are needed, so that a plain run does not pay for loading them.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Unpack
from weakref import WeakValueDictionary

from sandboxrun.client.calls import runs
from sandboxrun.client.calls.run_status import result_of
from sandboxrun.client.errors import (
    ClusterError,
    InvalidRequestError,
    NotFoundError,
    NotStartedError,
    SandboxError,
    SandboxLostError,
    WaitTimeoutError,
)
from sandboxrun.client.kube.cluster import (
    BRIEF_PATIENCE_SECONDS,
    JSON,
    OUTAGE_PATIENCE_SECONDS,
    REQUEST_ANNOTATION,
    RUNS,
    SESSIONS,
    Cluster,
    is_made_by,
)
from sandboxrun.client.kube.gateway import GatewayCluster
from sandboxrun.client.manifests import RunPlan, new_name, plan_run, plan_session
from sandboxrun.client.options import (
    MAX_SNAPSHOT_BYTES,
    Listener,
    MapOptions,
    Progress,
    RunOptions,
    SessionOptions,
    given,
)
from sandboxrun.client.results import RunInfo, RunResult
from sandboxrun.client.runtime.bridge import Producer, caller
from sandboxrun.client.runtime.process import PerProcess
from sandboxrun.client.runtime.tasks import uninterrupted
from sandboxrun.common.constants import Object
from sandboxrun.common.credentials import DEFAULT_KEY
from sandboxrun.common.images import pinned

if TYPE_CHECKING:
    from sandboxrun.client.attach.pool import AttachmentPool
    from sandboxrun.client.attach.remote import RemoteSession
    from sandboxrun.client.cases import Case


class ClientCalls:
    def __init__(self, cluster: Cluster, progress: Progress | None) -> None:
        self.cluster, self._on_progress = cluster, progress
        # Keyed by the session's UID. A pool lives as long as it has an attachment or a waiting call.
        self._pools: PerProcess[WeakValueDictionary[str, AttachmentPool]] = PerProcess(WeakValueDictionary)

    def with_token(self, token: str) -> "ClientCalls":
        if isinstance(self.cluster, GatewayCluster):
            return ClientCalls(GatewayCluster(self.cluster.server.url, token, None), self._on_progress)
        if not self.cluster.server.secure:
            # No token is sent without TLS, so `kubectl proxy` would act for every token with its own rights.
            raise ClusterError("NoCluster", f"A token cannot be checked at {self.cluster.server.url}. Use https://.")
        target = replace(self.cluster.target, user={"token": token})
        return ClientCalls(Cluster(target, self.cluster.namespace), self._on_progress)

    async def run(self, code: str | None = None, **options: Unpack[RunOptions]) -> RunResult:
        """Run code or a `command` as a SandboxRun, and wait for its ending. An interruption cancels the run."""
        if (plan := plan_run(code, **options)).streamed:
            return await self.run_streamed(plan, given(options, RunOptions))
        return result_of(await runs.run_to_end(self.cluster, plan.run, self._progress))

    async def submit(self, code: str | None = None, **options: Unpack[RunOptions]) -> RunInfo:
        """Create a SandboxRun, and return without waiting for it. The run then needs no client."""
        if (plan := plan_run(code, **options)).streamed:
            message = "submit takes no listener, upload or download, and only text of up to 128 KiB as stdin. Use run."
            raise InvalidRequestError("Invalid", message)
        async with runs.created(self.cluster, plan.run) as run:
            return RunInfo(run)

    async def get_run(self, name: str) -> RunInfo:
        """A run's present state."""
        return RunInfo(await self.cluster.get(RUNS, name))

    async def wait_for_run(self, run: str | RunInfo, *, timeout_seconds: float | None = None) -> RunResult:
        """Wait for a run's ending, and return or raise what `run` would. Giving up the wait does not cancel the run."""
        stored = dict((await self.get_run(run) if isinstance(run, str) else run).resource)
        if isinstance(run, RunInfo) and not run.ended and timeout_seconds is not None:
            # A short wait could be over before the watch has caught up.
            try:
                stored = await self.cluster.get_again(RUNS, stored)
            except NotFoundError as error:
                raise SandboxLostError("SandboxLost", error.message) from None
        stored = await runs.wait_for(self.cluster, stored, self._progress, seconds=timeout_seconds)
        if not (info := RunInfo(stored)).ended:
            message = f"The run {info.name} has not ended within {timeout_seconds} s. It is {info.phase}."
            timeout = WaitTimeoutError("WaitTimedOut", message)
            timeout.resource = stored
            raise timeout
        return result_of(stored)

    async def list_runs(self, selector: str = "") -> list[RunInfo]:
        """The namespace's runs, or those that match a label selector such as "team=a"."""
        return [RunInfo(run) for run in await self.cluster.items(RUNS, selector)]

    async def cancel_run(self, run: str | RunInfo) -> None:
        """Ask the operator to end a run. The run keeps its result, and one that has already ended stays as it is."""
        await self.cluster.edit(RUNS, _name_of(run), {"cancel": True})

    async def delete_run(self, run: str | RunInfo) -> None:
        """Delete a run with its result. If it is still going, that ends it."""
        await self.cluster.delete(RUNS, _name_of(run))

    async def read_logs(
        self,
        run: str | RunInfo,
        *,
        on_stdout: Listener,
        on_stderr: Listener,
        on_notice: Callable[[str], object] | None = None,
        follow: bool = False,
    ) -> None:
        """Pass a run's output so far to the listeners, and with `follow` the rest as it comes.

        `on_notice` is told, in a sentence, where output is missing and why.
        """
        from sandboxrun.client.calls.logs import LogReader

        reader = LogReader(self.cluster, self.find_session, self._progress, (on_stdout, on_stderr), on_notice)
        await reader.read(await self.cluster.get(RUNS, _name_of(run)), follow=follow)

    async def set_secret(
        self,
        name: str,
        value: str | bytes,
        *,
        hosts: Sequence[str],
        headers: Sequence[str] = (),
        key: str = DEFAULT_KEY,
    ) -> None:
        """Store or replace a credential, which the proxy adds to requests to `hosts` and which code never sees."""
        from sandboxrun.client.calls.secrets import set_secret

        await set_secret(self.cluster, name, value, hosts, headers, key)

    async def request(self, method: str, path: str, body: Object | None = None) -> Object:
        """Send any request to the API server, such as ("GET", "/api/v1/nodes"), and return its JSON answer.

        A PATCH is a merge patch. A POST that may have taken effect is not repeated.
        """
        method, path = method.upper(), _checked_path(path)
        patience = OUTAGE_PATIENCE_SECONDS if method == "GET" else BRIEF_PATIENCE_SECONDS
        return await self.cluster.request(method, path, body, patience=patience, once=method == "POST")

    async def request_pages(
        self, path: str, query: Mapping[str, str] | None = None, *, accept: str = JSON
    ) -> list[Object]:
        """Read any list from the API server, and return all its pages."""
        return await self.cluster.pages(_checked_path(path), query or {}, accept)

    async def close(self) -> None:
        """Drop the idle connections. The client can still be used."""
        self.cluster.close()
        for pool in list(self._pools.get().values()):
            pool.close_idle()

    def map(self, cases: "Iterable[Case] | AsyncIterable[Case]", options: MapOptions) -> Producer[RunResult]:
        """Raises at once for wrong options."""
        from sandboxrun.client.calls.mapping import map_cases, plan_map

        plan = plan_map(cases, options)
        plan_session(**plan.session_options)
        return partial(map_cases, plan, cases, partial(self._own_session, plan.session_options))

    @asynccontextmanager
    async def _own_session(self, options: Object) -> AsyncIterator["RemoteSession"]:
        manifest = mark_as_ours(plan_session(new_name("cases"), **options))
        try:
            yield await self.start_session(manifest, options)
        finally:
            await self.remove_session(manifest)

    async def find_session(self, name: str) -> "RemoteSession":
        return self._remote(await self.cluster.get(SESSIONS, name))

    async def list_sessions(self, selector: str) -> list["RemoteSession"]:
        return [self._remote(stored) for stored in await self.cluster.items(SESSIONS, selector)]

    async def create_session(self, name: str | None, options: SessionOptions) -> "RemoteSession":
        return await self.start_or_remove(mark_as_ours(plan_session(name, **options)), options)

    async def start_or_remove(self, manifest: Object, options: Mapping[str, object]) -> "RemoteSession":
        """Return a session that is ready, or leave none behind."""
        try:
            return await self.start_session(manifest, options)
        except BaseException:
            await self.remove_session(manifest)
            raise

    async def start_session(
        self, manifest: Object, options: Mapping[str, object], seconds: int | None = None
    ) -> "RemoteSession":
        """The caller must call `remove_session` afterwards, even if this fails."""
        if options.get("source") is not None:
            return await self._start_copy(manifest, dict(options))
        try:
            session = self._remote(await self._create_with_defaults(manifest, options))
        except asyncio.CancelledError:
            # A caller that is interrupted twice does not wait for the create, so its own removal can come too early.
            await self.remove_session(manifest)
            raise
        await session.await_ready(seconds)
        return session

    async def _start_copy(self, manifest: Object, options: Object) -> "RemoteSession":
        from sandboxrun.client.calls import snapshots
        from sandboxrun.client.session import BaseSession
        from sandboxrun.client.snapshots.files import with_defaults

        source, chose_image = options.pop("source"), "image" in manifest["spec"]
        source = source._calls.remote if isinstance(source, BaseSession) else source
        async with snapshots.opened(source, options.get("max_snapshot_bytes") or MAX_SNAPSHOT_BYTES) as snapshot:
            wanted = snapshot.description
            manifest["spec"] = with_defaults(manifest["spec"], wanted.spec)
            session = await self.start_session(manifest, options)
            # Without root, it holds only /workspace and HOME, which fit any image.
            if wanted.spec.get("privileges", "None") != "None":
                if not (chose_image or (await snapshots.describe(session)).has_image_of(wanted)):
                    # The class's image, or what a tag stands for, has changed since the snapshot.
                    await self.remove_session(manifest)
                    manifest["spec"]["image"] = pinned(wanted.image_name, wanted.image_id) or wanted.image_name
                    try:
                        session = await self.start_session(manifest, options)
                    except NotStartedError as error:
                        message = f"The snapshot needs its own image, {manifest['spec']['image']}. {error.message}"
                        raise NotStartedError(error.reason, message) from None
                snapshots.require_image(wanted, await snapshots.describe(session))
            await snapshots.restore(session, snapshot)
        return session

    async def remove_session(self, manifest: Object) -> None:
        """Delete the session only if this manifest made it. If the cluster is out of reach, it ends once it is idle."""

        async def remove() -> None:
            stored = await self.cluster.get(SESSIONS, manifest["metadata"]["name"], BRIEF_PATIENCE_SECONDS)
            if is_made_by(stored, manifest):
                # Unlike `_remote`, this imports nothing, so it also works while the interpreter shuts down.
                if pool := self._pools.get().get(stored["metadata"]["uid"]):
                    pool.close_idle()
                await self.cluster.delete(SESSIONS, stored["metadata"]["name"], stored["metadata"]["uid"])

        with suppress(SandboxError):
            await uninterrupted(remove())

    async def _create_with_defaults(self, manifest: Object, options: Mapping[str, object]) -> Object:
        """An older cluster refuses `onPodLoss`. If the caller did not ask for that, the session does without it."""
        try:
            return await self._create_or_replace(manifest)
        except InvalidRequestError as error:
            if error.reason == "AlreadyExists" or options.get("on_pod_loss") or "onPodLoss" not in manifest["spec"]:
                raise
        del manifest["spec"]["onPodLoss"]
        return await self._create_or_replace(manifest)

    async def _create_or_replace(self, manifest: Object) -> Object:
        """Replaces an ended session of the same name, unless its deletion would take a claim along."""
        path, name = self.cluster.path(SESSIONS), manifest["metadata"]["name"]
        try:
            return await self.cluster.create(path, manifest)
        except InvalidRequestError as error:
            if error.reason != "AlreadyExists":
                raise
            with suppress(NotFoundError):
                earlier = await self.cluster.get(SESSIONS, name)
                if earlier.get("status", {}).get("phase") != "Ended":
                    raise
                if "storage" in earlier["spec"]:
                    message = (
                        f"The session {name} has ended, but replacing it would delete its claim."
                        f" Use another name, or delete both with: sandboxrun session rm {name}"
                    )
                    raise InvalidRequestError(error.reason, message) from None
                await self.cluster.delete(SESSIONS, name, earlier["metadata"]["uid"])
        return await self.cluster.create(path, manifest)

    async def run_streamed(self, plan: RunPlan, options: Object) -> RunResult:
        from sandboxrun.client.calls.streamed_runs import check_transfers, repeat_earlier, run_streamed

        await check_transfers(options)
        if "name" in options and (earlier := await repeat_earlier(self.cluster, plan.run, options, self._progress)):
            return earlier
        if not plan.session:
            session = await self.find_session(options["session_name"])
            return await run_streamed(session, plan.run, options, self._progress)
        manifest = mark_as_ours(plan.session)
        try:
            session = await self.start_session(manifest, options, options.get("start_timeout_seconds"))
            return await run_streamed(session, plan.run, options, self._progress)
        finally:
            await self.remove_session(manifest)

    def _remote(self, stored: Object) -> "RemoteSession":
        from sandboxrun.client.attach.pool import AttachmentPool
        from sandboxrun.client.attach.remote import RemoteSession

        uid = stored["metadata"]["uid"]

        def pool() -> AttachmentPool:
            pools = self._pools.get()
            return pools.get(uid) or pools.setdefault(uid, AttachmentPool())

        return RemoteSession(self.cluster, stored, self._progress, pool)

    def _progress(self, text: str) -> None:
        if self._on_progress:
            caller().tell(self._on_progress, text)


def mark_as_ours(session: Object) -> Object:
    """Add a random ID to a session's manifest, by which we can tell our session from another of the same name."""
    return session | {"metadata": session["metadata"] | {"annotations": {REQUEST_ANNOTATION: new_name("request")}}}


def _name_of(run: str | RunInfo) -> str:
    return run if isinstance(run, str) else run.name


def _checked_path(path: str) -> str:
    if not (path.startswith("/") and path.isascii() and path.isprintable()) or " " in path:
        raise InvalidRequestError("Invalid", f"{path!r} is not a path. Begin it with '/', and quote it as in a URL.")
    return path
