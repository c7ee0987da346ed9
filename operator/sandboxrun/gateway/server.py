"""Listens, and serves until it is stopped."""

import asyncio
import logging
import socket
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, disable_created_metrics, generate_latest

from sandboxrun.client.errors import SandboxError
from sandboxrun.client.kube.cluster import Cluster
from sandboxrun.client.kube.connections import keep_alive
from sandboxrun.client.kube.kubeconfig import find_target
from sandboxrun.common.constants import Object
from sandboxrun.gateway import limits
from sandboxrun.gateway.api.app import build_app
from sandboxrun.gateway.connections import IDLE_SECONDS, HttpConnection, WebSocketConnection
from sandboxrun.gateway.e2b.timeouts import keep_timeouts
from sandboxrun.gateway.gate import Gate
from sandboxrun.gateway.state import Gateway, Settings
from sandboxrun.serving.logs import configure_logs

log = logging.getLogger(__name__)
RELOAD_SECONDS, CLEAN_UP_SECONDS = 60, 5


@dataclass(frozen=True)
class Listening:
    host: str
    port: int
    probes_port: int | None
    # The files of the certificate and its key.
    tls: tuple[str, str] | None
    drain_seconds: int


def serve(place: Object, settings: Settings, listening: Listening) -> None:
    """`place` has the kubeconfig and its context."""
    configure_logs("info")
    disable_created_metrics()  # type: ignore[no-untyped-call]
    cluster = Cluster(find_target(place["kubeconfig"], place["context"]), None)
    gateway = Gateway(cluster, settings)
    app = build_app()
    app.add_middleware(Gate, gateway=gateway)
    certificate, key = listening.tls or (None, None)
    config = uvicorn.Config(
        app,
        http=HttpConnection,
        ws=WebSocketConnection,
        ws_max_size=limits.MESSAGE_BYTES,
        ws_per_message_deflate=False,
        # A pong can wait behind input that the sandbox has yet to read.
        ws_ping_timeout=None,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=listening.drain_seconds,
    )
    # Here a bad certificate or a port in use is an OSError. Inside uvicorn it would be a traceback.
    config.load()
    family = socket.AF_INET6 if ":" in listening.host else socket.AF_INET
    listener = socket.create_server((listening.host, listening.port), family=family, backlog=config.backlog)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    keep_alive(listener)
    _raise_file_limit()
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(_run(gateway, config, listener, listening))


def _raise_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 5 * limits.CONNECTIONS), hard))


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Requests that outlast the drain are cancelled. They get a moment to remove their sandboxes."""
        await super().shutdown(sockets)
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=CLEAN_UP_SECONDS)


async def _run(gateway: Gateway, config: uvicorn.Config, listener: socket.socket, listening: Listening) -> None:
    await gateway.load()
    chores = [
        gateway.follow(),
        keep_timeouts(gateway),
        *([_reload_certificate(config, *listening.tls)] if listening.tls else []),
    ]
    tasks = list(map(asyncio.create_task, chores))
    if listening.probes_port:
        tasks.append(asyncio.create_task(_serve_probes(gateway, listening.host, listening.probes_port)))
    await gateway.inventory.loaded.wait()
    log.info("serving", extra={"host": listening.host, "port": listener.getsockname()[1]})
    tasks.append(asyncio.create_task(_Server(config).serve([listener])))
    # A chore that fails takes the replica with it, since keys would no longer be followed.
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    done.pop().result()


async def _reload_certificate(config: uvicorn.Config, certificate: str, key: str) -> None:
    while config.ssl:
        await asyncio.sleep(RELOAD_SECONDS)
        with suppress(OSError):
            config.ssl.load_cert_chain(certificate, key)


async def _serve_probes(gateway: Gateway, host: str, port: int) -> None:
    """Apart from the API, so that neither its limits nor its Ingress cover these."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError), closing(writer):
            path = (await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), limits.HEAD_SECONDS)).split(b" ")[1:2]
            status, body = HTTPStatus.OK, generate_latest() if path == [b"/metrics"] else b"ok"
            try:
                if path == [b"/readyz"]:
                    gateway.keys.require_fresh()
            except SandboxError as error:
                status, body = HTTPStatus.SERVICE_UNAVAILABLE, error.message.encode()
            head = f"HTTP/1.0 {status.value} {status.phrase}\r\ncontent-type: {CONTENT_TYPE_PLAIN_0_0_4}\r\n\r\n"
            writer.write(head.encode() + body)

    await (await asyncio.start_server(answer, host, port)).serve_forever()
