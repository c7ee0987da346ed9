"""Calls to the API server, on plain JSON. The generated models would cost memory and time for nothing."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus

import aiohttp
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import load_incluster_config

from sandboxrun.api.base import Model
from sandboxrun.common.constants import MIB, Object
from sandboxrun.kube.clock import monotonic
from sandboxrun.kube.resources import RUNS, Resource

REQUEST_TIMEOUT_SECONDS = 15
# Runs are large, and a page is in memory whole.
PAGE_SIZE = 20
# The server ends each watch this soon, so a longer silence means a stalled connection.
WATCH_SECONDS = 20
STALL_SECONDS = 25
MAX_EVENT_BYTES = 16 * MIB
LONGEST_RETRY_AFTER_SECONDS = 60
# How often one page of a list is asked for while the server throttles it.
PAGE_TRIES = 10
JSON = "application/json"
METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(Exception):
    """`message` can quote users' data, so it is kept out of the text that gets logged."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(f"{request}: {status or message}")
        # The method and the path, such as `GET /api/v1/pods`.
        self.request = request
        self.status = status
        self.message = message

    @property
    def is_refusal(self) -> bool:
        """Whether the same request would be refused again."""
        return self.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)

    @property
    def is_throttled(self) -> bool:
        return self.status == HTTPStatus.TOO_MANY_REQUESTS

    @property
    def is_stale(self) -> bool:
        """Whether the object has changed or gone since we saw it."""
        return self.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


def in_cluster(connections: int) -> Configuration:
    configuration = Configuration()
    load_incluster_config(configuration)
    configuration.connection_pool_maxsize = connections
    # Python 3.13 would refuse the CAs of many older clusters, which kubectl accepts.
    configuration.disable_strict_ssl_verification = True
    # Otherwise each request waits for two threads that look for a proxy and a .netrc.
    configuration.client_session_kwargs = {"trust_env": False}
    return configuration


