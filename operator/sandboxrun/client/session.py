"""`Session`, and what it shares with `AsyncSession`. The methods' code and documentation are in calls/session.py."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.options import SpawnOptions
from sandboxrun.client.process import Process
from sandboxrun.client.runtime.bridge import Facade, block_on, blocking


class BaseSession(Facade[SessionCalls]):
    """The members that do no I/O."""

    def __init__(self, remote: RemoteSession) -> None:
        self._calls = SessionCalls(remote)

    @property
    def name(self) -> str:
        return self._calls.remote.name

    @property
    def resource(self) -> Mapping[str, Any]:
        """The SandboxSession, as this object last saw it."""
        return dict(self._calls.remote.stored)

    @property
    def status(self) -> Mapping[str, Any]:
        """The status of `resource`."""
        return dict(self.resource.get("status", {}))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Session(BaseSession):
    """Get one from a `Client`. It may be used from several threads. Relative paths are under `/workspace`."""

    run = blocking(SessionCalls.run)
    exec = blocking(SessionCalls.exec)
    connect = blocking(SessionCalls.connect)
    keep_alive = blocking(SessionCalls.keep_alive)
    write = blocking(SessionCalls.write)
    read = blocking(SessionCalls.read)
    list_files = blocking(SessionCalls.list_files)
    upload = blocking(SessionCalls.upload)
    download = blocking(SessionCalls.download)
    download_matching = blocking(SessionCalls.download_matching)
    set_allowed_hosts = blocking(SessionCalls.set_allowed_hosts)
    add_allowed_hosts = blocking(SessionCalls.add_allowed_hosts)
    remove_allowed_hosts = blocking(SessionCalls.remove_allowed_hosts)
    denied_hosts = blocking(SessionCalls.denied_hosts)
    scoped_kubeconfig = blocking(SessionCalls.scoped_kubeconfig)
    token = blocking(SessionCalls.token)
    publish_port = blocking(SessionCalls.publish_port)
    unpublish_port = blocking(SessionCalls.unpublish_port)
    ports = blocking(SessionCalls.ports)
    export = blocking(SessionCalls.export)
    save = blocking(SessionCalls.save)
    suspend = blocking(SessionCalls.suspend)
    resume = blocking(SessionCalls.resume)
    delete = blocking(SessionCalls.delete)
    close = blocking(SessionCalls.close)

    def spawn(self, command: str | Sequence[str], **options: Unpack[SpawnOptions]) -> Process:
        """Start a command in the background. It outlives this client. Without `stdin`, its input stays open."""
        return Process(block_on(lambda: self._calls.spawn(command, options)))

    def processes(self) -> list[Process]:
        """The background processes that any client has started here, oldest first."""
        return list(map(Process, block_on(self._calls.processes)))

    def get_process(self, process_id: str) -> Process:
        """A background process by its `id`."""
        return Process(block_on(lambda: self._calls.get_process(process_id)))
