"""Requests to the API server. Each is safe to repeat, and is repeated through a short outage."""

import http.client
import json
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from urllib.parse import urlencode

from sandboxrun.api.constants import API_VERSION, GROUP, Object
from sandboxrun.client.connections import Server
from sandboxrun.client.credentials import Credentials
from sandboxrun.client.errors import (
    ClusterError,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    SandboxError,
)
from sandboxrun.client.interrupts import scope
from sandboxrun.client.kubeconfig import Target

RUNS, SESSIONS = "sandboxruns", "sandboxsessions"
REQUEST_ANNOTATION = f"{GROUP}/request"
REQUEST_TIMEOUT_SECONDS = 30
WATCH_SECONDS = 25
OUTAGE_PATIENCE_SECONDS = 60
# A create that is repeated later might follow a run that has already come and gone.
BRIEF_PATIENCE_SECONDS = 5
NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
PASSING_STATUSES = (429, 500, 502, 503, 504)
BROKEN = (OSError, http.client.HTTPException)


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
        self._idle: list[http.client.HTTPConnection] = []
        self._was_reached = False

    def path(self, plural: str, name: str | None = None, root: str = f"/apis/{API_VERSION}") -> str:
        return f"{root}/namespaces/{self.namespace}/{plural}" + ("" if name is None else f"/{checked_name(name)}")

    def get(self, plural: str, name: str, patience: float = OUTAGE_PATIENCE_SECONDS) -> Object:
        return self.request("GET", self.path(plural, name), patience=patience)

    def create(self, path: str, manifest: Object) -> Object:
        """An earlier attempt may have got through, although its answer did not."""
        try:
            return self.request("POST", f"{path}?fieldValidation=Strict", manifest, patience=BRIEF_PATIENCE_SECONDS)
        except InvalidRequestError as error:
            if error.reason != "AlreadyExists":
                raise
            existing = self.request("GET", f"{path}/{manifest['metadata']['name']}")
            if not is_made_by(existing, manifest):
                raise
            return existing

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
        connection, sock, response = self._exchange("GET", path, None, "application/json", OUTAGE_PATIENCE_SECONDS)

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
    ) -> Object:
        deadline = time.monotonic() + patience
        while True:
            connection, _, response = self._exchange(method, path, body, accept, deadline - time.monotonic())
            try:
                answer: Object = json.loads(response.read())
            except (ValueError, *BROKEN) as error:
                connection.close()
                if isinstance(error, ValueError) or time.monotonic() > deadline:
                    raise self.unreachable(error) from None
            else:
                self._idle += [connection] if connection.sock else []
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
        if status == HTTPStatus.UNAUTHORIZED:
            return PermissionDeniedError("Unauthorized", "The cluster does not accept your credentials. Log in again.")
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
        return InvalidRequestError(reason or "Invalid", message)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _exchange(
        self, method: str, path: str, body: Object | None, accept: str, patience: float
    ) -> tuple[http.client.HTTPConnection, socket.socket, http.client.HTTPResponse]:
        """Returns at the headers of a success. A cluster that was never reached gets no second try."""
        deadline, pause, renewed = time.monotonic() + patience, 0.0, False
        while True:
            try:
                connection, sock, response = self._send(method, path, body, accept)
                if response.status < HTTPStatus.MULTIPLE_CHOICES:
                    return connection, sock, response
                with closing(connection):
                    failure = self.refusal(response.status, response.read())
                if response.status == HTTPStatus.UNAUTHORIZED and not renewed and self.credentials.forget():
                    renewed = True
                elif response.status not in PASSING_STATUSES:
                    raise failure
            except BROKEN as error:
                failure = self.unreachable(error)
                refused_by_tls = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError)
                if refused_by_tls or not self._was_reached:
                    raise failure from None
                # The others are probably as stale.
                self.close()
            if time.monotonic() + pause > deadline:
                raise failure
            time.sleep(pause)
            scope().check()
            pause = min(1.0, 0.1 + 2 * pause)

    def _send(
        self, method: str, path: str, body: Object | None, accept: str
    ) -> tuple[http.client.HTTPConnection, socket.socket, http.client.HTTPResponse]:
        tls, headers = self.credentials.current()
        payload = b"" if body is None else json.dumps(body).encode()
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers += [("Accept", accept), ("Content-Type", content_type), ("Content-Length", str(len(payload)))]
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self.server.connect(tls)
            self._was_reached = True
        try:
            sock = connection.sock
            sock.settimeout(REQUEST_TIMEOUT_SECONDS)
            connection.putrequest(method, self.server.prefix + path, skip_host=True)
            for header in [("Host", self.server.authority), *headers]:
                connection.putheader(*header)
            connection.endheaders(payload)
            return connection, sock, connection.getresponse()
        except BaseException:
            connection.close()
            raise
