"""Cuts text for others' limits, and says so in the text."""

import json
from collections.abc import Callable


def encoded_size(value: object) -> int:
    """As Go writes JSON, which spends six bytes on each of these characters."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode()) + 5 * sum(map(text.count, "<>&\b\f")) + 3 * sum(map(text.count, "\u2028\u2029"))


def cut_to_fit(text: str, limit: int, total_bytes: int | None = None, measure: Callable[[str], int] = len) -> str:
    """The head and the tail, with a mark between them. With `total_bytes`, the text already lacks its middle."""
    if total_bytes is None and measure(text) <= limit:
        return text
    mark = f"\n[cut: {len(text.encode()) if total_bytes is None else total_bytes} bytes in all]\n"
    # A third at most, as the place of an earlier cut is known in bytes only, and must fall within ours.
    low, high = 0, len(text) // (2 if total_bytes is None else 3)
    while low < high:
        half = (low + high + 1) // 2
        low, high = (half, high) if measure(text[:half] + mark + text[-half:]) <= limit else (low, half - 1)
    return text[:low] + mark + text[len(text) - low :]
