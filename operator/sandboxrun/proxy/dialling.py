"""Resolves names, and connects to addresses that the policy has checked, directly or through an upstream proxy."""

import asyncio
import ipaddress
import re
import socket
import ssl
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from urllib.parse import urlsplit

from sandboxrun.common.hosts import Address, as_address, is_listed, join_authority
from sandboxrun.protocol.grants import Grant, Upstream
from sandboxrun.proxy.policy import is_internal

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
CHUNK_BYTES = 256 * 1024
CONNECT_SECONDS = 10
# The timeout for each address but the last. It is short, so that a dead or unroutable address delays the next little.
NEXT_ADDRESS_SECONDS = 2
MAX_ADDRESSES = 8
# Lookups have their own threads. A sandbox could block the event loop's small pool with names that resolve slowly.
_RESOLVERS = ThreadPoolExecutor(64)


def upstream_for(grant: Grant, host: str, port: int) -> Upstream | None:
    return None if not grant.upstream or is_listed(host, port, grant.upstream.bypass, ceiling=True) else grant.upstream


def needs_lookup(grant: Grant, host: str, port: int) -> bool:
    """Skip the lookup of an outside name if the upstream proxy resolves names, as our DNS may only time out on it."""
    upstream = upstream_for(grant, host, port)
    return not (upstream and upstream.resolves_names) or is_internal(host)


async def resolve(host: str) -> tuple[Address, ...]:
    """Returns no address if the name does not resolve. The added dot turns the cluster's search domains off."""
    if literal := as_address(host):
        return (literal,)
    try:
        found = await asyncio.get_running_loop().run_in_executor(
            _RESOLVERS, socket.getaddrinfo, f"{host}.", None, socket.AF_UNSPEC, socket.SOCK_STREAM
        )
    except OSError:
        return ()
    return tuple(ipaddress.ip_address(entry[4][0]) for entry in found)


async def connect(grant: Grant, host: str, port: int, addresses: Sequence[Address]) -> Stream:
    """Try the addresses in order. Raises OSError if none answers."""
    upstream = upstream_for(grant, host, port)
    targets = [host] if upstream and upstream.resolves_names else list(map(str, addresses[:MAX_ADDRESSES]))
    failure = OSError("its name does not resolve")
    for target in targets:
        try:
            async with asyncio.timeout(CONNECT_SECONDS if target == targets[-1] else NEXT_ADDRESS_SECONDS):
                if upstream:
                    return await _tunnel(upstream, join_authority(target, port), grant.trusted_cas)
                return await asyncio.open_connection(target, port)
        except OSError as error:
            failure = error
    raise failure


@lru_cache(maxsize=16)
def _upstream_tls(trusted_cas: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Trust a listed intermediate CA, as we do for servers. Turn off Python 3.13's strict checks, which many companies'
    # CAs fail.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if trusted_cas:
        context.load_verify_locations(cadata=trusted_cas.encode("ascii", "ignore").decode())
    return context


async def _tunnel(upstream: Upstream, authority: str, trusted_cas: str) -> Stream:
    url = urlsplit(upstream.url)
    tls = _upstream_tls(trusted_cas) if url.scheme == "https" else None
    reader, writer = await asyncio.open_connection(url.hostname, url.port, ssl=tls)
    try:
        login = f"Proxy-Authorization: {upstream.authorization}\r\n" if upstream.authorization else ""
        writer.write(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n".encode())
        try:
            status = re.match(rb"HTTP/1\.[01] ([0-9]{3})", await reader.readuntil(b"\r\n\r\n"))
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            status = None
        if not (status and status[1].startswith(b"2")):
            raise OSError(f"the upstream proxy answered {status[1].decode() if status else 'nothing'}")
    except BaseException:
        writer.close()
        raise
    return reader, writer
