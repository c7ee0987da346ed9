"""Requests to the API server. They are repeated through a short outage, where that cannot start code twice."""

import http.client
import json
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from http import HTTPStatus
from urllib.parse import urlencode

from sandboxrun.client.errors import (
    ClusterError,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    SandboxError,
)
from sandboxrun.client.interrupts import scope
from sandboxrun.client.kube.connections import Connection, Pool, Server
from sandboxrun.client.kube.credentials import Credentials, Identity
from sandboxrun.client.kube.kubeconfig import Target
from sandboxrun.client.kube.refusals import explain_refusal
from sandboxrun.client.kube.retries import Backoff, requested_delay
from sandboxrun.common.constants import API_VERSION, GROUP, Object

RUNS, SESSIONS = "sandboxruns", "sandboxsessions"
REQUEST_ANNOTATION = f"{GROUP}/request"
REQUEST_TIMEOUT_SECONDS = 30
# The first answer on a pooled connection. After this long it counts as dropped, and a new one gets the full time.
POOLED_TIMEOUT_SECONDS = 3
WATCH_SECONDS = 25
OUTAGE_PATIENCE_SECONDS = 60
# For writes, and for cleaning up.
BRIEF_PATIENCE_SECONDS = 5
NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
PASSING_STATUSES = (429, 500, 502, 503, 504)
BROKEN = (OSError, http.client.HTTPException)


class InDoubtError(ClusterError):
    """The server may have carried out a request that must not be repeated."""


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise InvalidRequestError("Invalid", f"{name!r} is not a name. Use lower-case letters, digits and '-'.")
    return name


def is_made_by(stored: Object, manifest: Object) -> bool:
    """By the request's ID if the manifest has one, and otherwise by its spec."""
    if request_id := manifest["metadata"].get("annotations", {}).get(REQUEST_ANNOTATION):
        return bool(stored["metadata"].get("annotations", {}).get(REQUEST_ANNOTATION) == request_id)
    return bool(stored.get("spec", {}) | {"cancel": None} == manifest.get("spec", {}) | {"cancel": None})


