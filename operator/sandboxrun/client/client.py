"""`Client`, and what it shares with `AsyncClient`. The methods' code and documentation are in calls/client.py."""

import copy
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self, Unpack

from sandboxrun.client.calls.client import ClientCalls, mark_as_ours
from sandboxrun.client.errors import ClusterError
from sandboxrun.client.kube.cluster import Cluster
from sandboxrun.client.kube.gateway import URL_VARIABLE, GatewayCluster
from sandboxrun.client.kube.kubeconfig import find_target
from sandboxrun.client.manifests import plan_session
from sandboxrun.client.options import LocalPath, MapOptions, Progress, SessionOptions
from sandboxrun.client.results import RunResult
from sandboxrun.client.runtime.bridge import Facade, block_on, blocking
from sandboxrun.client.runtime.streams import iterate

if TYPE_CHECKING:
    from sandboxrun.client.attach.remote import RemoteSession
    from sandboxrun.client.cases import Case
    from sandboxrun.client.session import Session


class BaseClient(Facade[ClientCalls]):
    """The members that do no I/O."""

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: LocalPath | None = None,
        progress: Progress | None = None,
        url: str | None = None,
        api_key: str | None = None,
    ) -> None:
        """The client finds its cluster and namespace as kubectl does.

        With a gateway's `url` and an `api_key`, it needs no kubeconfig. Their defaults are SANDBOXRUN_URL and
        SANDBOXRUN_API_KEY. A `context`, a `kubeconfig` or an empty `url` outranks those.

        `progress` is told what a call is waiting for, and "" when the wait is over.
        """
        if url is None and not (context or kubeconfig):
            url = os.environ.get(URL_VARIABLE, "").strip()
        if api_key and not url:
            raise ClusterError("NoCluster", f"An API key needs the gateway's url, or {URL_VARIABLE}.")
        cluster = (
            GatewayCluster(url, api_key, namespace) if url else Cluster(find_target(kubeconfig, context), namespace)
        )
        self._calls = ClientCalls(cluster, progress)

    @property
    def url(self) -> str:
        """The gateway's URL. It is empty if the client talks to Kubernetes itself."""
        return self._calls.cluster.server.url if isinstance(self._calls.cluster, GatewayCluster) else ""

    @property
    def namespace(self) -> str:
        return self._calls.cluster.namespace

    @property
    def context(self) -> str:
        """The name of the kubeconfig's context. It is empty for a Pod's own account."""
        return self._calls.cluster.target.context

    def with_token(self, token: str) -> Self:
        """A new client for the same cluster and namespace, whose only credential is this bearer token."""
        other = copy.copy(self)
        other._calls = self._calls.with_token(token)
        return other


class Client(BaseClient):
    """The SDK for code that blocks. It may be used from several threads, and inside a running event loop."""

    run = blocking(ClientCalls.run)
    submit = blocking(ClientCalls.submit)
    get_run = blocking(ClientCalls.get_run)
    wait_for_run = blocking(ClientCalls.wait_for_run)
    list_runs = blocking(ClientCalls.list_runs)
    cancel_run = blocking(ClientCalls.cancel_run)
    delete_run = blocking(ClientCalls.delete_run)
    read_logs = blocking(ClientCalls.read_logs)
    set_secret = blocking(ClientCalls.set_secret)
    request = blocking(ClientCalls.request)
    request_pages = blocking(ClientCalls.request_pages)
    close = blocking(ClientCalls.close)

    def map(self, cases: Iterable["Case"], **options: Unpack[MapOptions]) -> Generator[RunResult, None, None]:
        """Run any number of isolated cases in sandboxes of their own, and yield one result for each, in order.

        The cases are read as there is room for them. The sandboxes are deleted however the iteration ends.
        """
        return iterate(self._calls.map(cases, options))

    @contextmanager
    def session(self, name: str | None = None, **options: Unpack[SessionOptions]) -> Iterator["Session"]:
        """A session for the length of a `with` block. It is deleted however the block is left."""
        manifest = mark_as_ours(plan_session(name, **options))
        try:
            yield _session(block_on(lambda: self._calls.start_session(manifest, options)))
        finally:
            block_on(lambda: self._calls.remove_session(manifest))

    def create_session(self, name: str | None = None, **options: Unpack[SessionOptions]) -> "Session":
        """A session that stays until it is deleted, idle or too old."""
        return _session(block_on(lambda: self._calls.create_session(name, options)))

    def get_session(self, name: str) -> "Session":
        """A session that exists already."""
        return _session(block_on(lambda: self._calls.find_session(name)))

    def list_sessions(self, selector: str = "") -> list["Session"]:
        """The namespace's sessions, or those that match a label selector such as "team=a"."""
        return list(map(_session, block_on(lambda: self._calls.list_sessions(selector))))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _session(remote: "RemoteSession") -> "Session":
    # This import is late, so that a plain run does not pay for loading the code for sessions.
    from sandboxrun.client.session import Session

    return Session(remote)
