"""Serves liveness, readiness and metrics. Liveness checks nothing: any answer shows that the event loop is running."""

import asyncio

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, disable_created_metrics, generate_latest

PORT = 8080


async def serve_probes(ready: asyncio.Event) -> web.AppRunner:
    async def liveness(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ok") if ready.is_set() else web.Response(status=503, text="loading")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    disable_created_metrics()  # type: ignore[no-untyped-call]
    application = web.Application()
    application.add_routes([web.get("/healthz", liveness), web.get("/readyz", readiness), web.get("/metrics", metrics)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=PORT).start()
    return runner
