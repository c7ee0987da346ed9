"""What passes between a browser and a sandbox's server. No I/O."""

import re
from collections.abc import Iterable

from sandboxrun.common.keys import parse_key
from sandboxrun.gateway.tokens import PREFIX

# The prefix keeps another host of the same site from setting it.
COOKIE = "__Host-sandboxrun"
TOKEN_HEADER, TOKEN_PARAMETER = "x-sandboxrun-token", "sandboxrun_token"
# A browser cannot set a WebSocket's headers, so it offers its token as a subprotocol.
BEARER_PROTOCOL = "bearer."
HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
NOT_PASSED_IN = HOP_BY_HOP | {"host", "proxy-authorization", "proxy-connection", TOKEN_HEADER}
NOT_PASSED_IN |= {"x-forwarded-host", "x-forwarded-proto", "forwarded"}
# These reach beyond the sandbox's own origin.
NOT_PASSED_OUT = HOP_BY_HOP | {"clear-site-data", "alt-svc", "origin-agent-cluster"}
Fields = list[tuple[str, str]]


def decoded(fields: Iterable[tuple[bytes, bytes]]) -> Fields:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in fields]


def encoded(fields: Fields) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in fields]


def our_bearer(authorization: str) -> str:
    """The header is the sandbox's own to use, unless it has a key or a token of ours."""
    credential = authorization.partition(" ")[2].strip()
    return credential if credential.startswith(PREFIX) or parse_key(credential) else ""


def our_protocol(protocol: str) -> str:
    return our_bearer(protocol.replace(BEARER_PROTOCOL, "Bearer ", 1)) if protocol.startswith(BEARER_PROTOCOL) else ""


def our_cookie(cookies: Iterable[str]) -> str:
    pairs = (each.strip().partition("=") for header in cookies for each in header.split(";"))
    return next((value for name, _, value in pairs if name == COOKIE), "")


def _is_our_cookie(pair: str) -> bool:
    """A cookie without a name is sent as its value alone, and so could pose as ours."""
    return pair.strip("= \t").lower().startswith(COOKIE.lower())


def is_from_elsewhere(fields: dict[str, str]) -> bool:
    """Whether a page of another origin has caused a request. Sandboxes are of one site, so SameSite cannot tell."""
    own = (f"{scheme}://{fields['host']}" for scheme in ("http", "https"))
    is_foreign = "origin" in fields and fields["origin"] not in own
    # A form of the page's own has the origin "null" under some referrer policies.
    return site not in ("same-origin", "none") if (site := fields.get("sec-fetch-site")) else is_foreign


def inward(fields: Fields, origin: str, port: int) -> Fields:
    """The server is addressed as localhost, as development servers refuse other names."""
    scheme, _, host = origin.partition("://")
    passed = [("host", f"localhost:{port}"), ("x-forwarded-host", host), ("x-forwarded-proto", scheme)]
    for name, value in fields:
        if name == "cookie":
            value = ";".join(pair for pair in value.split(";") if not _is_our_cookie(pair)).strip()
        elif name == "origin" and value == origin:
            value = f"http://localhost:{port}"
        is_ours = (name == "authorization" and our_bearer(value)) or (name == "referer" and TOKEN_PARAMETER in value)
        if not (name in NOT_PASSED_IN or is_ours or (name == "cookie" and not value)):
            passed.append((name, value))
    return passed


def outward(fields: Fields, origin: str, port: int) -> Fields:
    # The header keeps two sandboxes' pages from joining through document.domain.
    passed, is_chunked = [("origin-agent-cluster", "?1")], any(name == "transfer-encoding" for name, _ in fields)
    for name, value in fields:
        if name == "set-cookie":
            pair, *attributes = value.split(";")
            if _is_our_cookie(pair):
                continue
            value = ";".join(
                [pair, *(each for each in attributes if each.partition("=")[0].strip().lower() != "domain")]
            )
        elif name == "location":
            value = re.sub(rf"^https?://(localhost|127\.0\.0\.1):{port}(?=[/?#]|$)", lambda _: origin, value)
        if name not in NOT_PASSED_OUT and not (is_chunked and name == "content-length"):
            passed.append((name, value))
    return passed
