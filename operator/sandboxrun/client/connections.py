"""Connections to the API server, directly or through a proxy."""

import base64
import http.client
import os
import socket
import ssl
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from sandboxrun.api.constants import Object
from sandboxrun.client.kubeconfig import bad_config

CONNECT_TIMEOUT_SECONDS = 10


class Server:
    def __init__(self, cluster: Object) -> None:
        self.url = str(cluster["server"]).rstrip("/")
        try:
            parts = urlsplit(self.url if "://" in self.url else f"https://{self.url}")
            self.secure = parts.scheme == "https"
            self.host, self.port = parts.hostname or "", parts.port or (443 if self.secure else 80)
        except ValueError:
            raise bad_config(f"The server {self.url} is not a URL.") from None
        self.authority, self.prefix = parts.netloc, parts.path
        self.tls_name: str = cluster.get("tls-server-name") or self.host
        self._proxy: str = cluster.get("proxy-url") or self._proxy_from_environment()

    def dial(self, tls: ssl.SSLContext) -> socket.socket:
        if not self._proxy:
            plain = http.client.HTTPConnection(self.host, self.port, CONNECT_TIMEOUT_SECONDS)
        else:
            proxy = urlsplit(self._proxy if "://" in self._proxy else f"http://{self._proxy}")
            if proxy.scheme != "http":
                raise bad_config(f"A proxy of the kind {proxy.scheme} is not supported. Use an http:// one.")
            plain = http.client.HTTPConnection(proxy.hostname or "", proxy.port, CONNECT_TIMEOUT_SECONDS)
            login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
            plain.set_tunnel(self.host, self.port, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {})
        plain.connect()
        connected: socket.socket = plain.sock
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return tls.wrap_socket(connected, server_hostname=self.tls_name) if self.secure else connected

    def connect(self, tls: ssl.SSLContext) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(self.host, self.port)
        # It would reconnect by itself, and without TLS.
        connection.auto_open = False
        connection.sock = self.dial(tls)
        return connection

    def _proxy_from_environment(self) -> str:
        """As Go reads it: never for loopback, and with ranges in NO_PROXY."""
        name = "https_proxy" if self.secure else "http_proxy"
        if not (proxy := os.environ.get(name.upper()) or os.environ.get(name)):
            return ""
        # Only here, as they are slow to import.
        from ipaddress import ip_address, ip_network
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        exempt = f"localhost,127.0.0.0/8,::1,{os.environ.get('NO_PROXY') or os.environ.get('no_proxy', '')}"
        for entry in map(str.strip, exempt.split(",")):
            with suppress(ValueError):
                if ip_address(self.host) in ip_network(entry, strict=False):
                    return ""
            if proxy_bypass_environment(f"{self.host}:{self.port}", {"no": entry}):
                return ""
        return proxy
