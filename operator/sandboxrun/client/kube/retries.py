"""How long a request waits between its attempts, and when it gives up."""

import time
from asyncio import sleep
from http import HTTPStatus

# A request waits this long for a server that says when to come back, however brief its own patience is.
THROTTLED_PATIENCE_SECONDS = 60
LONGEST_BACKOFF_SECONDS = 1.0


def requested_delay(status: int, retry_after: str | None) -> int | None:
    """The seconds that the server asks for. As in client-go, only a 429 or 5xx can ask, and not with a date."""
    is_throttled, text = status == HTTPStatus.TOO_MANY_REQUESTS, (retry_after or "").strip()
    if (is_throttled or status >= HTTPStatus.INTERNAL_SERVER_ERROR) and text.isdecimal():
        return int(text[:9])
    return 0 if is_throttled else None


class Backoff:
    def __init__(self, patience: float) -> None:
        self._began, self._patience, self._pause = time.monotonic(), patience, 0.0

    async def wait(self, requested: int | None = None) -> bool:
        """Pause before the next attempt. Returns False at once if that attempt would come too late."""
        pause = max(self._pause, requested or 0)
        patience = self._patience if requested is None else max(self._patience, THROTTLED_PATIENCE_SECONDS)
        if time.monotonic() + pause > self._began + patience:
            return False
        await sleep(pause)
        self._pause = min(LONGEST_BACKOFF_SECONDS, 0.1 + 2 * self._pause)
        return True
