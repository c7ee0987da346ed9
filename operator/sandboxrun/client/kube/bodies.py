"""Checks that a request's body can be sent and stored."""

import json
from collections.abc import Mapping

from sandboxrun.client.errors import InvalidRequestError
from sandboxrun.common.constants import KIB, Object
from sandboxrun.common.cutting import encoded_size

# etcd's 1.5 MiB, less the room that the operator demands for a result. Over etcd's limit the API server answers
# with a 500, which looks like an outage.
MAX_STORED_BYTES = 1344 * KIB


def require_text(value: object) -> None:
    """Refuse a string with bytes that are not UTF-8. JSON would silently turn them into replacement marks."""
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidRequestError("Invalid", f"{value[:60]!r} is not UTF-8. Pass such bytes in a file.") from None
    elif isinstance(value, Mapping):
        require_text([*value.keys(), *value.values()])
    elif isinstance(value, list):
        for item in value:
            require_text(item)


def require_storable(body: Object) -> None:
    require_text(body)
    if (size := encoded_size(body)) > MAX_STORED_BYTES:
        raise InvalidRequestError(
            "TooLarge",
            f"The {body.get('kind', 'request')} is too large to store: {size} bytes of JSON, where {MAX_STORED_BYTES}"
            " fit. Each <, >, & and control character takes 6 bytes there. Upload large code or data as a file.",
        )


def encode_body(body: Object) -> bytes:
    require_storable(body)
    # Escapes for text that is not ASCII would take up to three times the room, and the server limits a body's size.
    return json.dumps(body, ensure_ascii=False).encode()
