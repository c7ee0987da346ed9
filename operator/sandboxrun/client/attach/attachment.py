"""A `pods/exec` to a session's runner, on which one operation runs at a time."""

import json
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlencode

from websockets.http11 import Response

from sandboxrun.client.attach.messages import checked, parse_message
from sandboxrun.client.errors import protocol_error
from sandboxrun.client.kube.cluster import BRIEF_PATIENCE_SECONDS, BROKEN, Cluster
from sandboxrun.client.kube.connections import TRUSTED_IDLE_SECONDS
from sandboxrun.client.kube.credentials import Identity
from sandboxrun.client.kube.retries import Backoff, requested_delay
from sandboxrun.client.kube.websocket import WebSocket
from sandboxrun.client.options import require_text
from sandboxrun.common.constants import CONTAINER, KIB, MIB, RUNNER, Object
from sandboxrun.protocol.frames import Decoder, Frame, Kind, ProtocolError

STDIN, STDOUT = b"\x00", b"\x01"
HELLO_PATIENCE_SECONDS = 30
LONGEST_TIMEOUT_SECONDS = 7 * 24 * 3600
# As in images/runner/attachment.go.
INPUT_WINDOW, LEAST_FRAME_COST = 4 * MIB, 4 * KIB
MAX_REQUEST_BYTES = 16 * MIB


class BrokenOffError(Exception):
    """The session's status may say why."""


def json_frame(kind: Kind, message: Object) -> Frame:
    require_text(message)
    return Frame(kind, json.dumps(message).encode())


def _open_exec(cluster: Cluster, pod_name: str) -> WebSocket:
    """Nothing has been asked of the runner yet, so a refused handshake is safe to repeat."""
    query = [
        ("container", CONTAINER),
        ("stdin", "true"),
        ("stdout", "true"),
        ("command", RUNNER),
        ("command", "attach"),
    ]
    path = f"{cluster.path('pods', pod_name, '/api/v1')}/exec?{urlencode(query)}"
    backoff, renewed = Backoff(BRIEF_PATIENCE_SECONDS), False
    while True:
        identity = cluster.credentials.current()
        websocket, response = _handshake(cluster, identity, path)
        if (status := response.status_code) == HTTPStatus.SWITCHING_PROTOCOLS:
            return websocket
        websocket.close()
        if status == HTTPStatus.UNAUTHORIZED and not renewed and cluster.credentials.renew(identity):
            renewed = True
            continue
        delay = requested_delay(status, next(iter(response.headers.get_all("Retry-After")), None))
        if delay is not None and backoff.wait(delay):
            continue
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
            raise cluster.refusal(status, bytes(response.body))
        raise BrokenOffError(f"pods/exec answered {status}")


def _handshake(cluster: Cluster, identity: Identity, path: str) -> tuple[WebSocket, Response]:
    server = cluster.server
    url = f"{'wss' if server.secure else 'ws'}://{server.authority}{server.prefix}{path}"
    try:
        websocket = WebSocket(server.dial(identity.tls), url, "v4.channel.k8s.io")
    except BROKEN as error:
        raise cluster.unreachable(error) from None
    try:
        return websocket, websocket.handshake(identity.headers, HELLO_PATIENCE_SECONDS)
    except BaseException as error:
        websocket.close()
        if isinstance(error, OSError):
            raise BrokenOffError(f"pods/exec failed: {error}") from None
        raise


