"""Puts credentials into a request's headers, and takes them out of a response's."""

import base64
import binascii
from collections.abc import Iterable, Sequence

from sandboxrun.protocol.grants import Substitution

Fields = tuple[tuple[bytes, bytes], ...]
# Maps each text that we wrote into a request to the text that it replaced.
Swaps = dict[bytes, bytes]
PROXY_HEADERS = (b"proxy-authorization", b"proxy-connection")
# Nothing is replaced in these headers, so that a credential cannot change how a message is framed or routed.
FRAMING_HEADERS = (b"host", b"content-length", b"transfer-encoding", b"connection", b"upgrade")
# A shorter value is removed from a response only where it is a whole header. It may be a user's name, say, which can
# be part of an ordinary header by chance.
MIN_SUBSTRING_BYTES = 12


def basic_login(value: bytes) -> bytes | None:
    scheme, _, encoded = value.strip().partition(b" ")
    try:
        return base64.b64decode(encoded.strip(), validate=True) if scheme.lower() == b"basic" else None
    except binascii.Error:
        return None


def with_credentials(fields: Fields, credentials: Sequence[Substitution]) -> tuple[Fields, Swaps, set[str]]:
    """Replace placeholders. Returns the new headers, the replacements made, and the used credentials' variables."""
    result, swaps, used = [], {}, set()
    for name, value in fields:
        if name.lower() in PROXY_HEADERS:
            continue
        login = basic_login(value)
        text = before = value if login is None else login
        for each in _allowed_in_header(name.lower(), credentials):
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
    """Put the placeholders back into a response's headers.

    The code chooses where a placeholder goes, and could pick a header that servers echo, such as Origin.
    """

    def restored(value: bytes) -> bytes:
        if value in swaps:
            return swaps[value]
        for written in sorted(swaps, key=len, reverse=True):
            if len(written) >= MIN_SUBSTRING_BYTES:
                value = value.replace(written, swaps[written])
        return value

    return tuple((name, value if name.lower() in FRAMING_HEADERS else restored(value)) for name, value in fields)


def _allowed_in_header(name: bytes, credentials: Sequence[Substitution]) -> Iterable[Substitution]:
    if name in FRAMING_HEADERS:
        return ()
    return (each for each in credentials if not each.headers or name.decode("latin-1") in each.headers)
