"""A plain HTTP client of the gateway, as a user in another language would have."""

import json
import socket
from urllib.parse import urlsplit

import httpx2
from websockets.sync.client import connect

from dev import gateway
from sandboxrun import Client
from tests.e2e.harness import unique

EVENTS = {"accept": "text/event-stream"}


class Caller:
    def __init__(self, url, credential, name=""):
        self.url, self.credential, self.name = url, credential, name
        self.headers = {"authorization": f"Bearer {credential}"} if credential else {}
        self.http = httpx2.Client(base_url=url, headers=self.headers, timeout=120, trust_env=False, verify=False)

    @classmethod
    def with_new_key(cls, url, space, *flags):
        return cls(url, gateway.create_key(space.name, name := unique("key"), *flags), name)

    def at(self, url):
        return Caller(url, self.credential, self.name)

    def sdk(self):
        return Client(url=self.url, api_key=self.credential)

    def ok(self, method, path, body=None, **options):
        answer = self.http.request(method, path, json=body, **options)
        assert answer.is_success, answer.text
        return answer.json() if answer.headers.get("content-type") == "application/json" else answer.content

    def refusal(self, method, path, body=None, **options):
        answer = self.http.request(method, path, json=body, **options)
        assert answer.is_error, answer.text
        return answer.status_code, answer.json()["code"]

    def events(self, method, path, body=None, **options):
        with self.http.stream(method, path, json=body, headers=EVENTS, **options) as answer:
            assert answer.is_success, answer.read()
            for line in answer.iter_lines():
                if line.startswith("event: "):
                    name = line.removeprefix("event: ")
                elif line.startswith("data: "):
                    yield name, json.loads(line.removeprefix("data: "))

    def session(self, name=None, **spec):
        """Makes one, and returns its path."""
        return f"/v1/sessions/{self.ok('POST', '/v1/sessions', spec, params={'name': name} if name else {})['id']}"

    def output(self, session, command):
        result = self.ok("POST", f"{session}/exec", {"command": command})
        assert result["reason"] == "Completed", result
        return result["stdout"]

    def token(self, session, *permissions, **fields):
        return Caller(self.url, self.ok("POST", f"{session}/tokens", {"permissions": permissions} | fields)["token"])

    def socket(self):
        return socket.create_connection(("127.0.0.1", urlsplit(self.url).port), 30)

    def websocket(self, path, host="localhost", **options):
        options.setdefault("additional_headers", self.headers)
        return connect(f"ws://{host}{path}", sock=self.socket(), proxy=None, **options)

    def head(self, method, path, *lines):
        fields = [f"{method} {path} HTTP/1.1", "host: localhost", f"authorization: Bearer {self.credential}", *lines]
        return "\r\n".join([*fields, "\r\n"]).encode()
