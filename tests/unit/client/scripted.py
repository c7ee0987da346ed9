"""An API server with a session's runner behind it, on loopback. One thread serves all of it."""

import asyncio
import base64
import json
import struct
import threading
import zlib
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

from aiohttp import web

from sandboxrun.common.cutting import encoded_size
from sandboxrun.protocol.frames import Frame, Kind

KIB, MIB = 1 << 10, 1 << 20
STREAM, HEADER = 86, struct.Struct(">BBI")
TIME = "2026-01-01T00:00:00Z"
READY = {"phase": "Ready", "observedGeneration": 1, "sandbox": {"podName": "box"}}
READY |= {"baseImage": {"name": "image", "id": "sha256:1"}}
READY |= {"startTime": TIME, "expiryTime": TIME.replace("T00", "T04")}
COMPLETED = {"phase": "Succeeded", "reason": "Completed", "message": "", "exitCode": 0, "timing": {}}
COMPLETED |= {"startTime": TIME, "completionTime": TIME}


def cost(payload):
    return max(len(payload), 4 * KIB)


class Stream:
    """One operation, as the runner sees it. It keeps to its credit, and checks the client's."""

    def __init__(self, runner, socket, stream_id, request):
        self.runner, self.socket, self.id, self.request = runner, socket, stream_id, request
        self.inputs, self.has_credit = asyncio.Queue(), asyncio.Event()
        self.credit, self.input_credit = (256 * KIB, 64 * KIB) if runner.multiplexes else (float("inf"), 4 * MIB)
        self.sent, self.sizes = 0, [request.get("terminal")]

    def take(self, kind, payload):
        if kind == Kind.ABORT:
            self.task.cancel()
        elif kind == Kind.CREDIT:
            self.credit += int.from_bytes(payload)
            self.has_credit.set()
        elif kind == Kind.RESIZE:
            self.sizes.append(json.loads(payload))
        else:
            if kind != Kind.INPUT_END:
                self.runner.faults += ["input without credit"] * (self.input_credit <= 0)
                self.input_credit -= cost(payload)
            self.inputs.put_nowait((kind, payload))

    async def emit(self, kind, payload=b""):
        if self.runner.multiplexes:
            kind, payload = STREAM, struct.pack(">IB", self.id, kind) + payload
        await self.socket.send_bytes(b"\x01" + Frame(kind, payload).encode())

    async def send(self, kind, payload):
        while self.credit <= 0:
            self.has_credit.clear()
            await self.has_credit.wait()
        self.credit -= cost(payload)
        await self.emit(kind, payload)
        self.sent += len(payload)
        await asyncio.sleep(0)

    async def input(self):
        while (frame := await self.inputs.get())[0] != Kind.INPUT_END:
            self.input_credit += cost(frame[1])
            await self.emit(Kind.CREDIT, cost(frame[1]).to_bytes(4))
            yield frame


