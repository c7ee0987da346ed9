"""Parses hosts and the patterns of allow-lists. Each host gets one spelling, so that comparing hosts is safe."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

WEB_PORTS = frozenset({80, 443})
ANY = "*"
# Each of these fields of a spec's `network` implies mode Proxy.
PROXY_FIELDS = ("allow", "presets", "credentials")
FORMS = "HOST or *.SUFFIX, with an optional :PORT and without a scheme or path"
_LABEL = r"[a-z0-9_]([-a-z0-9_]{0,61}[a-z0-9_])?"
_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
# Resolvers read such a name as an address, in decimal, octal or hexadecimal.
_ENDS_IN_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:\[\]]*)(?::([0-9]{1,5}|\*))?")

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def as_address(host: str) -> Address | None:
    with suppress(ValueError):
        return None if "%" in host else ipaddress.ip_address(host)
    return None


def normal_host(text: str) -> str | None:
    """Returns a host's one spelling, or None if it is neither a plain name nor an address in its usual form."""
    if not text.isascii():
        return None
    if address := as_address(text[1:-1] if text.startswith("[") and text.endswith("]") and ":" in text else text):
        return str(address)
    name = text.lower().removesuffix(".")
    return name if len(name) <= 253 and _NAME.fullmatch(name) and not _ENDS_IN_NUMBER.fullmatch(name) else None


def split_authority(text: str) -> tuple[str, str | None]:
    """Splits `HOST[:PORT]`. Raises ValueError."""
    if not (parts := _AUTHORITY.fullmatch(text)):
        raise ValueError(f"must be {FORMS}")
    return parts[1], parts[2]


def join_authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True)
class Pattern:
    # A host, `*.` and a suffix, or ANY.
    host: str
    # None means all ports.
    ports: frozenset[int] | None

    def matches(self, host: str, port: int) -> bool:
        return self.covers(Pattern(host, frozenset({port})))

    def covers(self, other: "Pattern") -> bool:
        by_suffix = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        has_ports = self.ports is None or (other.ports is not None and other.ports <= self.ports)
        return has_ports and (self.host in (ANY, other.host) or by_suffix)


@lru_cache(maxsize=4096)
def parse_pattern(text: str, *, ceiling: bool = False) -> Pattern:
    """Raises ValueError. `ceiling` is for a class's lists, where a bare `*` may stand for any host or any port."""
    written, port = split_authority(text)
    wildcard = "*." if written.startswith("*.") else ""
    host = ANY if ceiling and written == ANY else normal_host(written.removeprefix(wildcard))
    if not host or (wildcard and as_address(host)) or (port == ANY and not ceiling):
        raise ValueError(f"must be {FORMS}")
    if port not in (None, ANY) and not 0 < int(port) < 2**16:
        raise ValueError("must have a port from 1 to 65535")
    return Pattern(wildcard + host, WEB_PORTS if port is None else None if port == ANY else frozenset({int(port)}))


def is_listed(host: str, port: int, patterns: Iterable[str], *, ceiling: bool = False) -> bool:
    return any(parse_pattern(pattern, ceiling=ceiling).matches(host, port) for pattern in patterns)


def split_list(text: str) -> list[str]:
    """Splits a list as people write it in an annotation or a parameter: with commas or spaces."""
    return text.replace(",", " ").split()


def network_mode(network: Mapping[str, object]) -> str:
    """The mode that a spec's `network` stands for, whether or not it names one."""
    implied = "Proxy" if any(network.get(field) is not None for field in PROXY_FIELDS) else "None"
    return str(network.get("mode") or implied)


def has_sockets(spec: Mapping[str, Any]) -> bool:
    """Whether a sandbox's code can listen on a port."""
    return network_mode(spec.get("network", {})) != "None" or spec.get("privileges") == "Engine"
