"""Puts credentials into a request's headers, and takes them out of a response's."""

import base64
import binascii
from collections.abc import Iterable, Sequence

from sandboxrun.protocol.grants import Substitution

Fields = tuple[tuple[bytes, bytes], ...]
# What we wrote, and what stood there before.
Swaps = dict[bytes, bytes]
FOR_THE_PROXY = (b"proxy-authorization", b"proxy-connection")
# The code must not get a way to change how a request is framed or routed.
STRUCTURAL = (b"host", b"content-length", b"transfer-encoding", b"connection", b"upgrade")
# A shorter value, such as a user's name, may be part of an ordinary header. It is taken out only where it stands alone.
SHORTEST_SOUGHT_BYTES = 12


def basic_login(value: bytes) -> bytes | None:
    scheme, _, encoded = value.strip().partition(b" ")
    try:
        return base64.b64decode(encoded.strip(), validate=True) if scheme.lower() == b"basic" else None
    except binascii.Error:
        return None


def with_credentials(fields: Fields, credentials: Sequence[Substitution]) -> tuple[Fields, Swaps, set[str]]:
    """Also gives the variables whose credentials went in."""
    result, swaps, used = [], {}, set()
    for name, value in fields:
        if name.lower() in FOR_THE_PROXY:
            continue
        login = basic_login(value)
        text = before = value if login is None else login
        for each in _meant_for(name.lower(), credentials):
            if (placeholder := each.placeholder.encode()) in before:
                text = text.replace(placeholder, each.value.encode())
                swaps[each.value.encode()] = placeholder
                used.add(each.env)
        if text != before:
            swaps[text], value = before, text
            if login is not None:
                swaps[encoded := base64.b64encode(text)] = base64.b64encode(login)
                swaps[value := b"Basic " + encoded] = b"Basic " + swaps[encoded]
        result.append((name, value))
    return tuple(result), swaps, used


def without_credentials(fields: Fields, swaps: Swaps) -> Fields:
    """Servers echo headers such as Origin and X-Request-Id, and the code chooses where a placeholder goes."""

    def restored(value: bytes) -> bytes:
        if value in swaps:
            return swaps[value]
        for written in sorted(swaps, key=len, reverse=True):
            if len(written) >= SHORTEST_SOUGHT_BYTES:
                value = value.replace(written, swaps[written])
        return value

    return tuple((name, value if name.lower() in STRUCTURAL else restored(value)) for name, value in fields)


def _meant_for(name: bytes, credentials: Sequence[Substitution]) -> Iterable[Substitution]:
    if name in STRUCTURAL:
        return ()
    return (each for each in credentials if not each.headers or name.decode("latin-1") in each.headers)
