"""Shortens text to fit a size limit, such as Tekton's or a model's, and marks the cut in the text."""

import json
from collections.abc import Callable


def encoded_size(value: object) -> int:
    """A value's size in the JSON that the API server writes, which escapes some characters with six bytes each."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode()) + 5 * sum(map(text.count, "<>&\b\f")) + 3 * sum(map(text.count, "\u2028\u2029"))


def cut_to_fit(text: str, limit: int, total_bytes: int | None = None, measure: Callable[[str], int] = len) -> str:
    """Keeps the beginning and the end, with a mark between. `total_bytes` means that the middle was cut before."""
    if total_bytes is None and measure(text) <= limit:
        return text
    mark = f"\n[cut: {len(text.encode()) if total_bytes is None else total_bytes} bytes in all]\n"
    # After an earlier cut, keep at most a third at each end. Its place is known only in bytes, and ours must cover it.
    low, high = 0, len(text) // (2 if total_bytes is None else 3)
    while low < high:
        half = (low + high + 1) // 2
        low, high = (half, high) if measure(text[:half] + mark + text[-half:]) <= limit else (low, half - 1)
    return text[:low] + mark + text[len(text) - low :]
