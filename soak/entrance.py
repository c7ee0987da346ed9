"""The soak's way to the gateway: a forwarded port that is opened again whenever a fault has closed it."""

import urllib.error
from contextlib import ExitStack
from http import HTTPStatus
from http.client import HTTPException
from threading import Lock

from cluster.shell import SetupError
from dev import gateway
from sandboxrun import ClusterError
from sandboxrun.common.constants import Object

GATEWAY = "sandboxrun-gateway"


class Entrance:
    def __init__(self) -> None:
        self._url, self._forward, self._lock = "", ExitStack(), Lock()

    def replica(self) -> str:
        """The replica that the port leads to, which is the oldest."""
        return gateway.replicas()[0]

    def run(self, key: str, name: str, spec: Object, seconds: int) -> Object:
        """Post a named run and return its ending. Raises ClusterError where a caller should post it again."""
        url = self._open()
        try:
            return gateway.post_run(url, key, spec, seconds, f"?name={name}")
        except urllib.error.HTTPError as error:
            if error.code not in (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.TOO_MANY_REQUESTS):
                return {"message": f"The gateway answered {error.code}: {error.read().decode()}"}
        except (OSError, HTTPException):
            self.close(url)
        raise ClusterError("Unreachable", "The gateway gave no ending.")

    def _open(self) -> str:
        with self._lock:
            try:
                if not self._url:
                    self._url = self._forward.enter_context(gateway.forwarded(self.replica())).url
            except (SetupError, IndexError) as error:
                raise ClusterError("Unreachable", str(error)) from None
            return self._url

    def close(self, url: str | None = None) -> None:
        """With a URL, close only that port, as another caller may have opened the next one."""
        with self._lock:
            if url in (None, self._url):
                self._url = ""
                self._forward.close()
