"""How a credential is named in flags and parameters, and what its value may be."""

import re

from sandboxrun.common.constants import KIB, Object

MAX_VALUE_BYTES = 16 * KIB
DEFAULT_KEY = "token"
FORM = "VARIABLE=SECRET[/KEY]"


def parse_credential(text: str) -> Object:
    """Raises ValueError, which does not quote the text: somebody may have put the value itself there."""
    if not (parts := re.fullmatch(r"([-._A-Za-z0-9]+)=([a-z0-9][-.a-z0-9]*)(?:/([-._A-Za-z0-9]+))?", text)):
        raise ValueError(f"A credential is written {FORM}, with the name of a Secret and not its value.")
    return {"env": parts[1], "secretName": parts[2], "key": parts[3] or DEFAULT_KEY}


def header_value(stored: bytes) -> str:
    """Returns a Secret's value without the byte-order mark and line end that a file may add. Raises ValueError."""
    value = stored.decode("utf-8-sig", errors="replace").strip()
    if len(stored) > MAX_VALUE_BYTES or not re.fullmatch(r"[ -~]+", value):
        raise ValueError(
            "cannot go into a header: it must be one line of printable ASCII (not UTF-16),"
            f" of 1 to {MAX_VALUE_BYTES} bytes"
        )
    return value


def check_header_name(name: str) -> None:
    """Raises ValueError, which does not quote the text: it may be a whole header, with the value."""
    if not re.fullmatch(r"[-_.A-Za-z0-9]+", name):
        raise ValueError("must be a header's name alone, such as Authorization, without a colon or a value")
