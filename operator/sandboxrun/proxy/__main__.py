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
# New connections keep coming until every node has dropped us from the Service.
SETTLE_SECONDS = 3


async def serve(arguments: argparse.Namespace) -> None:
    link, ready, stopping = arguments.link.read_text(), asyncio.Event(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    # On some clouds the range of Services is a public one, or this variable holds a name.
    api_server = socket.getaddrinfo(os.environ["KUBERNETES_SERVICE_HOST"], None, type=socket.SOCK_STREAM)
    own = [*(ipaddress.ip_network(entry[4][0]) for entry in api_server), *arguments.cluster_cidr]
    listener = Listener(
        GrantCache(OperatorClient(arguments.operator, link), link), own, arguments.connections_per_namespace
    )
    server = await asyncio.start_server(listener.serve, port=PROXY_PORT, backlog=1024)
    await serve_probes(ready)
    ready.set()
    log.info("ready")
    # A new key means new tokens, so a restart loses nothing.
    while not stopping.is_set() and arguments.link.read_text() == link:
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), LINK_POLL_SECONDS)
    if stopping.is_set():
        await asyncio.sleep(SETTLE_SECONDS)
        server.close()
        # The kubelet ends this wait after the Pod's grace period.
        while listener.open:  # noqa: ASYNC110 - once in the life of a process
            await asyncio.sleep(0.2)
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="sandboxrun-proxy", description="Runs in a Pod, from the Helm chart.")
    parser.add_argument("--operator", required=True, help="a name that resolves to every replica of the operator")
    parser.add_argument("--link", required=True, type=Path, help="the identity that is shared with the operator")
    parser.add_argument(
        "--cluster-cidr", action="append", default=[], type=ipaddress.ip_network, help="refused like a private range"
    )
    parser.add_argument("--connections-per-namespace", required=True, type=int, help="so that none takes all memory")
    arguments = parser.parse_args()
    configure_logs("info")
    patches.install()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    uvloop.run(serve(arguments))


if __name__ == "__main__":
    main()