class Api:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self.may_write: Callable[[], bool] = lambda: True
        # By method and status, which is 0 without an answer.
        self.requests: Counter[tuple[str, int]] = Counter()
        # By method and path: the time before which the server has asked us not to try again.
        self._retry_at: dict[str, float] = {}

    @cached_property
    def _client(self) -> ApiClient:
        return ApiClient(self._configuration)

    async def get(self, resource: Resource, namespace: str, name: str) -> Object | None:
        try:
            return await self._call("GET", resource.path(namespace, name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def pages(
        self, resource: Resource, namespace: str = "", accept: str = JSON, **selectors: str
    ) -> AsyncIterator[Object]:
        query = {"limit": str(PAGE_SIZE if (resource, accept) == (RUNS, JSON) else 10 * PAGE_SIZE), **selectors}
        while True:
            yield (page := await self._page(resource.path(namespace), query, accept))
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def each(self, resource: Resource, namespace: str = "", **selectors: str) -> AsyncIterator[Object]:
        async for page in self.pages(resource, namespace, JSON, **selectors):
            for item in page["items"]:
                yield item

    async def watch(
        self, resource: Resource, namespace: str, version: str, on_open: Callable[[], None], **selectors: str
    ) -> AsyncIterator[Object]:
        """The events after a version, until the server ends the watch."""
        query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true", **selectors}
        query["timeoutSeconds"] = str(WATCH_SECONDS)
        await self._await_retry_time(name := f"WATCH {resource.path(namespace)}")
        request = await self._client.param_serialize(
            "GET", resource.path(namespace), query_params=list(query.items()), auth_settings=["BearerToken"]
        )
        try:
            async with (await self._client.call_api(*request, _request_timeout=STALL_SECONDS)).response as response:
                if response.status != HTTPStatus.OK:
                    raise self._failure(name, response.status, {}, response.headers.get("Retry-After"))
                on_open()
                while line := await response.content.readline(max_line_length=MAX_EVENT_BYTES):
                    if (event := json.loads(line))["type"] == "ERROR":
                        raise self._failure(name, event["object"].get("code", 0), event["object"])
                    yield event
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ApiError(name, 0, type(error).__name__) from None

    async def create(self, resource: Resource, namespace: str, body: Object, *, strict: bool = False) -> Object:
        return await self._call("POST", resource.path(namespace), body, {"fieldValidation": "Strict"} if strict else {})

    async def patch(self, resource: Resource, stored: Object, fields: Object, subresource: str = "") -> Object:
        """Set fields by JSON pointer, unless the object has changed since it was read."""
        precondition = {"/metadata/resourceVersion": stored["metadata"]["resourceVersion"]}
        operations = [{"op": "add", "path": path, "value": value} for path, value in (precondition | fields).items()]
        path = resource.path_of(stored) + subresource
        return await self._call("PATCH", path, operations, content_type="application/json-patch+json")

    async def apply(self, resource: Resource, manifest: Object) -> Object:
        query = {"fieldManager": "sandboxrun", "force": "true", "fieldValidation": "Strict"}
        return await self._call("PATCH", resource.path_of(manifest), manifest, query, "application/apply-patch+yaml")

    async def write_status(self, resource: Resource, stored: Object, status: Model) -> Object:
        return await self.patch(resource, stored, {"/status": status.to_object()}, "/status")

    async def delete(
        self, resource: Resource, stored: Object, *, unchanged: bool = False, grace_seconds: int | None = None
    ) -> Object:
        """Never deletes a namesake. With `unchanged`, not even a later version of the object."""
        keys = ("uid", "resourceVersion") if unchanged else ("uid",)
        options: Object = {
            "preconditions": {key: stored["metadata"][key] for key in keys},
            "propagationPolicy": "Background",
        }
        options |= {} if grace_seconds is None else {"gracePeriodSeconds": grace_seconds}
        return await self._call("DELETE", resource.path_of(stored), options)

    async def close(self) -> None:
        await self._client.close()

    async def _page(self, path: str, query: dict[str, str], accept: str) -> Object:
        """A throttled page is asked for again, so that a long list need not start over."""
        for _ in range(PAGE_TRIES - 1 if "continue" in query else 0):
            try:
                return await self._call("GET", path, query=query, accept=accept)
            except ApiError as error:
                if not error.is_throttled:
                    raise
        return await self._call("GET", path, query=query, accept=accept)

    async def _await_retry_time(self, request: str) -> None:
        """Delays the repeat of a request until the server's Retry-After has passed. Other requests go on."""
        if (pause := self._retry_at.get(request, 0) - monotonic()) > 0:
            await asyncio.sleep(pause)

    def _failure(self, request: str, status: int, answer: Object, retry_after: str | None = None) -> ApiError:
        asked = retry_after or str((answer.get("details") or {}).get("retryAfterSeconds", ""))
        if seconds := int(asked) if asked.isdecimal() else int(status == HTTPStatus.TOO_MANY_REQUESTS):
            clock = monotonic()
            self._retry_at = {key: until for key, until in self._retry_at.items() if until > clock}
            self._retry_at[request] = clock + min(seconds, LONGEST_RETRY_AFTER_SECONDS)
        return ApiError(request, status, answer.get("message", ""))

    async def _call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: dict[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Object:
        await self._await_retry_time(request := f"{method} {path}")
        if method != "GET" and not self.may_write():
            raise ApiError(request, 0, "the Lease is not held")
        headers = {"Accept": accept, "Content-Type": content_type}
        try:
            status, answer, retry_after = await self._exchange(method, path, query or {}, headers, body)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            self.requests[method, 0] += 1
            raise ApiError(request, 0, type(error).__name__) from None
        self.requests[method, status] += 1
        if status == HTTPStatus.NOT_FOUND and answer is None:
            # The kind is not served, which says nothing of whether the object exists.
            raise ApiError(request, HTTPStatus.NOT_IMPLEMENTED, "")
        if status >= HTTPStatus.BAD_REQUEST:
            raise self._failure(request, status, answer or {}, retry_after)
        if answer is None:
            raise ApiError(request, 0, "the answer is no JSON object")
        return answer

    async def _exchange(
        self, method: str, path: str, query: dict[str, str], headers: dict[str, str], body: object
    ) -> tuple[int, Object | None, str | None]:
        """One HTTP request. Returns the response's status, JSON object and Retry-After header."""
        _, url, all_headers, *_ = await self._client.param_serialize(
            method, path, query_params=list(query.items()), header_params=headers, auth_settings=["BearerToken"]
        )
        response = await self._client.call_api(method, url, all_headers, body, _request_timeout=REQUEST_TIMEOUT_SECONDS)
        return response.status, _json_object(await response.read()), response.headers.get("Retry-After")


def _json_object(content: bytes) -> Object | None:
    """None for any other body. The API server's 429 is plain text, and a load balancer's errors can be HTML."""
    with suppress(ValueError):
        if isinstance(answer := json.loads(content), dict):
            return answer
    return None
