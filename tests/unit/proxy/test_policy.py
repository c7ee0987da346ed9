"""The proxy's decision, as a pure function. No packet is sent to any of these addresses."""

import base64
import ipaddress
import socket
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun.common.hosts import normal_host, parse_pattern
from sandboxrun.protocol.grants import Grant, Substitution, Upstream
from sandboxrun.proxy.headers import with_credentials, without_credentials
from sandboxrun.proxy.policy import Attempt, DeniedHostError, RefusalError, allowed_ports, decide

PUBLIC = ipaddress.ip_address("93.184.215.14")
KEY = Substitution(env="KEY", placeholder="stand-in", value="real", hosts=["api.example.org", "*.git.example.org"])
NOT_PUBLIC = [
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
    *("192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3", "168.63.129.16/32"),
]
private_v4 = st.sampled_from(NOT_PUBLIC).flatmap(lambda network: st.ip_addresses(network=network))
private_v6 = st.sampled_from(["::/96", "fc00::/7", "fe80::/10", "fec0::/10", "ff00::/8", "64:ff9b:1::/48", "2001::/32"])
names = st.from_regex(r"[a-z][a-z0-9]{0,5}(\.[a-z][a-z0-9]{0,5}){0,3}", fullmatch=True)


def grant(*allow, ceiling=("*:*",), cidrs=()):
    fields = {"kind": "SandboxRun", "name": "job", "uid": "1", "class_name": "default", "max_connections": 1}
    fields |= {"authority": "a CA"}
    return Grant(**fields, allow=[*allow, *KEY.hosts], ceiling=ceiling, allowed_cidrs=cidrs, credentials=[KEY])


def outcome(granted, host, port=443, *addresses, cluster=(), **known):
    attempt = Attempt(host, port, tuple(map(ipaddress.ip_address, addresses)) or None, **known)
    try:
        decide(granted, attempt, list(map(ipaddress.ip_network, cluster)))
    except RefusalError as refusal:
        return refusal.outcome
    return "allowed"


@pytest.mark.parametrize(
    ("pattern", "host", "port", "allowed"),
    [
        ("example.net", "example.net", 80, True),
        ("Example.NET.", "EXAMPLE.net.", 443, True),
        ("example.net", "example.net", 22, False),
        ("example.net:22", "example.net", 22, True),
        ("example.net:22", "example.net", 443, False),
        ("example.net", "www.example.net", 443, False),
        ("example.net", "example.net.evil.test", 443, False),
        ("*.example.net", "a.b.example.net", 443, True),
        ("*.example.net", "example.net", 443, False),
        ("*.example.net", "evilexample.net", 443, False),
        ("*.example.net", "*.example.net", 443, False),
        ("*.example.net", "evil.test/.example.net", 443, False),
        ("*.example.net", "evil.test\0.example.net", 443, False),
        ("*.example.net", "a.example.net\n", 443, False),
        ("kit.test", "\N{KELVIN SIGN}it.test", 443, False),
        (f"{PUBLIC}", f"{PUBLIC}", 443, True),
        ("[2606:2800::1]:8443", "2606:2800:0::1", 8443, True),
    ],
)
def test_patterns(pattern, host, port, allowed):
    assert (outcome(grant(pattern), host, port) == "allowed") == allowed


@pytest.mark.parametrize("text", ["", "*", "*.", "a:*", "a:0", "a:65536", "a..b", "a/b", "*.1.2.3.4", "1.2.3", "a.*.b"])
def test_what_is_no_pattern(text):
    with pytest.raises(ValueError, match="must"):
        parse_pattern(text)


def test_the_ceiling_outranks_the_list():
    narrow = grant("a.example.net", "a.example.net:22", "b.test", ceiling=["*.example.net"])
    tried = [("a.example.net", 443), ("a.example.net", 22), ("b.test", 443), ("api.example.org", 443)]
    assert [outcome(narrow, *each) for each in tried] == ["allowed", "unlisted", "unlisted", "unlisted"]


def in_ipv6(address):
    number = int(address)
    return [
        f"::ffff:{address}",
        f"64:ff9b::{address}",
        f"::{address}",
        ipaddress.IPv6Address(0x2002 << 112 | number << 80),
    ]


@given(private_v4 | private_v6.flatmap(lambda network: st.ip_addresses(network=network)))
def test_an_allowed_name_never_leads_to_a_private_address(address):
    for form in [address, *(in_ipv6(address) if address.version == 4 else [])]:
        assert outcome(grant("example.net"), "example.net", 443, form) == "private"
        assert outcome(grant(f"[{form}]" if ":" in str(form) else str(form)), str(form)) == "private"


