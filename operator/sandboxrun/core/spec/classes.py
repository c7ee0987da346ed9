"""Whether a class can be used, and what it says about retention."""

import ipaddress
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

from cryptography import x509

from sandboxrun.api.network import NetworkBounds
from sandboxrun.api.run import KEEP
from sandboxrun.api.sandbox_class import DEFAULT_RESOURCES, ClassSpec, Retention
from sandboxrun.common.constants import Object
from sandboxrun.common.hosts import parse_pattern
from sandboxrun.core.spec.resources import Allowance
from sandboxrun.core.verdicts import RefusedError, listed, parse_spec, plain, quoted


@dataclass(frozen=True)
class SandboxClass:
    name: str
    spec: ClassSpec

    def __str__(self) -> str:
        return f"SandboxClass {quoted(self.name)}"


def unknown_class(name: str, known: Collection[str]) -> RefusedError:
    return RefusedError(f"spec.className: there is no SandboxClass {quoted(name)}. Use one of: {listed(known)}.")


def usable_class(stored: Object) -> SandboxClass:
    name = stored["metadata"]["name"]
    owner = f"SandboxClass {quoted(name)} needs an admin's repair: "
    spec = parse_spec(ClassSpec, stored["spec"], owner)
    timeouts = spec.timeouts
    defaults = Allowance.of(DEFAULT_RESOURCES, spec.resources.default)
    defaults = defaults if spec.allowed_privileges else replace(defaults, disk=None)
    problems = [
        *(f"resources.default.{field} is {problem}" for field, problem in defaults.problems(spec.resources.max)),
        timeouts.default_seconds > timeouts.max_seconds and "timeouts.defaultSeconds is over maxSeconds",
        timeouts.default_start_seconds > timeouts.max_start_seconds
        and "timeouts.defaultStartSeconds is over maxStartSeconds",
        bool(spec.allowed_privileges)
        and spec.unsafe_skip_proofs.kernel
        and "allowedPrivileges needs the kernel proof, which unsafeSkipProofs skips",
        *_network_problems(spec.network),
    ]
    if problem := next(filter(None, problems), None):
        raise RefusedError(f"{owner}spec.{problem}.")
    return SandboxClass(name, spec)


def _network_problems(bounds: NetworkBounds) -> Iterator[str]:
    as_ceiling = partial(parse_pattern, ceiling=True)
    lists: list[tuple[str, list[str] | None, Callable[[str], object]]] = [
        ("allowedHosts", bounds.allowed_hosts, as_ceiling),
        ("allowedCIDRs", bounds.allowed_cidrs, ipaddress.ip_network),
        ("upstreamProxy.bypass", bounds.upstream_proxy.bypass if bounds.upstream_proxy else None, as_ceiling),
        *((f"presets.{plain(name)}", hosts, parse_pattern) for name, hosts in bounds.presets.items()),
    ]
    for field, texts, parse in lists:
        for text in texts or []:
            try:
                parse(text)
            except ValueError as error:
                yield f"network.{field} has {quoted(text)}: {plain(str(error))}"
    if (proxy := bounds.upstream_proxy) and not 0 < int(proxy.url.rstrip("/").rpartition(":")[2]) < 2**16:
        yield "network.upstreamProxy.url must have a port from 1 to 65535"
    try:
        if bounds.trusted_cas:
            x509.load_pem_x509_certificates(bounds.trusted_cas.encode())
    except ValueError:
        yield "network.trustedCAs is not a list of certificates in PEM"


def require_runtime(chosen: SandboxClass, runtime_classes: Collection[str]) -> None:
    if chosen.spec.runtime_class_name not in runtime_classes:
        raise RefusedError(
            f"{chosen} needs the RuntimeClass {quoted(chosen.spec.runtime_class_name)}, which this cluster lacks."
            f" An admin must create it, or set spec.runtimeClassName to one of: {listed(runtime_classes)}."
        )


def retention_seconds(asked: int | None, retention: Retention) -> int | None:
    """How long an ended run is kept, or None for ever. A value that was edited out of bounds is clamped."""
    if asked is None:
        return retention.default_seconds
    if asked == KEEP:
        return None if retention.allow_keep else retention.max_seconds
    return max(retention.min_seconds, min(asked, retention.max_seconds))
