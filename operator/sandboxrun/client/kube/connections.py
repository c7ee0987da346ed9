"""Opens connections to the API server, directly or through a proxy."""

import asyncio
import base64
import os
import socket
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from sandboxrun.client.kube.kubeconfig import bad_config
from sandboxrun.client.runtime.workers import run_brief
from sandboxrun.common.constants import KIB, Object

CONNECT_TIMEOUT_SECONDS = 10
# A load balancer may drop a connection that has been idle for longer, without telling either end.
TRUSTED_IDLE_SECONDS = 50
READ_BYTES = 256 * KIB
# TCP keep-alive as in client-go. With the system's two hours, a followed log would hang. macOS says TCP_KEEPALIVE.
KEEPALIVE_SECONDS, KEEPALIVE_OPTIONS = 30, ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL")
NEVER_PROXIED = "localhost,127.0.0.0/8,::1"
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Server:
    def __init__(self, cluster: Object) -> None:
        self.url = str(cluster["server"]).strip().rstrip("/")
        parts = _split(str(cluster["server"]).strip(), "https")
        if not parts or parts.scheme not in ("http", "https"):
            raise bad_config(f"The server {self.url} is not an https:// or http:// URL.")
        self.secure = parts.scheme == "https"
        self.host, self.port = parts.hostname or "", parts.port or (443 if self.secure else 80)
        self.authority, self.prefix = parts.netloc, parts.path.rstrip("/")
        self.tls_name: str = cluster.get("tls-server-name") or self.host
        proxy = str(cluster.get("proxy-url") or self._proxy_from_environment()).strip()
        self.proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy

    async def dial(self, tls: ssl.SSLContext) -> Streams:
        """Raises OSError, or ClusterError if the proxy's address is unusable."""
        proxy = self._proxy_address()
        address = (proxy.hostname or "", proxy.port or 80) if proxy else (self.host, self.port)
        connected = await _connect(*address)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                if proxy:
                    await self._tunnel(connected, proxy)
                security: Object = {"ssl": tls, "server_hostname": self.tls_name} if self.secure else {}
                return await asyncio.open_connection(sock=connected, limit=READ_BYTES, **security)
        except BaseException:
            connected.close()
            raise

    def _proxy_address(self) -> SplitResult | None:
        if not self.proxy:
            return None
        if not (proxy := _split(self.proxy, "http")):
            raise bad_config("The proxy in proxy-url, HTTPS_PROXY or HTTP_PROXY is not a URL.")
        if proxy.scheme != "http":
            raise bad_config(f"A proxy of the kind {proxy.scheme} is not supported. Use an http:// one.")
        return proxy

    async def _tunnel(self, connected: socket.socket, proxy: SplitResult) -> None:
        loop, http = asyncio.get_running_loop(), h11.Connection(h11.CLIENT)
        host = f"[{self.host}]" if ":" in self.host else self.host.encode("idna").decode()
        headers = [("Host", target := f"{host}:{self.port}")]
        if proxy.username:
            login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
            headers.append(("Proxy-Authorization", f"Basic {login}"))
        try:
            await loop.sock_sendall(connected, http.send(h11.Request(method="CONNECT", target=target, headers=headers)))
            while not isinstance(answer := http.next_event(), h11.Response):
                if answer is h11.NEED_DATA:
                    http.receive_data(await loop.sock_recv(connected, READ_BYTES))
        except h11.ProtocolError:
            raise ConnectionAbortedError("the proxy gave no valid answer") from None
        if answer.status_code >= 300:
            raise ConnectionRefusedError(f"the proxy answered {answer.status_code} {answer.reason.decode('latin-1')}")

    def _proxy_from_environment(self) -> str:
        if not (proxy := _variable("https_proxy" if self.secure else "http_proxy")):
            return ""
        entries = f"{NEVER_PROXIED},{_variable('no_proxy')}".lower().split(",")
        return "" if any(_exempts(entry.strip(), self.host, self.port) for entry in entries) else proxy


async def _connect(host: str, port: int) -> socket.socket:
    """Try the host's addresses in turn, and raise the last one's failure."""
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        addresses = await run_brief(socket.getaddrinfo, host, port, 0, socket.SOCK_STREAM)
    for family, _, protocol, _, address in addresses[:-1]:
        with suppress(OSError):
            return await _connect_to(socket.socket(family, socket.SOCK_STREAM, protocol), address)
    family, _, protocol, _, address = addresses[-1]
    return await _connect_to(socket.socket(family, socket.SOCK_STREAM, protocol), address)


def keep_alive(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in KEEPALIVE_OPTIONS:
        with suppress(AttributeError, OSError):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), KEEPALIVE_SECONDS)


async def _connect_to(sock: socket.socket, address: tuple[object, ...]) -> socket.socket:
    try:
        sock.setblocking(False)
        keep_alive(sock)
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            await asyncio.get_running_loop().sock_connect(sock, address)
    except BaseException as error:
        sock.close()
        if isinstance(error, OSError) and error.errno:
            # asyncio replaces the system's words with "Connect call failed".
            raise OSError(error.errno, os.strerror(error.errno)) from None
        raise
    return sock


def hang_up(writer: asyncio.StreamWriter) -> None:
    """Close at once, and drop what is unsent. The shutdown also works where a forked child shares the socket."""
    if not writer.is_closing():
        # uvloop's sockets refuse this with a TypeError. Its only user, the gateway, never forks.
        with suppress(OSError, AttributeError, TypeError):
            writer.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        writer.transport.abort()


def _split(url: str, default_scheme: str) -> SplitResult | None:
    """Returns None unless the URL has a valid host and port."""
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"{default_scheme}://{url}")
        if parts.hostname and parts.hostname.encode("idna") and parts.port != 0 and " " not in url:
            return parts
    return None


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _exempts(entry: str, host: str, port: int) -> bool:
    """One entry of NO_PROXY, as Go reads it. urllib knows neither ranges nor `*.`, and lets `.a` match `a`."""
    pattern = entry.removesuffix(f":{port}")
    for addresses in (entry, pattern.strip("[]")):
        with suppress(ValueError):
            if ip_address(host) in ip_network(addresses, strict=False):
                return True
    if pattern.startswith(("*.", ".")):
        return host.endswith(pattern.removeprefix("*"))
    return entry == "*" or (bool(pattern) and f".{host}".endswith(f".{pattern}"))