class Runner:
    """The code, the command's last word or the path names one of the methods `do_*`. Anything else is printed."""

    def __init__(self, cluster, multiplexes):
        self.cluster, self.multiplexes = cluster, multiplexes
        self.streams, self.aborted, self.faults, self.files, self.followers = [], [], [], {}, {}
        self.sockets, self.now, self.peak = [], Counter(), Counter()
        self.is_stopped, self.drops_output, self.attempts = False, False, 0

    @contextmanager
    def counting(self, name, amount=1):
        self.now[name] += amount
        self.peak[name] = max(self.peak[name], self.now[name])
        try:
            yield
        finally:
            self.now[name] -= amount

    async def attach(self, request):
        self.attempts += 1
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"], max_msg_size=0)
        await socket.prepare(request)
        self.sockets.append(socket)
        hello = {"sessionUID": f"uid-{request.match_info['pod']}", "timeoutSeconds": 7} | (
            {"multiplex": True} if self.multiplexes else {}
        )
        if not self.is_stopped:
            await socket.send_bytes(b"\x01" + Frame(Kind.HELLO, json.dumps(hello).encode()).encode())
        streams, buffer = {}, bytearray()
        try:
            with self.counting("attachments"):
                async for message in socket:
                    buffer += message.data[1:]
                    while len(buffer) >= HEADER.size and len(buffer) >= HEADER.size + HEADER.unpack_from(buffer)[2]:
                        _, kind, length = HEADER.unpack_from(buffer)
                        self.route(socket, streams, kind, bytes(buffer[HEADER.size : HEADER.size + length]))
                        del buffer[: HEADER.size + length]
        finally:
            for stream in streams.values():
                stream.task.cancel()
        return socket

    def route(self, socket, streams, kind, payload):
        stream_id = 0
        if self.is_stopped:
            return
        if kind == STREAM:
            self.faults += ["an old runner got a STREAM frame"] * (not self.multiplexes)
            (stream_id, kind), payload = struct.unpack_from(">IB", payload), payload[5:]
        if kind == Kind.REQUEST:
            is_taken = stream_id in streams and (stream_id or not streams[0].task.done())
            self.faults += ["a stream was used twice"] * bool(is_taken)
            stream = streams[stream_id] = Stream(self, socket, stream_id, json.loads(payload))
            self.streams.append(stream)
            stream.task = asyncio.create_task(self.perform(stream, len(payload)))
        elif stream_id in streams:
            streams[stream_id].take(kind, payload)

    async def perform(self, stream, size):
        request, answer = stream.request, {"result": {"outcome": "exited", "exitCode": 0}}
        job = request.get("job", {})
        word = base64.b64decode(job["source"]["text"]).decode() if "source" in job else job.get("command", [""])[-1]
        word = word or request.get("path", "")
        action = getattr(self, f"do_{word}", None) or getattr(self, f"do_{request['operation']}", None)
        try:
            with self.counting(request["operation"]), self.counting("request bytes", size):
                if self.multiplexes and request.get("reportStart") and word != "queue":
                    await stream.emit(Kind.READY)
                await (action(stream) if action else stream.send(Kind.OUT, word.encode()))
            if self.drops_output:
                answer = {"error": "the output was not read in time", "errno": 110}
        except (asyncio.CancelledError, ConnectionError):
            self.aborted.append(word or request["operation"])
            answer = {"error": "aborted"}
        with suppress(ConnectionError):
            await stream.emit(Kind.DONE, json.dumps(answer).encode())

    async def do_hold(self, _):
        await self.cluster.released.wait()

    do_watch = do_hold

    async def do_queue(self, stream):
        await self.cluster.released.wait()
        await stream.emit(Kind.READY)

    async def do_stop(self, _):
        self.is_stopped = True
        await asyncio.Event().wait()

    async def do_probe(self, _):
        pass

    async def do_flood(self, stream):
        await stream.send(Kind.OUT if "job" in stream.request else Kind.ENTRY, b'{"path": "", "type": "file"}')
        while True:
            await stream.send(Kind.OUT, bytes(64 * KIB))

    async def do_half(self, stream):
        await stream.send(Kind.ENTRY, b'{"path": "", "type": "file"}')
        for _ in range(64):
            await stream.send(Kind.OUT, bytes(512 * KIB))
        await self.cluster.released.wait()

    async def do_overrun(self, stream):
        stream.credit = float("inf")
        await self.do_flood(stream)

    async def do_cat(self, stream):
        async for _, data in stream.input():
            await stream.send(Kind.OUT, data)

    async def do_connect(self, stream):
        await (self.do_cat if stream.request["port"] == 7 else self.do_hold)(stream)

    async def do_upload(self, stream):
        pieces = [data async for kind, data in stream.input() if kind == Kind.INPUT]
        self.files[stream.request["path"]] = b"".join(pieces)

    async def do_read(self, stream):
        content = self.files[stream.request["path"]]
        await stream.send(Kind.ENTRY, b'{"path": "", "type": "file"}')
        for start in range(0, len(content), 256 * KIB):
            await stream.send(Kind.OUT, content[start : start + 256 * KIB])

    do_download = do_read

    async def do_snapshot(self, stream):
        """An empty archive."""
        seal = f"sandboxrun-snapshot 1 1024 {zlib.crc32(bytes(1024)):08x}\n".encode()
        await stream.send(Kind.OUT, bytes(1024) + seal.ljust(512, b"\0"))

    async def do_follow(self, stream):
        created = self.followers[stream.request["job"]["runName"]] = asyncio.Future()
        await stream.emit(Kind.READY)
        await stream.send(Kind.OUT, (await created)["spec"]["code"].encode())


