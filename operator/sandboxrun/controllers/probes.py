"""Liveness and readiness. An answer at all shows that the event loop turns."""

import asyncio

from aiohttp import web

PORT = 8080


async def serve_probes(ready: asyncio.Event) -> web.AppRunner:
    async def liveness(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ok") if ready.is_set() else web.Response(status=503, text="loading")

    application = web.Application()
    application.add_routes([web.get("/healthz", liveness), web.get("/readyz", readiness)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=PORT).start()
    return runner