def spellings(address):
    """All that inet_aton reads as this address."""
    radixes = st.sampled_from(["{:d}", "0{:o}", "0x{:x}", "0X{:04X}"])
    octets = list(address.packed)
    groups = st.integers(0, 3).map(lambda cut: [*octets[:cut], int.from_bytes(address.packed[cut:])])
    parts = groups.flatmap(lambda numbers: st.tuples(*(radixes.map(lambda form, n=n: form.format(n)) for n in numbers)))
    return st.tuples(parts.map(".".join), st.sampled_from(["", "."])).map("".join)


@given(private_v4.flatmap(spellings))
def test_no_spelling_of_a_private_address_passes_even_if_it_is_listed(spelling):
    listed = []
    with suppress(ValueError):
        parse_pattern(spelling)
        listed = [spelling]
    assert outcome(grant(*listed), spelling) != "allowed"


@given(st.text("0123456789abfx.:%[]- \t\n/@", max_size=20) | st.text(max_size=10) | names)
def test_a_host_has_one_spelling_and_a_name_is_never_an_address(text):
    if host := normal_host(text):
        assert normal_host(host) == host
        with suppress(OSError):
            assert socket.inet_ntoa(socket.inet_aton(host)) == host


@given(names, names)
def test_a_wildcard_matches_whole_labels_only(suffix, host):
    labels, wanted = host.split("."), suffix.split(".")
    is_below = len(labels) > len(wanted) and labels[-len(wanted) :] == wanted
    assert parse_pattern(f"*.{suffix}").matches(host, 443) == is_below
    assert not parse_pattern(f"*.{suffix}").matches(f"x{suffix}", 443)


def test_only_checked_addresses_may_be_dialled():
    answers = tuple(map(ipaddress.ip_address, ["10.0.0.1", PUBLIC, "::1"]))
    assert decide(grant("example.net"), Attempt("example.net", 443, answers), []).addresses == (PUBLIC,)


def test_an_ipv6_form_counts_as_the_ipv4_address_that_it_leads_to():
    opened = grant("mirror.test", cidrs=["10.1.0.0/16"])
    for form in (f"64:ff9b::{PUBLIC}", "::ffff:10.1.2.3"):
        assert outcome(opened, "mirror.test", 443, form) == "allowed"


def test_a_class_opens_a_range_and_no_more():
    opened = grant("mirror.test", cidrs=["10.1.0.0/16"])
    assert [outcome(opened, "mirror.test", 443, each) for each in ("10.1.2.3", "10.2.0.1")] == ["allowed", "private"]
    assert outcome(opened, "10.1.2.3") == "unlisted"


def test_a_cluster_with_public_ranges_is_private_too():
    service = "db.team.svc.cluster.local"
    assert outcome(grant(service), service, 443, PUBLIC) == "private"
    assert outcome(grant("example.net"), "example.net", 443, PUBLIC, cluster=["93.184.0.0/16"]) == "private"


def test_an_internal_name_that_does_not_resolve_is_not_handed_to_an_upstream_proxy():
    service, upstream = "db.team.svc.cluster.local", Upstream(url="http://proxy.test:3128", resolves_names=True)
    granted = grant(service, "example.net").model_copy(update={"upstream": upstream})
    assert decide(granted, Attempt("example.net", 443, ()), []).host == "example.net"
    with pytest.raises(RefusalError, match="private"):
        decide(granted, Attempt(service, 443, ()), [])


def test_a_sandbox_whose_ca_is_gone_loses_only_the_hosts_of_its_credentials():
    outdated = grant("example.net").model_copy(update={"authority": ""})
    assert [outcome(outdated, host) for host in ("api.example.org", "example.net")] == ["token", "allowed"]


