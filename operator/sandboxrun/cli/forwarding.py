"""Forwards ports through the attach channel. Kubernetes's own dials from outside the sandbox's kernel."""

import socket
import threading
from collections.abc import Iterable
from contextlib import suppress

import click

from sandboxrun.cli import common
from sandboxrun.client.attach.uploads import input_frames
from sandboxrun.client.errors import SandboxError
from sandboxrun.client.line import Line, raise_for_answer
from sandboxrun.client.options import CHUNK_BYTES
from sandboxrun.protocol.frames import Kind


def forward(line: Line, ports: Iterable[tuple[int, int]]) -> None:
    # An operation that lasts keeps the session from being idle, and breaks off when the session ends.
    with line.operate({"operation": "watch"}) as presence:
        for local, remote in ports:
            try:
                listener = socket.create_server(("127.0.0.1", local))
            except OSError as error:
                raise click.ClickException(f"Cannot listen on port {local}: {error.strerror}. Pick another.") from None
            threading.Thread(target=_accept_forever, args=(line, listener, remote), daemon=True).start()
            click.echo(f"Forwarding from 127.0.0.1:{listener.getsockname()[1]} to port {remote} of {line.name}")
        presence.wait()


def _accept_forever(line: Line, listener: socket.socket, port: int) -> None:
    while True:
        threading.Thread(target=_relay, args=(line, listener.accept()[0], port), daemon=True).start()


def _relay(line: Line, local: socket.socket, port: int) -> None:
    local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        with line.operate({"operation": "connect", "port": port}) as operation:
            operation.feed(input_frames(iter(lambda: local.recv(CHUNK_BYTES), b"")))
            for frame in operation:
                if frame.kind == Kind.OUT:
                    local.sendall(frame.payload)
        raise_for_answer(operation.answer)
    except SandboxError as error:
        common.warn(error.message)
    except OSError:
        pass  # The local side has hung up.
    finally:
        # Closing alone would not wake the thread that reads.
        with local, suppress(OSError):
            local.shutdown(socket.SHUT_RDWR)
