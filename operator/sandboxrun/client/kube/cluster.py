"""Requests to the API server. They are repeated through a short outage, where that cannot start code twice."""

import asyncio
import json
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import ExitStack, aclosing, asynccontextmanager, closing, suppress
from http import HTTPStatus
from urllib.parse import urlencode

from sandboxrun.client.errors import (
    ClusterError,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    SandboxError,
)
from sandboxrun.client.kube.bodies import encode_body
from sandboxrun.client.kube.connections import Server
from sandboxrun.client.kube.credentials import Credentials, Identity
from sandboxrun.client.kube.http import Connection, Pool
from sandboxrun.client.kube.kubeconfig import Target
from sandboxrun.client.kube.refusals import explain_refusal
from sandboxrun.client.kube.retries import Backoff, requested_delay
from sandboxrun.client.runtime.process import PerProcess
from sandboxrun.client.runtime.tasks import uninterrupted
from sandboxrun.common.constants import API_VERSION, CONTAINER, GROUP, RUNNER, Object

RUNS, SESSIONS = "sandboxruns", "sandboxsessions"
REQUEST_ANNOTATION = f"{GROUP}/request"
REQUEST_TIMEOUT_SECONDS = 30
# A pooled connection that is silent for this long counts as dropped, and the request moves to a new one.
POOLED_TIMEOUT_SECONDS = 3
WATCH_SECONDS = 25
OUTAGE_PATIENCE_SECONDS = 60
# Writes and clean-up give up sooner than reads.
BRIEF_PATIENCE_SECONDS = 5
NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
TRANSIENT_STATUSES = (429, 500, 502, 503, 504)
JSON = "application/json"
# The columns of `kubectl get`, in place of the objects.
TABLE = f"{JSON};as=Table;v=v1;g=meta.k8s.io"


class InDoubtError(ClusterError):
    """The server may have carried out a request that must not be repeated."""


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise InvalidRequestError("Invalid", f"{name!r} is not a name. Use lower-case letters, digits and '-'.")
    return name


def is_made_by(stored: Object, manifest: Object) -> bool:
    """Whether the manifest created the stored object. Compares request IDs if the manifest has one, or else specs."""
    if request_id := manifest["metadata"].get("annotations", {}).get(REQUEST_ANNOTATION):
        return bool(stored["metadata"].get("annotations", {}).get(REQUEST_ANNOTATION) == request_id)
    return bool(stored.get("spec", {}) | {"cancel": None} == manifest.get("spec", {}) | {"cancel": None})


def cause_of(error: object) -> str:
    cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error)
    return cause or ("timed out" if isinstance(error, TimeoutError) else "the connection was closed")