AGREED = {"server_name": "API.example.org", "request_hosts": ("api.example.org:443",), "over_our_tls": True}


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "carried"),
        ({"over_our_tls": False}, "bare"),
        ({"server_name": None}, "bare"),
        ({"request_hosts": ()}, "bare"),
        ({"method": "trace"}, "bare"),
        ({"port": 8443, "request_hosts": ("api.example.org",)}, "bare"),
        ({"host": "example.net", "server_name": "example.net", "request_hosts": ("example.net",)}, "bare"),
        ({"server_name": "a.git.example.org"}, "mismatch"),
        ({"request_hosts": ("a.git.example.org",)}, "mismatch"),
        ({"request_hosts": ("api.example.org", "example.net")}, "mismatch"),
        ({"request_hosts": ("api.example.org:444",)}, "mismatch"),
        ({"request_hosts": ("api.example.org@example.net",)}, "mismatch"),
    ],
)
def test_a_credential_needs_our_tls_and_three_names_that_agree(change, verdict):
    attempt = Attempt(**{"host": "api.example.org", "port": 443} | AGREED | change)
    try:
        found = "carried" if decide(grant("example.net", "api.example.org:8443"), attempt, []).credentials else "bare"
    except RefusalError as refusal:
        found = refusal.outcome
    assert found == verdict


def basic(login):
    return b"Basic " + base64.b64encode(login)


def test_headers_get_the_value_and_echoes_lose_it():
    sent = (
        (b"Authorization", basic(b"git:stand-in")),
        (b"X-Key", b"Bearer stand-in"),
        (b"X-Odd", b"Basic !"),
        (b"Host", b"stand-in"),
    )
    fields, swaps, used = with_credentials((*sent, (b"Proxy-Authorization", b"ours")), [KEY])
    assert [value for _, value in fields] == [basic(b"git:real"), b"Bearer real", b"Basic !", b"stand-in"]
    assert (without_credentials(fields, swaps), used) == (sent, {"KEY"})
    held = KEY.model_copy(update={"headers": ["x-key"]})
    assert [value for _, value in with_credentials(sent, [held])[0][:2]] == [basic(b"git:stand-in"), b"Bearer real"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_login_of_two_credentials_is_taken_out_whole_and_a_short_name_spoils_no_header(order):
    user = Substitution(env="USER", placeholder="someone", value="deploy", hosts=[])
    password = KEY.model_copy(update={"value": "a-long-real-password"})
    sent = ((b"X-Echo", basic(b"someone:stand-in")),)
    fields, swaps, _ = with_credentials(sent, [user, password][::order])
    assert fields[0][1] == basic(b"deploy:a-long-real-password")
    echoes = {
        fields[0][1]: sent[0][1],
        b"was " + fields[0][1]: b"was " + sent[0][1],
        b"bad password a-long-real-password": b"bad password stand-in",
        b"deploy": b"someone",
        b"/users/deploy/repos": b"/users/deploy/repos",
    }
    assert [value for _, value in without_credentials([(b"X", echo) for echo in echoes], swaps)] == [*echoes.values()]


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (Attempt("a b", 443), "InvalidHost"),
        (Attempt("other.test", 443), "NotAllowedByClass"),
        (Attempt("b.example.net", 443), "NotListed"),
        (Attempt("a.example.net", 443, (ipaddress.ip_address("10.0.0.1"),)), "PrivateAddress"),
        (Attempt("a.example.net", 443, (PUBLIC,), "b.example.net"), "HostMismatch"),
    ],
)
def test_each_refusal_of_a_host_has_its_reason(attempt, reason):
    with pytest.raises(RefusalError) as raised:
        decide(grant("a.example.net", ceiling=["*.example.net"]), attempt, [])
    assert raised.value.reason == reason


PATTERNS = ("a.test", "a.test:22", "*.a.test:5432", "*.test", "b.a.test:443")


@given(
    st.sets(st.sampled_from(PATTERNS)),
    st.sets(st.sampled_from((*PATTERNS, "*:*", "*", "a.test:*"))),
    st.sampled_from(("a.test", "B.a.test.", "c.test", "test", "a b.test")),
)
def test_a_lookup_gives_the_ports_that_a_connection_may_use(allow, ceiling, name):
    granted, ports = grant(*allow, ceiling=sorted(ceiling)), []
    with suppress(DeniedHostError):
        assert (ports := allowed_ports(granted, name))
    assert ports == [port for port in (22, 80, 443, 5432) if outcome(granted, name, port) == "allowed"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("b.test", "NotListed"),
        ("a.test", "NotAllowedByClass"),
        ("a.other", "NotAllowedByClass"),
        ("a\r\n", "InvalidHost"),
    ],
)
def test_a_refused_lookup_has_its_reason(name, reason):
    with pytest.raises(DeniedHostError) as refusal:
        allowed_ports(grant("a.test:22", ceiling=["*.test"]), name)
    assert refusal.value.reason == reason
