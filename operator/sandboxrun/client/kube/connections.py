"""Connections to the API server, directly or through a proxy."""

import base64
import http.client
import os
import socket
import ssl
import threading
import time
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, unquote, urlsplit

from sandboxrun.client.kube.kubeconfig import bad_config
from sandboxrun.common.constants import Object

CONNECT_TIMEOUT_SECONDS = 10
# A load balancer may drop a quieter connection without a word.
TRUSTED_IDLE_SECONDS = 50
MAX_IDLE_CONNECTIONS = 25
# As in client-go. The system's default is two hours, for which a followed log would hang. macOS has its own name.
KEEPALIVE_SECONDS, KEEPALIVE_OPTIONS = 30, ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL")
NEVER_PROXIED = "localhost,127.0.0.0/8,::1"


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

    def dial(self, tls: ssl.SSLContext) -> socket.socket:
        plain = self._tunnel() if self.proxy else http.client.HTTPConnection(self.host, self.port)
        plain.timeout = CONNECT_TIMEOUT_SECONDS
        plain.connect()
        connected: socket.socket = plain.sock
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in KEEPALIVE_OPTIONS:
            with suppress(AttributeError, OSError):
                connected.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), KEEPALIVE_SECONDS)
        return tls.wrap_socket(connected, server_hostname=self.tls_name) if self.secure else connected

    def connect(self, tls: ssl.SSLContext) -> "Connection":
        connection = Connection(self.host, self.port)
        connection.sock, connection.tls = self.dial(tls), tls
        return connection

    def _tunnel(self) -> http.client.HTTPConnection:
        if not (proxy := _split(self.proxy, "http")):
            raise bad_config("The proxy in proxy-url, HTTPS_PROXY or HTTP_PROXY is not a URL.")
        if proxy.scheme != "http":
            raise bad_config(f"A proxy of the kind {proxy.scheme} is not supported. Use an http:// one.")
        plain = http.client.HTTPConnection(proxy.hostname or "", proxy.port or 80)
        login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
        plain.set_tunnel(self.host, self.port, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {})
        return plain

    def _proxy_from_environment(self) -> str:
        if not (proxy := _variable("https_proxy" if self.secure else "http_proxy")):
            return ""
        entries = f"{NEVER_PROXIED},{_variable('no_proxy')}".lower().split(",")
        return "" if any(_exempts(entry.strip(), self.host, self.port) for entry in entries) else proxy


class Connection(http.client.HTTPConnection):
    # It would reconnect by itself, and without TLS.
    auto_open = 0
    tls: ssl.SSLContext
    idle_since = 0.0


class Pool:
    """Idle connections. Each keeps the client certificate that it was opened with."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Connection] = []

    def take(self, tls: ssl.SSLContext) -> Connection | None:
        with self._lock:
            while self._idle:
                connection = self._idle.pop()
                if connection.tls is tls and time.monotonic() - connection.idle_since < TRUSTED_IDLE_SECONDS:
                    return connection
                connection.close()
        return None

    def put(self, connection: Connection) -> None:
        connection.idle_since = time.monotonic()
        with self._lock:
            self._idle += [connection] if connection.sock else []
            if len(self._idle) > MAX_IDLE_CONNECTIONS:
                self._idle.pop(0).close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()


def _split(url: str, default_scheme: str) -> SplitResult | None:
    """None without a valid host and port."""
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
