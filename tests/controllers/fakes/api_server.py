"""Serves a Store to the operator's real API client. A test decides when requests, answers and events arrive."""

import asyncio
from bisect import bisect
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field

from sandboxrun import kube
from sandboxrun.kube.api import REQUEST_TIMEOUT_SECONDS, STALL_SECONDS, WATCH_SECONDS
from sandboxrun.kube.clock import monotonic
from tests.controllers.fakes.loop import spawn
from tests.controllers.fakes.store import StatusError, Store, copied, matches


@dataclass
class Request:
    # GET, POST, PATCH, DELETE, WATCH or EXEC.
    verb: str
    plural: str
    namespace: str = ""
    name: str = ""
    body: object = None
    query: dict = field(default_factory=dict)

    @classmethod
    def parse(cls, verb, path, body, query):
        words = path.split("/")[3 if path.startswith("/api/") else 4 :]
        namespace, words = (words[1], words[2:]) if words[0] == "namespaces" else ("", words)
        return cls(verb, words[0], namespace, words[1] if words[1:] else "", body, query)

    @property
    def phase(self):
        """The phase that a status write sets."""
        patches = self.body if self.verb == "PATCH" else []
        return next((each["value"].get("phase") for each in patches if each["path"] == "/status"), None)


@dataclass
class Fault:
    """Holds the matching requests until it is lifted, or fails them with `status`. Status 0 breaks the connection."""

    selects: Callable[[Request], bool]
    status: int | None
    message: str
    # Whether the server carries the request out first, so that only its answer is hit.
    on_answer: bool
    hits: list = field(default_factory=list)
    was_hit: asyncio.Event = field(default_factory=asyncio.Event)
    lifted: asyncio.Event = field(default_factory=asyncio.Event)


class ApiServer:
    def __init__(self):
        self.store, self.requests = Store(), []
        # Returns the seconds that one hop takes: a request, an answer or an event.
        self.latency = lambda: 0.001
        # Each gets a request before it is carried out, and may raise StatusError.
        self.checks = []
        self._faults = []

    @contextmanager
    def fault(self, verb=None, resource=None, *, where=lambda _: True, status=None, message="", on_answer=False):
        """Without a verb, it hits every request, watch and exec."""

        def selects(request):
            return (
                verb in (None, request.verb) and (not resource or resource.plural == request.plural) and where(request)
            )

        self._faults.append(fault := Fault(selects, status, message, on_answer))
        try:
            yield fault
        finally:
            self._faults.remove(fault)
            fault.lifted.set()

    async def travel(self, request, *, is_answer=False):
        await asyncio.sleep(self.latency())
        for fault in [each for each in self._faults if each.on_answer == is_answer and each.selects(request)]:
            fault.hits.append(request)
            fault.was_hit.set()
            if fault.status is not None:
                raise StatusError(fault.status, fault.message)
            await fault.lifted.wait()

    def count(self, verb, resource):
        return sum((request.verb, request.plural) == (verb, resource.plural) for request in self.requests)

    async def serve(self, request, deadline):
        """Returns a status and a body. A request that arrives after its client gave up is dropped."""
        self.requests.append(request)
        try:
            await self.travel(request)
            if monotonic() > deadline:
                raise StatusError(0)
            for check in self.checks:
                check(request)
            answer = self._carry_out(request)
            await self.travel(request, is_answer=True)
        except StatusError as error:
            return error.status, {"message": error.message}
        return 200, answer

    def _carry_out(self, request):
        resource = kube.PODS if request.plural == kube.PODS.plural else kube.Resource("", "", request.plural)
        if request.verb == "POST":
            return self.store.create(resource, request.namespace, request.body)
        if not request.name:
            items = self.store.list(resource, request.namespace, request.query.get("labelSelector", ""))
            # The only field selector in use asks for the kubelet's warnings, and this cluster has none.
            items = [] if "fieldSelector" in request.query else items
            return {"metadata": {"resourceVersion": str(self.store.version)}, "items": items}
        if not (stored := self.store.get(resource, request.namespace, request.name)):
            raise StatusError(404, "not found")
        if request.verb == "PATCH":
            return self.store.update(resource, stored, patched(stored, request.body))
        if request.verb == "DELETE":
            if not request.body["preconditions"].items() <= stored["metadata"].items():
                raise StatusError(409, "precondition failed")
            return self.store.delete(resource, stored)
        return stored

    async def watch(self, request, version, on_open):
        """Yields the events after a version, until the time for one watch is over."""
        changed, history = asyncio.Event(), self.store.history[request.plural]
        position, end = bisect(history, version, key=lambda change: change[0]), monotonic() + WATCH_SECONDS
        async with asyncio.timeout(STALL_SECONDS):
            await self.travel(request)
        on_open()
        self.store.listeners[request.plural].append(listener := lambda *_: changed.set())
        timer = asyncio.get_running_loop().call_at(end + 0.001, changed.set)
        try:
            while monotonic() < end:
                if position == len(history):
                    changed.clear()
                    await changed.wait()
                    continue
                batch, position = history[position:], len(history)
                async with asyncio.timeout(STALL_SECONDS):
                    await self.travel(request)
                for event in filter(None, (as_event(request, *change) for change in batch)):
                    yield copied(event)
        finally:
            timer.cancel()
            self.store.listeners[request.plural].remove(listener)


def patched(stored, operations):
    result = copied(stored)
    for operation in operations:
        *parents, last = operation["path"].split("/")[1:]
        target = result
        for parent in parents:
            target = target[parent]
        target[last] = operation["value"]
    return result


def as_event(request, version, *versions):
    """An object that stops matching a watch's selector counts as deleted."""
    selector = request.query.get("labelSelector", "")
    old, new = (each if each and matches(each, request.namespace, selector) else None for each in versions)
    if new:
        return {"type": "MODIFIED" if old else "ADDED", "object": new}
    return old and {
        "type": "DELETED",
        "object": old | {"metadata": old["metadata"] | {"resourceVersion": str(version)}},
    }


class InMemoryApi(kube.Api):
    """The real client, with only its HTTP replaced."""

    def __init__(self, server):
        super().__init__(None)
        self._server = server

    async def _exchange(self, method, path, query, headers, body):
        request = Request.parse(method, path, copied(body), query)
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS) as timeout:
            status, answer = await asyncio.shield(spawn(self._server.serve(request, timeout.when())))
        if not status:
            raise ConnectionResetError
        return status, copied(answer), None

    async def watch(self, resource, namespace, version, on_open, **selectors):
        request = Request("WATCH", resource.plural, namespace, query=selectors)
        try:
            async for event in self._server.watch(request, int(version), on_open):
                yield event
        except (StatusError, TimeoutError) as error:
            raise kube.ApiError(f"WATCH {resource.plural}", getattr(error, "status", 0), "") from None
