"""`git-remote-sandboxrun`, which git starts for a URL of the form sandboxrun::NAMESPACE/SESSION."""

import os
import sys
from contextlib import closing
from urllib.parse import parse_qsl, urlencode

from sandboxrun import Client, SandboxError
from sandboxrun.cli import common
from sandboxrun.cli.stdin import read_stdin
from sandboxrun.common.constants import WORKSPACE

SERVICES = {"connect git-upload-pack": "upload-pack", "connect git-receive-pack": "receive-pack"}


def remote_url(namespace: str, session: str, context: str, kubeconfig: str | None) -> str:
    """The URL names the context, so that switching to another cluster does not break the remote."""
    where = {"context": context, "kubeconfig": kubeconfig and os.path.abspath(kubeconfig)}
    query = urlencode({name: value for name, value in where.items() if value})
    return f"sandboxrun::{namespace}/{session}?{query}".rstrip("?")


def _connect(address: str, service: str) -> int:
    place, _, query = address.partition("?")
    (namespace, _, name), where = place.partition("/"), dict(parse_qsl(query))
    client = Client(namespace, context=where.get("context"), kubeconfig=where.get("kubeconfig"))
    with closing(client.get_session(name)) as session:
        common.write_to(1)(b"\n")
        result = session.exec(
            ["git", service, WORKSPACE],
            stdin=read_stdin(),
            on_stdout=common.write_to(1),
            on_stderr=lambda data: common.warn(data.decode(errors="replace")),
        )
    return common.exit_code_of(result)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("git starts this by itself. See `sandboxrun session create --help`.")
    # The read is unbuffered, since what follows the last command belongs to the sandbox.
    with open(0, "rb", buffering=0, closefd=False) as commands:
        for command in (line.decode().strip() for line in commands):
            if command == "capabilities":
                common.write_to(1)(b"connect\n\n")
                continue
            try:
                sys.exit(_connect(sys.argv[2], SERVICES[command]) if command in SERVICES else bool(command))
            except SandboxError as error:
                sys.exit(f"sandboxrun: {error}")
            except (KeyboardInterrupt, BrokenPipeError):
                sys.exit(1)