class Cluster:
    """It has the session `box`. Other sessions, and runs outside a session, wait until the test calls `release`."""

    def __init__(self, multiplexes):
        self.runner, self.requests, self.released = Runner(self, multiplexes), [], asyncio.Event()
        self.objects, self.watches = defaultdict(dict), 0
        self.store("sandboxsessions", {"kind": "SandboxSession", "metadata": {"name": "box"}, "spec": {}}, READY)

    def store(self, plural, manifest, status):
        name = manifest["metadata"]["name"]
        manifest["metadata"] |= {"uid": f"uid-{name}", "resourceVersion": "1", "generation": 1}
        self.objects[plural][name] = manifest | {"status": status}
        return self.objects[plural][name]

    def release(self):
        self.loop.call_soon_threadsafe(self.released.set)

    def cut_attachments(self):
        for socket in self.runner.sockets:
            asyncio.run_coroutine_threadsafe(socket.close(), self.loop)

    async def serve(self, request):
        plural, name = request.match_info["plural"], request.match_info.get("name")
        self.requests.append((request.method, plural, name))
        if request.method == "POST":
            return await self.create(plural, await request.json())
        if "watch" in request.query:
            return await self.watch(request, plural, request.query["fieldSelector"].partition("=")[2])
        if not name:
            start = int(request.query["continue"] or 0)
            items = list(self.objects[plural].values())
            more = {"continue": str(start + 2)} if items[start + 2 :] else {}
            return web.json_response({"items": items[start : start + 2], "metadata": more})
        if not (stored := self.objects[plural].get(name)):
            return web.json_response({"message": f"{name} not found", "details": {"name": name}}, status=404)
        if request.method == "PATCH":
            for field, change in (await request.json()).items():
                stored[field] |= change
        if request.method == "DELETE":
            del self.objects[plural][name]
        return web.json_response(stored)

    async def create(self, plural, manifest):
        name, spec = manifest["metadata"]["name"], manifest.get("spec", {})
        if encoded_size(manifest) > 1536 * KIB:
            return web.json_response({"message": "etcdserver: request is too large"}, status=500)
        if name == "on-an-older-cluster" and "onPodLoss" in spec:
            return web.json_response({"reason": "BadRequest", "message": "unknown field"}, status=400)
        if name == "throttled" and not self.released.is_set():
            return web.json_response({}, status=429, headers={"Retry-After": "30"})
        if name == "slow":
            await self.released.wait()
        if follower := self.runner.followers.pop(name, None):
            follower.set_result(manifest)
        status = COMPLETED if "sessionName" in spec else {"phase": "Pending", "message": "Queued."}
        return web.json_response(self.store(plural, manifest, status), status=201)

    async def watch(self, request, plural, name):
        response = web.StreamResponse()
        await response.prepare(request)
        self.watches += 1
        await self.released.wait()
        if stored := self.objects[plural].get(name):
            stored["status"] = (
                COMPLETED | {"stdout": stored["spec"]["code"]}
                if plural == "sandboxruns"
                else READY | {"sandbox": {"podName": name}}
            )
            await response.write(json.dumps({"type": "MODIFIED", "object": stored}).encode() + b"\n")
        return response


@contextmanager
def serving(folder, *, multiplexes):
    cluster, loop = Cluster(multiplexes), asyncio.new_event_loop()
    application = web.Application(client_max_size=3 * MIB)
    application.router.add_get("/api/v1/namespaces/default/pods/{pod}/exec", cluster.runner.attach)
    for root in ("/api/v1", "/apis/sandboxrun.dev/v1alpha1"):
        for path in ("{plural}", "{plural}/{name}"):
            application.router.add_route("*", f"{root}/namespaces/default/{path}", cluster.serve)
    server = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.01)
    loop.run_until_complete(server.setup())
    loop.run_until_complete(web.TCPSite(server, "127.0.0.1", 0, backlog=1024).start())
    config = {
        "current-context": "mock",
        "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
        "clusters": [{"name": "mock", "cluster": {"server": f"http://127.0.0.1:{server.addresses[0][1]}"}}],
    }
    cluster.loop, cluster.kubeconfig = loop, folder / "kubeconfig"
    cluster.kubeconfig.write_text(json.dumps(config))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield cluster
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(server.cleanup())
    assert not cluster.runner.faults
