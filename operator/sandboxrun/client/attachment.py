"""A `pods/exec` to a session's runner, on which one operation runs at a time."""

import json
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.protocol import State
from websockets.sync.client import connect
from websockets.typing import Subprotocol

from sandboxrun.api.constants import CONTAINER, KIB, MIB, RUNNER, Object
from sandboxrun.channel.frames import Decoder, Frame, Kind, ProtocolError
from sandboxrun.client.cluster import BROKEN, Cluster
from sandboxrun.client.errors import protocol_error
from sandboxrun.client.options import require_text
from sandboxrun.client.results import checked, parse_message

STDIN, STDOUT = b"\x00", b"\x01"
HELLO_PATIENCE_SECONDS = 30
# As in images/runner/attachment.go.
INPUT_WINDOW, LEAST_FRAME_COST = 2 * MIB, 4 * KIB
MAX_REQUEST_BYTES = 16 * MIB


class BrokenOffError(Exception):
    """The session's status may say why."""


def json_frame(kind: Kind, message: Object) -> Frame:
    require_text(message)
    return Frame(kind, json.dumps(message).encode())


class Attachment:
    def __init__(self, cluster: Cluster, pod_name: str, session_uid: str) -> None:
        server, (tls, headers) = cluster.server, cluster.credentials.current()
        query = [
            ("container", CONTAINER),
            ("stdin", "true"),
            ("stdout", "true"),
            ("command", RUNNER),
            ("command", "attach"),
        ]
        path = f"{server.prefix}{cluster.path('pods', pod_name, '/api/v1')}/exec?{urlencode(query)}"
        try:
            opening = connect(
                f"{'wss' if server.secure else 'ws'}://{server.authority}{path}",
                sock=server.dial(),
                ssl=tls if server.secure else None,
                server_hostname=server.tls_name if server.secure else None,
                additional_headers=headers,
                user_agent_header=None,
                subprotocols=[Subprotocol("v4.channel.k8s.io")],
                compression=None,
                open_timeout=HELLO_PATIENCE_SECONDS,
                # An answer waits behind output that the caller is slow to take.
                ping_timeout=None,
                close_timeout=0.2,
            )
            self._socket = opening.__enter__()
        except InvalidStatus as error:
            if error.response.status_code in (401, 403):
                raise cluster.refusal(error.response.status_code, bytes(error.response.body)) from None
            raise BrokenOffError(f"pods/exec answered {error.response.status_code}") from None
        except (WebSocketException, *BROKEN) as error:
            raise cluster.unreachable(error) from None
        self._decoder, self._received = Decoder(), deque[Frame]()
        try:
            hello = self.receive(HELLO_PATIENCE_SECONDS)
            if hello.kind != Kind.HELLO or checked(parse_message(hello.payload), "sessionUID", "") != session_uid:
                raise BrokenOffError("the Pod is not this session's")
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        return self._socket.state is State.OPEN

    def send(self, frame: Frame) -> None:
        """The receiving side notices a broken connection."""
        with suppress(ConnectionClosed):
            self._socket.send(STDIN + frame.encode())

    def receive(self, timeout: float | None = None) -> Frame:
        try:
            while not self._received:
                message = self._socket.recv(timeout, decode=False)
                if message[:1] == STDOUT:
                    self._received.extend(self._decoder.feed(message[1:]))
        except (ConnectionClosed, TimeoutError):
            raise BrokenOffError("the connection broke off") from None
        except ProtocolError as error:
            raise protocol_error(str(error)) from None
        return self._received.popleft()

    def close(self) -> None:
        """The runner then ends the operation, and its processes."""
        self._socket.close()


class Operation:
    """Iterate over it for the runner's frames. `answer` is set at the end."""

    def __init__(self, attachment: Attachment, request: Frame) -> None:
        self.answer: Object | None = None
        self._attachment = attachment
        self._room = threading.Condition()
        self._credit, self._over = INPUT_WINDOW, False
        self._input_failure: BaseException | None = None
        attachment.send(request)

    def __iter__(self) -> Iterator[Frame]:
        while self.answer is None:
            frame = self._attachment.receive()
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

    def wait(self) -> None:
        deque(self, maxlen=0)

    def hang_up(self) -> None:
        """Safe from any thread. The reader gets a BrokenOffError, whatever state the runner is in."""
        if self.answer is None:
            self._attachment.close()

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
