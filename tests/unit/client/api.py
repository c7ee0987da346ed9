"""An API server on loopback, whose answers each test scripts."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.utils import accept_key

from sandboxrun.protocol.frames import Frame, Kind

SESSION_UID = "uid"
WAIT_SECONDS = 20


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    # The client certificate's name.
    user: str | None
    connection: "Handler"

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    def answer(self, status=200, body=None, **headers):
        payload = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        self.connection.send_response(status)
        for name, value in ({"Content_Length": len(payload)} | headers).items():
            self.connection.send_header(name.replace("_", "-"), value)
        self.connection.end_headers()
        self.connection.wfile.write(payload)

    def cut(self):
        self.connection.close_connection = True

    def stay_silent(self):
        self.connection.server.ended.wait(WAIT_SECONDS)
        self.cut()

    def attach(self):
        """Accepts a `pods/exec`, and greets as the runner does."""
        key = accept_key(self.headers["Sec-WebSocket-Key"])
        self.connection.wfile.write(
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            f"Sec-WebSocket-Accept: {key}\r\nSec-WebSocket-Protocol: v4.channel.k8s.io\r\n\r\n".encode()
        )
        self.send_frame(Frame(Kind.HELLO, json.dumps({"sessionUID": SESSION_UID, "timeoutSeconds": 7}).encode()))
        self.cut()

    def send_frame(self, frame):
        message = b"\x01" + frame.encode()
        self.connection.wfile.write(bytes([0x82, len(message)]) + message)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def serve(self):
        peer = self.request.getpeercert() if hasattr(self.request, "getpeercert") else None
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, peer and peer["subject"][0][0][1], self)
        self.server.requests.append(request)
        self.server.respond(request)

    do_GET = do_POST = do_PATCH = do_DELETE = do_CONNECT = serve  # noqa: N815

    def log_message(self, *_):
        pass


class Api(ThreadingHTTPServer):
    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.ended, self.respond = [], threading.Event(), Request.answer
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def script(self, *steps):
        """One step for each request. The last one repeats."""
        left = list(steps)
        self.respond = lambda request: (left.pop(0) if len(left) > 1 else left[0])(request)

    def accept(self, is_known, then=Request.answer):
        self.respond = lambda request: then(request) if is_known(request) else request.answer(401)

    def seen(self, field):
        return [getattr(request, field) for request in self.requests]


def reply(*arguments, **headers):
    return lambda request: request.answer(*arguments, **headers)


@contextmanager
def serving(tls=None):
    with Api(tls) as api:
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield api
        finally:
            api.ended.set()
            api.shutdown()
