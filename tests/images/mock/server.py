"""HTTP/1, HTTP/2, WebSocket, git, ssh, PostgreSQL, package indexes, a registry, models, TCP and a company's proxy."""

import asyncio
import base64
import hashlib
import io
import json
import os
import ssl
import struct
import subprocess
import zipfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl

import models
from hypercorn.asyncio import serve
from hypercorn.config import Config

WHEEL = "mocked-1.0-py3-none-any.whl"
MEBIBYTE = bytes(2**20)


def log(**facts):
    print(json.dumps(facts), flush=True)


def wheel():
    files = {
        "mocked.py": "ANSWER = 42\n",
        "mocked-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: mocked\nVersion: 1.0\n",
        "mocked-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "mocked-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def git(scope, headers, body):
    if headers.get("authorization") != f"Basic {base64.b64encode(os.environb[b'GIT_LOGIN']).decode()}":
        return 401, {"www-authenticate": 'Basic realm="git"'}, [b""]
    variables = {
        "GIT_PROJECT_ROOT": "/tmp",
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "mock",
        "PATH_INFO": scope["path"],
        "REQUEST_METHOD": scope["method"],
        "QUERY_STRING": scope["query_string"].decode(),
        "CONTENT_TYPE": headers.get("content-type", ""),
    }
    answer = subprocess.run(["git", "http-backend"], input=body, env=os.environ | variables, capture_output=True)
    head, _, content = answer.stdout.partition(b"\r\n\r\n")
    return 200, dict(line.split(": ", 1) for line in head.decode().lower().splitlines()), [content]


def stored_package(path):
    """Serves what make_packages.py has made, and under /added what a test has put into /tmp/added."""
    file = Path("/tmp" if path.startswith("/added/") else "/packages", os.path.normpath(path)[1:])
    if path == "/v2/":
        return 200, {}, [b"{}"]
    if not file.is_file():
        return 404, {}, [b""]
    kind = "application/vnd.oci.image.manifest.v1+json" if "/manifests/" in path else "application/octet-stream"
    return 200, {"content-type": kind, "content-length": str(file.stat().st_size)}, [file.read_bytes()]


def respond(scope, headers, body):
    """A status, headers, and pieces, of which a number is a pause."""
    query = dict(parse_qsl(scope["query_string"].decode()))
    match scope["path"].split("/")[1]:
        case "repo.git":
            return git(scope, headers, body)
        case "simple" if scope["path"].endswith(WHEEL):
            return 200, {}, [wheel()]
        case "simple":
            return 200, {"content-type": "text/html"}, [f'<a href="{WHEEL}">{WHEEL}</a>'.encode()]
        case "added" | "apt" | "npm" | "v2":
            return stored_package(scope["path"])
        case "model":
            command = {"name": "shell", "arguments": json.dumps({"command": "echo mended > fix.txt"})}
            is_first = len(json.loads(body)["messages"]) == 1
            reply = {"tool_calls": [{"id": "1", "function": command}]} if is_first else {"content": "Done."}
            return 200, {}, [json.dumps({"choices": [{"message": reply}]}).encode()]
        case "models":
            return models.respond(scope["path"], json.loads(body or "{}"))
        case "events":
            return 200, {"content-type": "text/event-stream"}, [b"data: 1\n\n", int(query["pause"]), b"data: 2\n\n"]
        case "redirect":
            return 302, {"location": query["to"]}, [b""]
        case "large":
            return 200, {"content-length": str(int(query["mib"]) * len(MEBIBYTE))}, [MEBIBYTE] * int(query["mib"])
    return 200, {"x-echo": headers.get("x-echo", ""), "content-length": "3"}, [b"ok\n"]


async def application(scope, receive, send):
    if scope["type"] == "lifespan":
        return
    headers, body = {name.decode(): value.decode() for name, value in scope["headers"]}, b""
    facts = {"path": scope["path"], "scheme": scope["scheme"], "version": scope["http_version"], "headers": headers}
    if scope["type"] == "websocket":
        log(**facts)
        await receive()
        await send({"type": "websocket.accept"})
        while (message := await receive())["type"] == "websocket.receive":
            await send({"type": "websocket.send", "text": message["text"].upper()})
        return
    if scope["path"] == "/late":
        await asyncio.sleep(6)
        while (await receive()).get("more_body"):
            pass
    while scope["path"] != "/late":
        body += (message := await receive()).get("body", b"")
        if not message.get("more_body"):
            break
    if scope["path"] != "/unlogged":
        log(**facts, query=scope["query_string"].decode(), size=len(body), sha256=hashlib.sha256(body).hexdigest())
    status, fields, pieces = respond(scope, headers, body)
    encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    for piece in pieces:
        if isinstance(piece, int):
            await asyncio.sleep(piece)
        else:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})


async def pump(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


async def greet_and_echo(reader, writer):
    """It speaks first, and once more after its client has finished."""
    writer.write(b"hello\n")
    name = await reader.readline()
    await pump(reader, writer)
    log(path=f"/closed-{name.decode().strip()}")
    writer.write(b"bye\n")
    writer.close()


async def answer_oddly(reader, writer):
    """With an interim status, and a trailer."""
    with suppress(asyncio.IncompleteReadError):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")
            await asyncio.sleep(0.2)
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nok\n\r\n0\r\nX-Sum: 1\r\n\r\n")


async def answer_as_postgresql(reader, writer):
    """It declines TLS, lets anybody in, and answers each simple query with its own text."""

    def send(kind, content):
        writer.write(kind + struct.pack("!i", len(content) + 4) + content)

    async def receive():
        return await reader.readexactly(struct.unpack("!i", await reader.readexactly(4))[0] - 4)

    while len(await receive()) == 4:
        writer.write(b"N")
    send(b"R", bytes(4))
    send(b"Z", b"I")
    while await reader.read(1) == b"Q":
        query = (await receive())[:-1]
        send(b"T", struct.pack("!h6sihihih", 1, b"query", 0, 0, 25, -1, -1, 0))
        send(b"D", struct.pack("!hi", 1, len(query)) + query)
        send(b"C", b"SELECT 1\0")
        send(b"Z", b"I")
    writer.close()


async def company_proxy(reader, writer):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    log(path="/upstream", head=head)
    onward = await asyncio.open_connection(*head.split()[1].split(":"))
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await asyncio.gather(pump(reader, onward[1]), pump(onward[0], writer))


async def main():
    config = Config()
    config.certfile = config.keyfile = "/tmp/identity"
    config.bind, config.insecure_bind = ["0.0.0.0:8443"], ["0.0.0.0:8080"]
    config.keep_alive_timeout, config.keep_alive_max_requests = 60, 10**6
    await asyncio.start_server(greet_and_echo, port=7000)
    await asyncio.start_server(answer_oddly, port=7001)
    await asyncio.start_server(answer_as_postgresql, port=5432)
    await asyncio.start_server(company_proxy, port=3128)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("/tmp/identity")
    await asyncio.start_server(company_proxy, port=3129, ssl=tls)
    await serve(application, config)


Path("/tmp/identity").write_text(os.environ["IDENTITY"])
subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", "/tmp/repo.git"], check=True)
SSH_SETTINGS = ("-oAuthorizedKeysFile=/ssh/key.pub", "-oPidFile=none", "-oStrictModes=no")
subprocess.run(["/usr/sbin/sshd", "-f/dev/null", "-h/ssh/key", "-p2222", *SSH_SETTINGS], check=True)
asyncio.run(main())
