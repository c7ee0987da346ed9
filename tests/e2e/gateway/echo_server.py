"""Runs in a sandbox, with the standard library alone. It tells what it was sent, and answers as its query asks."""

import base64
import hashlib
import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if key := self.headers["sec-websocket-key"]:
            return self.converse(key)
        size = len(self.rfile.read(int(self.headers["content-length"] or 0)))
        while self.headers["transfer-encoding"] and (length := int(self.rfile.readline(), 16)):
            size += len(self.rfile.read(length + 2)) - 2
        self.send_response(200)
        for name, value in parse_qsl(urlsplit(self.path).query):
            self.send_header(name, value)
        self.send_header("connection", "close")
        self.end_headers()
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.wfile.write(json.dumps({"path": self.path, "headers": headers, "size": size}).encode() + b"\n")
        if self.path == "/endless":
            time.sleep(99)
        return None

    do_POST = do_GET  # noqa: N815

    def converse(self, key):
        """Sends the first frame back, and then closes with the code 4000."""
        proof = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
        first_offer = self.headers["sec-websocket-protocol"].split(",")[0]
        self.send_response(101)
        fields = {"upgrade": "websocket", "connection": "upgrade", "sec-websocket-protocol": first_offer}
        for field in (fields | {"sec-websocket-accept": base64.b64encode(proof).decode()}).items():
            self.send_header(*field)
        self.end_headers()
        (kind, length), mask = self.rfile.read(2), self.rfile.read(4)
        text = bytes(byte ^ mask[index % 4] for index, byte in enumerate(self.rfile.read(length & 127)))
        self.wfile.write(bytes([kind, len(text)]) + text + b"\x88\x02" + (4000).to_bytes(2))
        self.close_connection = True


ThreadingHTTPServer(("127.0.0.1", 8000), Echo).serve_forever()
