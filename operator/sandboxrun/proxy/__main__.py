"""Starts the proxy, and drains its connections on SIGTERM."""

import argparse
import asyncio
import ipaddress
import logging
import os
import resource
import signal
import socket
from contextlib import suppress
from pathlib import Path

import uvloop

from sandboxrun.common.constants import PROXY_PORT
from sandboxrun.proxy.grant_cache import GrantCache
from sandboxrun.proxy.listener import Listener
from sandboxrun.proxy.mitm import patches
from sandboxrun.proxy.operator_client import OperatorClient
from sandboxrun.serving.logs import configure_logs
from sandboxrun.serving.probes import serve_probes

log = logging.getLogger("sandboxrun.proxy")
LINK_POLL_SECONDS = 5
# How long to keep accepting after SIGTERM. Nodes send connections here until they see that the Pod left the Service.
ENDPOINT_REMOVAL_SECONDS = 3


async def serve(arguments: argparse.Namespace) -> None:
    link, ready, stopping = arguments.link.read_text(), asyncio.Event(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    # Refuse the API server by its address, as some clouds give Services public ones. The variable may hold a name.
    api_server = socket.getaddrinfo(os.environ["KUBERNETES_SERVICE_HOST"], None, type=socket.SOCK_STREAM)
    cluster_ranges = [*(ipaddress.ip_network(entry[4][0]) for entry in api_server), *arguments.cluster_cidr]
    listener = Listener(
        GrantCache(OperatorClient(arguments.operator, link), link), cluster_ranges, arguments.connections_per_namespace
    )
    server = await asyncio.start_server(listener.serve, port=PROXY_PORT, backlog=1024)
    await serve_probes(ready)
    ready.set()
    log.info("ready")
    # Exit when the shared key changes, so that the kubelet restarts us with it. The old tokens are void by then.
    while not stopping.is_set() and arguments.link.read_text() == link:
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), LINK_POLL_SECONDS)
    if stopping.is_set():
        await asyncio.sleep(ENDPOINT_REMOVAL_SECONDS)
        server.close()
        # Serve the open connections until they close, or until the kubelet kills us after the Pod's grace period.
        while listener.open:  # noqa: ASYNC110 - this polls only during shutdown
            await asyncio.sleep(0.2)
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="sandboxrun-proxy", description="Runs in a Pod, from the Helm chart.")
    parser.add_argument("--operator", required=True, help="a name that resolves to every replica of the operator")
    parser.add_argument("--link", required=True, type=Path, help="the key and certificate shared with the operator")
    parser.add_argument(
        "--cluster-cidr", action="append", default=[], type=ipaddress.ip_network, help="refused like a private range"
    )
    parser.add_argument(
        "--connections-per-namespace", required=True, type=int, help="limits one tenant's use of memory"
    )
    arguments = parser.parse_args()
    configure_logs("info")
    patches.install()
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    uvloop.run(serve(arguments))


if __name__ == "__main__":
    main()
