from collections.abc import Callable

from sandboxrun.common.cutting import cut_to_fit

MAX_BYTES_PER_CHARACTER = 4


class Excerpt:
    """A listener that keeps enough of a stream's two ends to give a text within a limit."""

    def __init__(self, limit: int, measure: Callable[[str], int] = len) -> None:
        self._limit, self._measure, self._half = limit, measure, limit * MAX_BYTES_PER_CHARACTER
        self._kept, self._total = bytearray(), 0

    def __call__(self, data: bytes) -> None:
        self._kept += data
        self._total += len(data)
        del self._kept[self._half : max(self._half, len(self._kept) - self._half)]

    def note_total(self, total: int) -> None:
        """For a stream that came with its middle missing."""
        self._total = max(self._total, total)

    @property
    def is_cut(self) -> bool:
        return self._total > len(self._kept) or self._measure(self._kept.decode(errors="replace")) > self._limit

    def text(self) -> str:
        total = self._total if self._total > len(self._kept) else None
        return cut_to_fit(self._kept.decode(errors="replace"), self._limit, total, self._measure)
