"""An API server on loopback whose answers a test scripts."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from kubernetes.aio.client import Configuration

from sandboxrun import kube


@dataclass
class Call:
    method: str
    path: str
    query: dict
    body: object
    at: float = field(default_factory=time.monotonic)

    @property
    def verb(self):
        return "WATCH" if "watch" in self.query else self.method


@dataclass
class Served:
    api: kube.Api
    configuration: Configuration
    calls: list

    def verbs(self):
        return [call.verb for call in self.calls]


def listing(*items, **metadata):
    return web.json_response({"metadata": {"resourceVersion": "1", **metadata}, "items": items})


def failure(status, **details):
    return web.json_response({"kind": "Status", "code": status, "message": "no", "details": details}, status=status)


@asynccontextmanager
async def serving(answer, tls=None):
    """`answer` turns a Call into a response. None keeps a watch open and silent."""
    calls = []

    async def handle(request):
        body = await request.json() if request.can_read_body else None
        calls.append(call := Call(request.method, request.path, dict(request.query), body))
        if (response := answer(call)) is not None:
            return response
        await web.StreamResponse().prepare(request)
        return await asyncio.Future()

    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    configuration = Configuration(host=f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}")
    configuration.client_session_kwargs = {"trust_env": False}
    api = kube.Api(configuration)
    try:
        yield Served(api, configuration, calls)
    finally:
        await api.close()
        await runner.cleanup()


@asynccontextmanager
async def running(*duties):
    tasks = [asyncio.create_task(duty) for duty in duties]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def until(holds):
    async with asyncio.timeout(20):
        while not holds():  # noqa: ASYNC110 - any condition
            await asyncio.sleep(0.01)
