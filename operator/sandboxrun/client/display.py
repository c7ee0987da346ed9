"""Turns what a cell displayed into Python's values."""

import json

from sandboxrun.common.display import is_binary


def content_of(mime_type: str, data: bytes) -> object:
    """JSON that does not parse gives None, as if it had not fitted: the code can send anything."""
    if is_binary(mime_type):
        return data
    text = data.decode(errors="replace")
    if not mime_type.endswith(("/json", "+json")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
