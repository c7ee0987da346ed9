"""Answers the runner's question for a name that code has looked up: on which ports may the sandbox reach it?

The name is not resolved here. That waits for the connection, which is judged like any other.
"""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from sandboxrun.api.network import DenialReason
from sandboxrun.common.hosts import join_authority, normal_host
from sandboxrun.proxy.connection import Connection
from sandboxrun.proxy.policy import DeniedHostError, allowed_ports

_REQUEST = re.compile(
    r"LOOKUP /(?P<name>[^ ?]*)(\?busy=(?P<busy>[0-9]{1,5}))? HTTP/1\.1\r\n"
    r"(Proxy-Authorization: (?P<authorization>.*)\r\n)?\r\n"
)


@dataclass(frozen=True)
class Lookup:
    name: str
    # A port of the name that the runner cannot listen on, because a server of the code's has it.
    busy_port: int | None
    proxy_authorization: bytes


def parse(head: bytes) -> Lookup | None:
    """Returns None for any other request."""
    if not (parts := _REQUEST.fullmatch(head.decode("latin-1"))):
        return None
    authorization = (parts["authorization"] or "").encode("latin-1")
    return Lookup(unquote(parts["name"]), int(parts["busy"]) if parts["busy"] else None, authorization)


async def answer(connection: Connection, lookup: Lookup) -> bytes:
    """Raises RefusalError."""
    name = normal_host(lookup.name) or "invalid"
    ports = await connection.judge(name, lambda grant: allowed_ports(grant, lookup.name))
    if lookup.busy_port in ports:
        label = join_authority(name, lookup.busy_port)
        denial = DeniedHostError(DenialReason.PORT_IN_USE, f"A server in the sandbox has the port of {label}.")
        await connection.refuse(label, denial)
    return f"HTTP/1.1 200 OK\r\nPorts: {' '.join(map(str, ports))}\r\n\r\n".encode()