class Cluster:
    # What the stored names have before ours. Only the gateway adds anything.
    name_prefix = ""

    def __init__(self, target: Target, namespace: str | None) -> None:
        self.target, self.namespace = target, checked_name(namespace or target.namespace)
        self.server, self.credentials = Server(target.cluster), Credentials(target)
        self._pool = PerProcess(Pool)
        self._was_reached = False

    def path(self, plural: str, name: str | None = None, root: str = f"/apis/{API_VERSION}") -> str:
        return f"{root}/namespaces/{self.namespace}/{plural}" + ("" if name is None else f"/{checked_name(name)}")

    def attach_path(self, session: str, pod: str) -> str:
        query = {"container": CONTAINER, "stdin": "true", "stdout": "true", "command": [RUNNER, "attach"]}
        return f"{self.path('pods', pod, '/api/v1')}/exec?{urlencode(query, doseq=True)}"

    async def get(self, plural: str, name: str, patience: float = OUTAGE_PATIENCE_SECONDS) -> Object:
        return await self.request("GET", self.path(plural, name), patience=patience)

    async def create(self, path: str, manifest: Object) -> Object:
        """Create an object, or return the one that the same manifest has created before.

        If an attempt's answer is lost, a run is looked up and never sent again: it may have run and been deleted.
        """
        url, own_path = f"{path}?fieldValidation=Strict", f"{path}/{manifest['metadata']['name']}"
        is_run = path == self.path(RUNS)
        try:
            return await self.request("POST", url, manifest, patience=BRIEF_PATIENCE_SECONDS, once=is_run)
        except InDoubtError as doubt:
            existing = await self._find_run(own_path, doubt)
            conflict = InvalidRequestError("AlreadyExists", f"{RUNS} {existing['metadata']['name']} already exists.")
        except InvalidRequestError as error:
            if error.reason != "AlreadyExists":
                raise
            existing, conflict = await self.request("GET", own_path), error
        if not is_made_by(existing, manifest):
            raise conflict
        return existing

    async def _find_run(self, path: str, doubt: InDoubtError) -> Object:
        """Look for a few seconds, because the server may still be storing the run."""
        backoff = Backoff(BRIEF_PATIENCE_SECONDS)
        while True:
            with suppress(NotFoundError):
                return await self.request("GET", path)
            if not await backoff.wait():
                outcome = "The run is not there. It was not sent again, since it may have run and been deleted."
                raise ClusterError(doubt.reason, f"{doubt.message} {outcome}") from None

    async def edit(self, plural: str, name: str, spec: Object, *, if_still: Object | None = None) -> Object:
        """Raises with the reason `Conflict` if the object has changed since the version `if_still`."""
        patch = {"spec": spec}
        if if_still:
            patch["metadata"] = {"resourceVersion": if_still["metadata"]["resourceVersion"]}
        return await self.request("PATCH", self.path(plural, name), patch, patience=BRIEF_PATIENCE_SECONDS)

    async def delete(self, plural: str, name: str, uid: str | None = None) -> None:
        options = {"preconditions": {"uid": uid}} if uid else None
        await self.request("DELETE", self.path(plural, name), options, patience=BRIEF_PATIENCE_SECONDS)

    async def pages(self, path: str, query: Mapping[str, str], accept: str = JSON) -> list[Object]:
        pages, token = [], ""
        while True:
            parameters = urlencode({"limit": "200", "continue": token, **query})
            pages.append(await self.request("GET", f"{path}?{parameters}", accept=accept))
            if not (token := pages[-1]["metadata"].get("continue")):
                return pages

    async def items(self, plural: str, selector: str) -> list[Object]:
        pages = await self.pages(self.path(plural), {"labelSelector": selector})
        return [item for page in pages for item in page["items"]]

    async def wait(
        self, plural: str, stored: Object, is_done: Callable[[Object], object], seconds: float | None = None
    ) -> Object:
        """Return the first version of an object for which `is_done` holds, or after `seconds` the latest one."""
        name, uid, version = (stored["metadata"][field] for field in ("name", "uid", "resourceVersion"))
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not is_done(stored):
                    async with aclosing(self.watch(plural, name, version)) as events:
                        async for event in events:
                            if event["type"] not in ("ADDED", "MODIFIED") or event["object"]["metadata"]["uid"] != uid:
                                break
                            if is_done(stored := dict(event["object"])):
                                return stored
                    stored = await self.get_again(plural, stored)
                    # The object's own version can be too old to watch from.
                    version = "0"
        return stored

    async def watch(self, plural: str, name: str, version: str, namespace: str = "") -> AsyncGenerator[Object, None]:
        """One object's events, until the watch ends or fails."""
        query = {"watch": "true", "fieldSelector": f"metadata.name={name}", "timeoutSeconds": WATCH_SECONDS}
        path = f"/apis/{API_VERSION}/namespaces/{namespace or self.namespace}/{plural}"
        async with self.stream(f"{path}?{urlencode(query | {'resourceVersion': version})}") as watch:
            with suppress(ValueError, OSError):
                while True:
                    yield json.loads(await watch.read_line(REQUEST_TIMEOUT_SECONDS))

    async def get_again(self, plural: str, stored: Object) -> Object:
        """Raises NotFoundError if the object is gone, even if another one has taken its name."""
        with suppress(NotFoundError):
            fresh = await self.get(plural, stored["metadata"]["name"])
            if fresh["metadata"]["uid"] == stored["metadata"]["uid"]:
                return fresh
        raise NotFoundError("NotFound", f"{stored['kind']} {stored['metadata']['name']} was deleted.")

    @asynccontextmanager
    async def stream(self, path: str, accept: str = JSON) -> AsyncIterator[Connection]:
        """A connection from which the body of a GET can be read as it arrives."""
        backoff = Backoff(OUTAGE_PATIENCE_SECONDS)
        with closing(await self._exchange("GET", path, b"", accept, backoff, once=False)) as connection:
            yield connection

    async def request(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        *,
        accept: str = JSON,
        patience: float = OUTAGE_PATIENCE_SECONDS,
        once: bool = False,
    ) -> Object:
        """With `once`, a request that may have taken effect raises InDoubtError, and is not repeated."""
        payload, backoff = b"" if body is None else encode_body(body), Backoff(patience)
        while True:
            connection = await self._exchange(method, path, payload, accept, backoff, once=once)
            empty = "{}" if method == "DELETE" else ""
            try:
                answer: Object = json.loads(await connection.read_all(REQUEST_TIMEOUT_SECONDS) or empty)
                return answer
            except (ValueError, OSError) as error:
                failure = error
            finally:
                self._pool.get().put(connection)
            if once:
                raise InDoubtError(*self.unreachable(failure).args)
            if isinstance(failure, ValueError) or not await backoff.wait():
                raise self.unreachable(failure)

    def unreachable(self, error: object) -> ClusterError:
        cause = cause_of(error)
        advice = "Check the context, and that `kubectl version` works."
        return ClusterError("Unreachable", f"Cannot reach the cluster at {self.server.url}: {cause}. {advice}")

    def refusal(self, status: int, body: bytes) -> SandboxError:
        answer: Object = {}
        with suppress(ValueError, TypeError):
            answer |= json.loads(body)
        reason, message = answer.get("reason", ""), answer.get("message") or f"HTTP status {status}"
        details = answer.get("details") or {}
        if status == HTTPStatus.UNAUTHORIZED and not self.server.secure:
            return PermissionDeniedError(
                "Unauthorized", f"Credentials are not sent to {self.server.url}. Use https://."
            )
        if status == HTTPStatus.UNAUTHORIZED:
            return PermissionDeniedError("Unauthorized", "The cluster does not accept your credentials. Log in again.")
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return ClusterError("Unreachable", f"The cluster at {self.server.url} has too many requests. Try later.")
        if status == HTTPStatus.FORBIDDEN:
            binding = f"kubectl -n {self.namespace} create rolebinding NAME --clusterrole=sandboxrun-user --user=USER"
            # No field tells RBAC's refusal from a quota's, so the advice is conditional.
            is_our_kind = details.get("group") == GROUP and not details.get("causes")
            advice = f" If you lack the role, an admin can grant it with: {binding}" if is_our_kind else ""
            return PermissionDeniedError("Forbidden", f"{message.rstrip('.')}.{advice}")
        if status == HTTPStatus.NOT_FOUND and not details.get("name"):
            message = f"SandboxRun is not installed at {self.server.url}, or is too old. Install its Helm chart."
            return ClusterError("NotInstalled", message)
        if status == HTTPStatus.NOT_FOUND:
            return NotFoundError("NotFound", f"{message}. Check the name, and the namespace ({self.namespace}).")
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return InvalidRequestError("TooLarge", f"The request is too large for {self.server.url}: {message}")
        if status == HTTPStatus.INTERNAL_SERVER_ERROR:
            return ClusterError("Unreachable", f"The cluster at {self.server.url} failed the request: {message}")
        if status in TRANSIENT_STATUSES:
            return self.unreachable(message)
        return InvalidRequestError(reason or "Invalid", explain_refusal(answer, message))

    def close(self) -> None:
        self._pool.get().close()

    async def _exchange(
        self, method: str, path: str, payload: bytes, accept: str, backoff: Backoff, *, once: bool
    ) -> Connection:
        """Send a request until it succeeds, and return its connection with the answer's body still unread."""
        renewed, may_reuse = False, method == "GET"
        while True:
            identity, delay, was_sent = await self.credentials.current(), None, False
            # A write gets a new connection. If a pooled one had been dropped, we could not tell whether it arrived.
            pooled = self._pool.get().take(identity.tls) if may_reuse else None
            try:
                with ExitStack() as cleanup:
                    connection = pooled or Connection(await self.server.dial(identity.tls), identity.tls)
                    cleanup.callback(connection.close)
                    self._was_reached = True
                    self._send(connection, identity, method, path, payload, accept)
                    was_sent = True
                    head = connection.read_head(POOLED_TIMEOUT_SECONDS if pooled else REQUEST_TIMEOUT_SECONDS)
                    # A cancelled create waits for its answer, or the clean-up could run before the object exists.
                    status = await (head if method == "GET" else uninterrupted(head, BRIEF_PATIENCE_SECONDS))
                    if status < HTTPStatus.MULTIPLE_CHOICES:
                        cleanup.pop_all()
                        return connection
                    failure = self.refusal(status, await connection.read_all(REQUEST_TIMEOUT_SECONDS))
            except OSError as error:
                if pooled:
                    # The other pooled connections are probably as stale as this one.
                    self.close()
                    may_reuse = False
                    continue
                failure = self._check_transient(error, in_doubt=once and was_sent)
            else:
                if status == HTTPStatus.UNAUTHORIZED and not renewed and await self.credentials.renew(identity):
                    renewed = True
                    continue
                delay = requested_delay(status, connection.header("retry-after"))
                _check_repeatable(status, delay, failure, once=once)
            if not await backoff.wait(delay):
                raise failure

    def _check_transient(self, error: Exception, *, in_doubt: bool) -> ClusterError:
        """Raise the failure unless a retry is safe and may succeed. A cluster that never answered gets no retry."""
        failure = self.unreachable(error)
        if in_doubt:
            raise InDoubtError(*failure.args) from None
        refused_by_tls = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError)
        if refused_by_tls or not self._was_reached:
            raise failure from None
        return failure

    def _send(
        self, connection: Connection, identity: Identity, method: str, path: str, payload: bytes, accept: str
    ) -> None:
        content_type = "application/merge-patch+json" if method == "PATCH" else JSON
        headers = [("Host", self.server.authority), ("Accept", accept), ("Content-Type", content_type)]
        connection.send(method, self.server.prefix + path, headers + identity.headers, payload)


def _check_repeatable(status: int, delay: int | None, failure: SandboxError, *, once: bool) -> None:
    """Raises the failure, unless another attempt is safe and may succeed."""
    # The API server gives these statuses before it looks at a request. Any other 5xx can follow a write.
    was_turned_away = delay is not None and status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
    if status not in TRANSIENT_STATUSES or not isinstance(failure, ClusterError):
        raise failure
    if once and not was_turned_away:
        raise InDoubtError(*failure.args)