class Cluster:
    def __init__(self, target: Target, namespace: str | None) -> None:
        self.target, self.namespace = target, checked_name(namespace or target.namespace)
        self.server, self.credentials = Server(target.cluster), Credentials(target)
        self._pool = Pool()
        self._was_reached = False

    def path(self, plural: str, name: str | None = None, root: str = f"/apis/{API_VERSION}") -> str:
        return f"{root}/namespaces/{self.namespace}/{plural}" + ("" if name is None else f"/{checked_name(name)}")

    def get(self, plural: str, name: str, patience: float = OUTAGE_PATIENCE_SECONDS) -> Object:
        return self.request("GET", self.path(plural, name), patience=patience)

    def create(self, path: str, manifest: Object) -> Object:
        """An attempt may have got through, although its answer did not.

        A run is then looked up, and never sent again: its name is no guard, as it may have run and been deleted.
        """
        url, own_path = f"{path}?fieldValidation=Strict", f"{path}/{manifest['metadata']['name']}"
        try:
            return self.request("POST", url, manifest, patience=BRIEF_PATIENCE_SECONDS, once=path == self.path(RUNS))
        except InDoubtError as doubt:
            existing = self._find_run(own_path, doubt)
            conflict = InvalidRequestError("AlreadyExists", f"{RUNS} {existing['metadata']['name']} already exists.")
        except InvalidRequestError as error:
            if error.reason != "AlreadyExists":
                raise
            existing, conflict = self.request("GET", own_path), error
        if not is_made_by(existing, manifest):
            raise conflict
        return existing

    def _find_run(self, path: str, doubt: InDoubtError) -> Object:
        """The server may still be storing it."""
        backoff = Backoff(BRIEF_PATIENCE_SECONDS)
        while True:
            with suppress(NotFoundError):
                return self.request("GET", path)
            if not backoff.wait():
                outcome = "The run is not there. It was not sent again, since it may have run and been deleted."
                raise ClusterError(doubt.reason, f"{doubt.message} {outcome}") from None

    def edit(self, plural: str, name: str, spec: Object) -> Object:
        return self.request("PATCH", self.path(plural, name), {"spec": spec}, patience=BRIEF_PATIENCE_SECONDS)

    def delete(self, plural: str, name: str, uid: str | None = None) -> None:
        options = {"preconditions": {"uid": uid}} if uid else None
        self.request("DELETE", self.path(plural, name), options, patience=BRIEF_PATIENCE_SECONDS)

    def pages(self, plural: str, query: Mapping[str, str], accept: str = "application/json") -> Iterator[Object]:
        return self.pages_at(self.path(plural), query, accept)

    def pages_at(self, path: str, query: Mapping[str, str], accept: str = "application/json") -> Iterator[Object]:
        token = ""
        while True:
            parameters = urlencode({"limit": "200", "continue": token, **query})
            yield (page := self.request("GET", f"{path}?{parameters}", accept=accept))
            if not (token := page["metadata"].get("continue")):
                return

    def wait(
        self, plural: str, stored: Object, is_done: Callable[[Object], object], seconds: float | None = None
    ) -> Object:
        """The first version of an object for which `is_done` holds, or after `seconds` the latest."""
        name, uid = stored["metadata"]["name"], stored["metadata"]["uid"]
        deadline = time.monotonic() + (seconds or float("inf"))
        deleted = NotFoundError("NotFound", f"{stored['kind']} {name} was deleted.")
        while not is_done(stored) and time.monotonic() < deadline:
            query = {"watch": "true", "fieldSelector": f"metadata.name={name}"}
            query |= {"resourceVersion": stored["metadata"]["resourceVersion"]}
            query |= {"timeoutSeconds": str(max(1, round(min(WATCH_SECONDS, deadline - time.monotonic()))))}
            with self.stream(f"{self.path(plural)}?{urlencode(query)}") as lines, suppress(ValueError, *BROKEN):
                for event in map(json.loads, lines):
                    if event["type"] not in ("ADDED", "MODIFIED") or event["object"]["metadata"]["uid"] != uid:
                        break
                    stored = dict(event["object"])
                    if is_done(stored):
                        return stored
            try:
                stored = self.get(plural, name)
            except NotFoundError:
                raise deleted from None
            if stored["metadata"]["uid"] != uid:
                raise deleted
            # An object's own version can be too old to watch from.
            stored["metadata"]["resourceVersion"] = "0"
        return stored

    @contextmanager
    def stream(self, path: str, timeout: float | None = REQUEST_TIMEOUT_SECONDS) -> Iterator[http.client.HTTPResponse]:
        connection, sock, response = self._exchange(
            "GET", path, None, "application/json", Backoff(OUTAGE_PATIENCE_SECONDS), once=False
        )

        def wake() -> None:
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

        with closing(connection), response, scope().waiting(wake):
            sock.settimeout(timeout)
            yield response

    def request(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        *,
        accept: str = "application/json",
        patience: float = OUTAGE_PATIENCE_SECONDS,
        once: bool = False,
    ) -> Object:
        """With `once`, a request that may have taken effect raises InDoubtError, and is not repeated."""
        backoff = Backoff(patience)
        while True:
            connection, _, response = self._exchange(method, path, body, accept, backoff, once=once)
            try:
                answer: Object = json.loads(response.read())
            except (ValueError, *BROKEN) as error:
                connection.close()
                if once:
                    raise InDoubtError(*self.unreachable(error).args) from None
                if isinstance(error, ValueError) or not backoff.wait():
                    raise self.unreachable(error) from None
            else:
                self._pool.put(connection)
                return answer

    def unreachable(self, error: object) -> ClusterError:
        cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error
        advice = "Check the context, and that `kubectl version` works."
        return ClusterError("Unreachable", f"Cannot reach the cluster at {self.server.url}: {cause}. {advice}")

    def refusal(self, status: int, body: bytes) -> SandboxError:
        answer: Object = {}
        with suppress(ValueError, TypeError):
            answer |= json.loads(body)
        reason, message = answer.get("reason", ""), answer.get("message") or f"HTTP status {status}"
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
            advice = f" An admin can allow it with: {binding}" if GROUP in message and " cannot " in message else ""
            return PermissionDeniedError("Forbidden", f"{message.rstrip('.')}.{advice}")
        if status == HTTPStatus.NOT_FOUND and not answer.get("details", {}).get("name"):
            message = f"SandboxRun is not installed at {self.server.url}, or is too old. Install its Helm chart."
            return ClusterError("NotInstalled", message)
        if status == HTTPStatus.NOT_FOUND:
            return NotFoundError("NotFound", f"{message}. Check the name, and the namespace ({self.namespace}).")
        if status in PASSING_STATUSES:
            return self.unreachable(message)
        return InvalidRequestError(reason or "Invalid", explain_refusal(answer, message))

    def close(self) -> None:
        self._pool.close()

    def _exchange(
        self, method: str, path: str, body: Object | None, accept: str, backoff: Backoff, *, once: bool
    ) -> tuple[Connection, socket.socket, http.client.HTTPResponse]:
        """Returns at the headers of a success. A cluster that was never reached gets no second try."""
        renewed, may_reuse = False, method == "GET"
        while True:
            identity, delay, was_sent = self.credentials.current(), None, False
            # A write gets a new connection: on one that was dropped in silence, nobody could tell whether it arrived.
            pooled = self._pool.take(identity.tls) if may_reuse else None
            try:
                with ExitStack() as cleanup:
                    connection = cleanup.enter_context(closing(pooled or self.server.connect(identity.tls)))
                    self._was_reached, sock = True, connection.sock
                    sock.settimeout(POOLED_TIMEOUT_SECONDS if pooled else REQUEST_TIMEOUT_SECONDS)
                    self._send(connection, identity, method, path, body, accept)
                    was_sent = True
                    response = connection.getresponse()
                    sock.settimeout(REQUEST_TIMEOUT_SECONDS)
                    if response.status < HTTPStatus.MULTIPLE_CHOICES:
                        cleanup.pop_all()
                        return connection, sock, response
                    status, failure = response.status, self.refusal(response.status, response.read())
            except BROKEN as error:
                if pooled:
                    # The others are probably as stale.
                    self.close()
                    may_reuse = False
                    continue
                failure = self._check_passing(error, in_doubt=once and was_sent)
            else:
                if status == HTTPStatus.UNAUTHORIZED and not renewed and self.credentials.renew(identity):
                    renewed = True
                    continue
                delay = requested_delay(status, response.getheader("Retry-After"))
                _check_repeatable(status, delay, failure, once=once)
            if not backoff.wait(delay):
                raise failure

    def _check_passing(self, error: Exception, *, in_doubt: bool) -> ClusterError:
        """Raises the failure, unless another attempt is safe and may succeed."""
        failure = self.unreachable(error)
        if in_doubt:
            raise InDoubtError(*failure.args) from None
        refused_by_tls = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError)
        if refused_by_tls or not self._was_reached:
            raise failure from None
        return failure

    def _send(
        self, connection: Connection, identity: Identity, method: str, path: str, body: Object | None, accept: str
    ) -> None:
        payload = b"" if body is None else json.dumps(body).encode()
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = [("Accept", accept), ("Content-Type", content_type), ("Content-Length", str(len(payload)))]
        connection.putrequest(method, self.server.prefix + path, skip_host=True)
        for header in [("Host", self.server.authority), *identity.headers, *headers]:
            connection.putheader(*header)
        connection.endheaders(payload)


def _check_repeatable(status: int, delay: int | None, failure: SandboxError, *, once: bool) -> None:
    """Raises the failure, unless another attempt is safe and may succeed."""
    # The API server gives these before it looks at a request. Any other 5xx can follow a write.
    was_turned_away = delay is not None and status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
    if status not in PASSING_STATUSES or not isinstance(failure, ClusterError):
        raise failure
    if once and not was_turned_away:
        raise InDoubtError(*failure.args)
