"""Forwards ports through the runner. `kubectl port-forward` cannot, as it dials outside the sandbox's kernel."""

import socket
import threading
from collections.abc import Iterable
from contextlib import suppress

import click

from sandboxrun import SandboxError, Session
from sandboxrun.cli import common
from sandboxrun.cli.stdin import CHUNK_BYTES


def forward(session: Session, ports: Iterable[tuple[int, int]]) -> None:
    """Relay each (local, remote) pair of ports until the session ends."""

    def listen() -> None:
        for local, remote in ports:
            try:
                listener = socket.create_server(("127.0.0.1", local))
            except OSError as error:
                raise click.ClickException(f"Cannot listen on port {local}: {error.strerror}. Pick another.") from None
            threading.Thread(target=_accept_forever, args=(session, listener, remote), daemon=True).start()
            click.echo(f"Forwarding from 127.0.0.1:{listener.getsockname()[1]} to port {remote} of {session.name}")

    session.keep_alive(on_open=listen)


def _accept_forever(session: Session, listener: socket.socket, port: int) -> None:
    while True:
        threading.Thread(target=_relay, args=(session, listener.accept()[0], port), daemon=True).start()


def _relay(session: Session, local: socket.socket, port: int) -> None:
    local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        session.connect(port, send=iter(lambda: local.recv(CHUNK_BYTES), b""), on_data=local.sendall)
    except SandboxError as error:
        common.warn(error.message)
    except OSError:
        pass  # The local side has hung up.
    finally:
        # Closing alone would not wake the thread that reads.
        with local, suppress(OSError):
            local.shutdown(socket.SHUT_RDWR)