class Attachment:
    def __init__(self, cluster: Cluster, pod_name: str, session_uid: str) -> None:
        self._socket = _open_exec(cluster, pod_name)
        self._decoder, self._received = Decoder(), deque[Frame]()
        self._last_used = time.monotonic()
        try:
            self._greet(session_uid)
        except BaseException:
            self.close()
            raise

    def _greet(self, session_uid: str) -> None:
        hello = self.receive(HELLO_PATIENCE_SECONDS)
        if (
            hello.kind != Kind.HELLO
            or checked(greeting := parse_message(hello.payload), "sessionUID", "") != session_uid
        ):
            raise BrokenOffError("the Pod is not this session's")
        self.default_timeout = min(max(1, checked(greeting, "timeoutSeconds", 0)), LONGEST_TIMEOUT_SECONDS)

    def is_usable(self) -> bool:
        return time.monotonic() - self._last_used < TRUSTED_IDLE_SECONDS and self._socket.is_open()

    def send(self, frame: Frame) -> None:
        """The receiving side notices a broken connection. It begins to read only after the request."""
        with suppress(OSError):
            self._socket.send(STDIN + frame.encode(), bounded=frame.kind == Kind.REQUEST)

    def receive(self, timeout: float | None = None) -> Frame:
        try:
            while not self._received:
                message = self._socket.receive(timeout)
                if message[:1] == STDOUT:
                    self._received.extend(self._decoder.feed(message[1:]))
        except TimeoutError:
            raise BrokenOffError("its runner gave no answer in time") from None
        except OSError:
            raise BrokenOffError("the connection broke off") from None
        except ProtocolError as error:
            raise protocol_error(str(error)) from None
        self._last_used = time.monotonic()
        return self._received.popleft()

    def hang_up(self) -> None:
        """Safe from any thread. The runner then ends the operation, and its processes."""
        self._socket.hang_up()

    def close(self) -> None:
        self._socket.close()


class Operation:
    """Iterate over it for the runner's frames. `answer` is set at the end."""

    def __init__(self, attachment: Attachment, request: Frame, patience: float | None) -> None:
        self._patience = patience
        self.answer: Object | None = None
        self._attachment = attachment
        self._room = threading.Condition()
        self._credit, self._over = INPUT_WINDOW, False
        self._input_failure: BaseException | None = None
        attachment.send(request)

    def __iter__(self) -> Iterator[Frame]:
        while self.answer is None:
            frame = self._next_frame()
            if frame.kind == Kind.DONE:
                self.answer = parse_message(frame.payload)
            elif frame.kind == Kind.CREDIT:
                with self._room:
                    self._credit += int.from_bytes(frame.payload[:4])
                    self._room.notify_all()
            else:
                yield frame
        if self._input_failure:
            raise self._input_failure

    def _next_frame(self) -> Frame:
        """Only our own waiting uses up the patience, and not a slow listener's."""
        if self._patience is None:
            return self._attachment.receive()
        began = time.monotonic()
        frame = self._attachment.receive(max(self._patience, 0.001))
        self._patience -= time.monotonic() - began
        return frame

    def wait(self) -> None:
        deque(self, maxlen=0)

    def hang_up(self) -> None:
        """Safe from any thread. The reader gets a BrokenOffError, whatever state the runner is in."""
        if self.answer is None:
            self._attachment.hang_up()

    def control(self, frame: Frame) -> None:
        """Safe from any thread. Nothing reaches the attachment's next operation."""
        with self._room:
            if not self._over:
                self._attachment.send(frame)

    def abort(self) -> None:
        self.control(Frame(Kind.ABORT))

    def feed(self, frames: Iterable[Frame]) -> None:
        """From a thread, since the source may block for ever, and output must be read meanwhile."""
        threading.Thread(target=self._feed, args=(frames,), daemon=True).start()

    def finish(self) -> None:
        with self._room:
            self._over = True
            self._room.notify_all()

    def _feed(self, frames: Iterable[Frame]) -> None:
        try:
            for frame in frames:
                with self._room:
                    self._room.wait_for(lambda: self._credit > 0 or self._over)
                    if self._over:
                        return
                    self._credit -= max(len(frame.payload), LEAST_FRAME_COST)
                    self._attachment.send(frame)
        except BaseException as error:
            self._input_failure = error
            self.abort()
        else:
            self.control(Frame(Kind.INPUT_END))
