"""Decides whether a connection may go on. `decide` is called again at each step, and whenever the grant changes."""

import ipaddress
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from sandboxrun.api.network import DenialReason
from sandboxrun.common.hosts import (
    Address,
    Pattern,
    as_address,
    is_listed,
    join_authority,
    normal_host,
    parse_pattern,
    split_authority,
)
from sandboxrun.protocol.grants import Grant, Substitution

Range = ipaddress.IPv4Network | ipaddress.IPv6Network
INTERNAL_SUFFIXES = (".localhost", ".cluster.local")
NAT64 = ipaddress.ip_network("64:ff9b::/96")
GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Azure's host agent and Oracle's metadata service. IANA, or some releases of Python, count these ranges as public.
PLATFORM_RANGES = tuple(map(ipaddress.ip_network, ("168.63.129.16/32", "192.0.0.0/24")))


@dataclass(frozen=True)
class Attempt:
    """What the proxy knows so far of where a sandbox wants to go. The texts are the sandbox's own, and unchecked."""

    host: str
    port: int
    # None until the name is resolved. The name must be permitted first, as a DNS lookup can carry data out.
    addresses: tuple[Address, ...] | None = None
    server_name: str | None = None
    # A request's Host headers and its authority.
    request_hosts: tuple[str, ...] = ()
    method: str = ""
    # True if the proxy decrypts the sandbox's TLS, and verifies the server's certificate itself.
    over_our_tls: bool = False

    @property
    def label(self) -> str:
        return join_authority(normal_host(self.host) or "invalid", self.port)


@dataclass(frozen=True)
class Permit:
    host: str
    # The proxy may dial only these addresses.
    addresses: tuple[Address, ...]
    # True if the proxy must decrypt TLS to this host, in order to insert credentials.
    opens_tls: bool
    credentials: tuple[Substitution, ...]


class RefusalError(Exception):
    """The sandbox gets to read the message, so it must reveal nothing that the sandbox does not know already."""

    def __init__(self, outcome: str, message: str, status: HTTPStatus = HTTPStatus.FORBIDDEN) -> None:
        super().__init__(message)
        self.outcome, self.status = outcome, status


class DeniedHostError(RefusalError):
    """A refusal of the host itself, which the status of the run or session records."""

    def __init__(self, reason: DenialReason, message: str) -> None:
        outcomes = {DenialReason.PRIVATE_ADDRESS: "private", DenialReason.HOST_MISMATCH: "mismatch"}
        super().__init__(outcomes.get(reason, "unlisted"), message)
        self.reason = reason


def decide(grant: Grant, attempt: Attempt, cluster_ranges: Sequence[Range]) -> Permit:
    """Returns what the grant permits for this attempt, or raises RefusalError."""
    host, port = normal_host(attempt.host), attempt.port
    refused, of_class = f"SandboxRun refused {attempt.label}:", f"of SandboxClass {grant.class_name}"
    if not host:
        raise DeniedHostError(
            DenialReason.INVALID_HOST, f"{refused} write a plain name, or an address in its usual form."
        )
    if not is_listed(host, port, grant.ceiling, ceiling=True):
        raise DeniedHostError(
            DenialReason.NOT_ALLOWED_BY_CLASS, f"{refused} it is not within spec.network.allowedHosts {of_class}."
        )
    if not is_listed(host, port, grant.allow):
        raise DeniedHostError(
            DenialReason.NOT_LISTED, f"{refused} add it to spec.network.allow of {grant.kind} {grant.name}."
        )

    addresses = (literal,) if (literal := as_address(host)) else attempt.addresses or ()
    listed = [ipaddress.ip_network(text) for text in grant.allowed_cidrs]
    usable = tuple(
        address
        for address in addresses
        if _is_within(address, listed) or not (is_internal(host) or _is_private(address, cluster_ranges))
    )
    # Refuse an internal name that did not resolve. It would otherwise go to the upstream proxy unchecked.
    is_unknown_and_internal = attempt.addresses == () and grant.upstream and is_internal(host)
    if (addresses or is_unknown_and_internal) and not usable:
        message = f"{refused} its address is private. An admin can list the range in spec.network.allowedCIDRs"
        raise DeniedHostError(DenialReason.PRIVATE_ADDRESS, f"{message} {of_class}.")

    agrees = attempt.server_name is None or normal_host(attempt.server_name) == host
    if not agrees or not all(_authority_matches(authority, host, port) for authority in attempt.request_hosts):
        raise DeniedHostError(
            DenialReason.HOST_MISMATCH, f"{refused} the Host header or the TLS server name is another host's."
        )

    credentials = tuple(each for each in grant.credentials if is_listed(host, port, each.hosts))
    if credentials and not grant.authority:
        raise RefusalError(
            "token", f"{refused} the proxy no longer has the CA that this sandbox trusts. Start a new one."
        )
    is_named = attempt.server_name is not None or literal is not None
    # A TRACE gets no credentials, as the server answers it with a copy of the request.
    may_inject = attempt.over_our_tls and is_named and attempt.request_hosts and attempt.method.upper() != "TRACE"
    return Permit(host, usable, bool(credentials) and is_named, credentials if may_inject else ())


def allowed_ports(grant: Grant, name: str) -> list[int]:
    """The ports on which the grant's lists have a name. Raises DeniedHostError if there are none."""
    if not (host := normal_host(name)):
        raise DeniedHostError(DenialReason.INVALID_HOST, "SandboxRun refused a name that is not plain.")
    on_some_port = Pattern(host, frozenset())
    listed = {
        port for each in map(parse_pattern, grant.allow) if each.covers(on_some_port) for port in each.ports or ()
    }
    if ports := sorted(port for port in listed if is_listed(host, port, grant.ceiling, ceiling=True)):
        return ports
    may_be_listed = not listed and any(parse_pattern(each, ceiling=True).covers(on_some_port) for each in grant.ceiling)
    reason = DenialReason.NOT_LISTED if may_be_listed else DenialReason.NOT_ALLOWED_BY_CLASS
    raise DeniedHostError(reason, f"SandboxRun refused {host}.")


def is_internal(host: str) -> bool:
    return f".{host}".endswith(INTERNAL_SUFFIXES)


def _authority_matches(authority: str, host: str, port: int) -> bool:
    try:
        written, written_port = split_authority(authority)
    except ValueError:
        return False
    return normal_host(written) == host and written_port in (None, str(port))


def _embedded_ipv4(address: Address) -> Address:
    """The IPv4 address inside an IPv4-mapped or NAT64 address. Any other address is returned as it is."""
    if isinstance(address, ipaddress.IPv4Address):
        return address
    translated = ipaddress.IPv4Address(address.packed[-4:]) if address in NAT64 else None
    return address.ipv4_mapped or translated or address


def _is_within(address: Address, ranges: Iterable[Range]) -> bool:
    return any(_embedded_ipv4(address) in each for each in ranges)


def _is_private(address: Address, cluster_ranges: Sequence[Range]) -> bool:
    address = _embedded_ipv4(address)
    if isinstance(address, ipaddress.IPv6Address) and (address not in GLOBAL_UNICAST or address.sixtofour):
        return True
    return not address.is_global or address.is_multicast or _is_within(address, (*PLATFORM_RANGES, *cluster_ranges))
