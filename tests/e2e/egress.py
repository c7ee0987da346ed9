"""What the tests of network mode Proxy share."""

from contextlib import contextmanager
from dataclasses import dataclass

from dev.mock import Mock
from tests.e2e.harness import Namespace, unique

TOKEN = {"secretName": "token", "key": "token", "env": "TOKEN"}
CURL = "curl --silent --show-error --max-time 20"
BEARER = '--header "Authorization: Bearer $TOKEN"'
# Once one replica of the proxy shows a change, the other may act on its older answer for this long.
REPLICA_LAG_SECONDS = 3
# Python that opens a tunnel, and gives the socket and the proxy's status line.
CONNECT = """
import base64, os, socket, urllib.parse
def connect(target, proxy=os.environ["HTTPS_PROXY"]):
    url = urllib.parse.urlsplit(proxy)
    tunnel = socket.create_connection((url.hostname, url.port), 30)
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    tunnel.sendall(f"CONNECT {target} HTTP/1.1\\r\\nProxy-Authorization: Basic {login}\\r\\n\\r\\n".encode())
    head = b""
    while not head.endswith(b"\\r\\n\\r\\n") and (byte := tunnel.recv(1)):
        head += byte
    return tunnel, head.decode().partition("\\r\\n")[0]
"""


@dataclass
class World:
    space: Namespace
    mock: Mock
    class_name: str

    def shape(self, **network):
        return {"className": self.class_name, "language": "dev", "network": network}

    @contextmanager
    def session(self, **options):
        with self.space.client().session(**{"class_name": self.class_name, "language": "dev"} | options) as box:
            yield box

    def authorizations(self, path):
        return [request["headers"].get("authorization") for request in self.mock.requests(path)]


def new_path():
    return f"/{unique('path')}"


def output(result):
    assert result.ok, result.message + result.stdout + result.stderr
    return result.stdout


def status_of(box, target, *proxy):
    """The proxy's answer to a CONNECT from a session."""
    return output(box.run(f"{CONNECT}print(connect(*{[target, *proxy]})[1])")).removeprefix("HTTP/1.1 ")
