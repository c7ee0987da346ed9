"""Network mode Proxy: what a spec may ask of its class, and what the proxy is told of it."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sandboxrun.api.network import SHIPPED_PRESETS, Credential, Network, UpstreamProxy
from sandboxrun.common.credentials import check_header_name, header_value
from sandboxrun.common.hosts import Pattern, parse_pattern
from sandboxrun.core.spec.classes import SandboxClass
from sandboxrun.core.spec.references import Referenced
from sandboxrun.core.verdicts import RefusedError, listed, quoted
from sandboxrun.core.workloads import Workload
from sandboxrun.protocol.grants import Grant, Substitution, Upstream


def placeholder(credential: Credential) -> str:
    """The text that stands in for a credential. It is no secret. All have one length, so none contains another."""
    return f"sandboxrun-placeholder-{hashlib.sha256(credential.env.encode()).hexdigest()[:16]}"


def placeholders(network: Network | None) -> dict[str, str]:
    return {credential.env: placeholder(credential) for credential in (network and network.credentials) or []}


def check_network(network: Network | None, chosen: SandboxClass, referenced: Referenced) -> None:
    """Raises RefusedError. The proxy checks it all again, so this only reports a mistake before the code runs."""
    if not network:
        return
    for index, text in enumerate(network.allow or []):
        _check_pattern(f"spec.network.allow[{index}]", text, chosen)
    for name in set(network.presets or []) - _presets(chosen).keys():
        raise RefusedError(
            f"spec.network.presets: {chosen} has no preset {quoted(name)}. Use one of: {listed(_presets(chosen))}."
        )
    for index, credential in enumerate(network.credentials or []):
        _substitution(f"spec.network.credentials[{index}]", credential, referenced)


def build_grant(
    workload: Workload, network: Network, chosen: SandboxClass, referenced: Referenced, upstream: Upstream | None
) -> Grant:
    """Leaves out the hosts and credentials that have become invalid since the sandbox started, and keeps the rest."""
    bounds, credentials = chosen.spec.network, []
    for credential in network.credentials or []:
        with suppress(RefusedError):
            credentials.append(_substitution("", credential, referenced))
    preset_hosts = (host for name in network.presets or [] for host in _presets(chosen).get(name, []))
    return Grant(
        kind=workload.kind.name,
        name=workload.name,
        uid=workload.uid,
        class_name=chosen.name,
        allow=[*_valid(network.allow or []), *preset_hosts, *(host for each in credentials for host in each.hosts)],
        ceiling=bounds.allowed_hosts,
        allowed_cidrs=bounds.allowed_cidrs or [],
        max_connections=bounds.max_connections,
        trusted_cas=bounds.trusted_cas or "",
        upstream=upstream,
        credentials=credentials,
    )


def build_upstream(proxy: UpstreamProxy, referenced: Referenced) -> Upstream:
    """Raises RefusedError."""
    upstream = Upstream(url=proxy.url, resolves_names=proxy.resolves_names, bypass=proxy.bypass or [])
    if not proxy.secret_name:
        return upstream
    field = "The class's spec.network.upstreamProxy.secretName"
    login = b":".join(
        referenced.admins_value(field, proxy.secret_name, key).strip() for key in ("username", "password")
    )
    return upstream.model_copy(update={"authorization": f"Basic {base64.b64encode(login).decode()}"})


def _presets(chosen: SandboxClass) -> dict[str, list[str]]:
    return SHIPPED_PRESETS | chosen.spec.network.presets


def _valid(patterns: Iterable[str]) -> Iterator[str]:
    for text in patterns:
        with suppress(ValueError):
            parse_pattern(text)
            yield text


def _parsed(field: str, text: str) -> Pattern:
    try:
        return parse_pattern(text)
    except ValueError as error:
        raise RefusedError(f"{field}: {quoted(text)} {error}.") from None


def _check_pattern(field: str, text: str, chosen: SandboxClass) -> None:
    """The class need allow only one of the pattern's ports, so `example.org` fits under `example.org:443`."""
    pattern, ceiling = _parsed(field, text), chosen.spec.network.allowed_hosts
    wanted = [Pattern(pattern.host, frozenset({port})) for port in pattern.ports or ()]
    if not any(parse_pattern(top, ceiling=True).covers(each) for top in ceiling for each in wanted):
        raise RefusedError(
            f"{field}: {chosen} does not allow {quoted(text)}. Use a host within: {listed(ceiling)};"
            " or ask an admin to add it to the class's spec.network.allowedHosts."
        )


def _substitution(field: str, credential: Credential, referenced: Referenced) -> Substitution:
    stored, hosts, headers = referenced.credential(field, credential.secret_name, credential.key)
    for host in hosts:
        _parsed(f"{field}: in the hosts of Secret {quoted(credential.secret_name)}", host)
    try:
        for header in headers:
            check_header_name(header)
    except ValueError as error:
        raise RefusedError(f"{field}: each of the headers of Secret {credential.secret_name} {error}.") from None
    try:
        value = header_value(stored)
    except ValueError as error:
        raise RefusedError(f"{field}: key {credential.key} of Secret {credential.secret_name} {error}.") from None
    return Substitution(
        env=credential.env, placeholder=placeholder(credential), value=value, hosts=hosts, headers=headers
    )
