"""`AsyncClient` and `AsyncSession`. They run the same code as `Client` and `Session`, which is in calls/."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Self, Unpack

from sandboxrun.client.calls.client import ClientCalls, mark_as_ours
from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.cases import Case
from sandboxrun.client.client import BaseClient
from sandboxrun.client.manifests import plan_session
from sandboxrun.client.options import MapOptions, SessionOptions, SpawnOptions
from sandboxrun.client.process import AsyncProcess
from sandboxrun.client.results import RunResult
from sandboxrun.client.runtime.bridge import awaitable, wait_on
from sandboxrun.client.runtime.streams import iterate_async
from sandboxrun.client.session import BaseSession


class AsyncSession(BaseSession):
    """`Session` for asyncio. Get one from an `AsyncClient`."""

    run = awaitable(SessionCalls.run)
    exec = awaitable(SessionCalls.exec)
    connect = awaitable(SessionCalls.connect)
    keep_alive = awaitable(SessionCalls.keep_alive)
    write = awaitable(SessionCalls.write)
    read = awaitable(SessionCalls.read)
    list_files = awaitable(SessionCalls.list_files)
    upload = awaitable(SessionCalls.upload)
    download = awaitable(SessionCalls.download)
    download_matching = awaitable(SessionCalls.download_matching)
    set_allowed_hosts = awaitable(SessionCalls.set_allowed_hosts)
    add_allowed_hosts = awaitable(SessionCalls.add_allowed_hosts)
    remove_allowed_hosts = awaitable(SessionCalls.remove_allowed_hosts)
    denied_hosts = awaitable(SessionCalls.denied_hosts)
    scoped_kubeconfig = awaitable(SessionCalls.scoped_kubeconfig)
    token = awaitable(SessionCalls.token)
    publish_port = awaitable(SessionCalls.publish_port)
    unpublish_port = awaitable(SessionCalls.unpublish_port)
    ports = awaitable(SessionCalls.ports)
    export = awaitable(SessionCalls.export)
    save = awaitable(SessionCalls.save)
    suspend = awaitable(SessionCalls.suspend)
    resume = awaitable(SessionCalls.resume)
    delete = awaitable(SessionCalls.delete)
    close = awaitable(SessionCalls.close)

    async def spawn(self, command: str | Sequence[str], **options: Unpack[SpawnOptions]) -> AsyncProcess:
        """Start a command in the background. It outlives this client. Without `stdin`, its input stays open."""
        return AsyncProcess(await wait_on(lambda: self._calls.spawn(command, options)))

    async def processes(self) -> list[AsyncProcess]:
        """The background processes that any client has started here, oldest first."""
        return list(map(AsyncProcess, await wait_on(self._calls.processes)))

    async def get_process(self, process_id: str) -> AsyncProcess:
        """A background process by its `id`."""
        return AsyncProcess(await wait_on(lambda: self._calls.get_process(process_id)))


class AsyncClient(BaseClient):
    """`Client` for asyncio. A call holds no thread while it waits, and listeners may be coroutines."""

    run = awaitable(ClientCalls.run)
    submit = awaitable(ClientCalls.submit)
    get_run = awaitable(ClientCalls.get_run)
    wait_for_run = awaitable(ClientCalls.wait_for_run)
    list_runs = awaitable(ClientCalls.list_runs)
    cancel_run = awaitable(ClientCalls.cancel_run)
    delete_run = awaitable(ClientCalls.delete_run)
    read_logs = awaitable(ClientCalls.read_logs)
    set_secret = awaitable(ClientCalls.set_secret)
    request = awaitable(ClientCalls.request)
    request_pages = awaitable(ClientCalls.request_pages)
    close = awaitable(ClientCalls.close)

    def map(
        self, cases: Iterable[Case] | AsyncIterable[Case], **options: Unpack[MapOptions]
    ) -> AsyncGenerator[RunResult, None]:
        """`Client.map`, for `async for`."""
        return iterate_async(self._calls.map(cases, options))

    @asynccontextmanager
    async def session(self, name: str | None = None, **options: Unpack[SessionOptions]) -> AsyncIterator[AsyncSession]:
        """A session for the length of an `async with` block. It is deleted however the block is left."""
        manifest = mark_as_ours(plan_session(name, **options))
        try:
            yield AsyncSession(await wait_on(lambda: self._calls.start_session(manifest, options)))
        finally:
            await wait_on(lambda: self._calls.remove_session(manifest))

    async def create_session(self, name: str | None = None, **options: Unpack[SessionOptions]) -> AsyncSession:
        """A session that stays until it is deleted, idle or too old."""
        return AsyncSession(await wait_on(lambda: self._calls.create_session(name, options)))

    async def get_session(self, name: str) -> AsyncSession:
        """A session that exists already."""
        return AsyncSession(await wait_on(lambda: self._calls.find_session(name)))

    async def list_sessions(self, selector: str = "") -> list[AsyncSession]:
        """The namespace's sessions, or those that match a label selector such as "team=a"."""
        return list(map(AsyncSession, await wait_on(lambda: self._calls.list_sessions(selector))))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
