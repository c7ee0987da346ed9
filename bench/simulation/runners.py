"""Stands in for a kubelet's exec endpoint, and for the runner behind it. It runs in a Pod of the operator's image.

Every run prints 42 at once. The API server passes each WebSocket on, as it does to a real kubelet.
"""

import ssl
import tempfile

import uvloop
from aiohttp import web
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from sandboxrun.protocol.frames import OFFSET, Decoder, Frame, Kind
from sandboxrun.protocol.runner import RunnerResult, RunnerState, StartRequest
from sandboxrun.serving.certificates import issue, new_authority

PORT = 10250


async def serve_exec(request: web.Request) -> web.WebSocketResponse:
    socket, decoder = web.WebSocketResponse(protocols=["v4.channel.k8s.io"]), Decoder()
    instance = "".join(filter(str.isalnum, request.match_info["pod"]))
    state = RunnerState(instance=instance, boot_id="guest", network="untried", filtered=False)

    async def send(*frames: Frame) -> None:
        await socket.send_bytes(b"\x01" + b"".join(frame.encode() for frame in frames))

    def changed(**fields: object) -> Frame:
        nonlocal state
        return Frame.of(Kind.STATE, state := state.model_copy(update=fields))

    await socket.prepare(request)
    await send(changed())
    await send(changed(network="proven", filtered=True))
    async for message in socket:
        for frame in decoder.feed(message.data[1:]):
            if frame.kind == Kind.PREPARE:
                await send(changed(warmup="preparing"))
                await send(changed(warmup="ready"))
            elif frame.kind == Kind.START:
                uid = StartRequest.model_validate_json(frame.payload).run_uid
                result = RunnerResult(run_uid=uid, outcome="exited", exit_code=0)
                await send(changed(run_uid=uid, started=True, busy=True))
                await send(Frame(Kind.STDOUT, OFFSET.pack(0) + b"42\n"))
                await send(changed(busy=False), Frame.of(Kind.RESULT, result))
    return socket


def main() -> None:
    key, certificate = issue(new_authority("Simulation"), "kubelet")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        file.write(certificate.public_bytes(Encoding.PEM))
        file.flush()
        context.load_cert_chain(file.name)
    application = web.Application()
    application.router.add_route("*", "/exec/{namespace}/{pod}/{container}", serve_exec)
    web.run_app(application, port=PORT, ssl_context=context, access_log=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    main()
