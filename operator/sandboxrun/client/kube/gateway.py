"""The gateway in place of the API server. It serves the few paths that the SDK uses, for one API key."""

import json
import os
from contextlib import suppress
from http import HTTPStatus

from sandboxrun.client.errors import (
    ClusterError,
    InvalidRequestError,
    NotFoundError,
    NotStartedError,
    PermissionDeniedError,
    SandboxError,
)
from sandboxrun.client.kube.cluster import SESSIONS, Cluster, cause_of
from sandboxrun.client.kube.credentials import OVER_HTTP
from sandboxrun.client.kube.kubeconfig import Target
from sandboxrun.common.keys import name_prefix, parse_key

URL_VARIABLE, KEY_VARIABLE = "SANDBOXRUN_URL", "SANDBOXRUN_API_KEY"
ERRORS: dict[int, type[SandboxError]] = {
    HTTPStatus.UNAUTHORIZED: PermissionDeniedError,
    HTTPStatus.FORBIDDEN: PermissionDeniedError,
    HTTPStatus.NOT_FOUND: NotFoundError,
    HTTPStatus.TOO_MANY_REQUESTS: ClusterError,
}


class GatewayCluster(Cluster):
    def __init__(self, url: str, api_key: str | None, namespace: str | None) -> None:
        text = (os.environ.get(KEY_VARIABLE, "") if api_key is None else api_key).strip()
        if not (key := parse_key(text)):
            problem = "The API key is cut short, or is not one of ours" if text else f"{url} needs {KEY_VARIABLE}"
            raise PermissionDeniedError("Unauthorized", f"{problem}. `sandboxrun key create` makes one.")
        if namespace not in (None, "", key.namespace):
            raise PermissionDeniedError("Forbidden", f"The API key is for the namespace {key.namespace}.")
        try:
            super().__init__(Target({"server": url}, {"token": text, OVER_HTTP: True}, key.namespace), None)
        except ClusterError:
            raise ClusterError("NoCluster", f"The gateway {url} is not an https:// or http:// URL.") from None
        self.name_prefix = name_prefix(key.id)

    def attach_path(self, session: str, pod: str) -> str:
        return f"{self.path(SESSIONS, session)}/attach"

    def unreachable(self, error: object) -> ClusterError:
        advice = f"Check {URL_VARIABLE}. SSL_CERT_FILE names a private authority."
        return ClusterError(
            "Unreachable", f"Cannot reach the gateway at {self.server.url}: {cause_of(error)}. {advice}"
        )

    def refusal(self, status: int, body: bytes) -> SandboxError:
        with suppress(ValueError, LookupError, TypeError):
            code, message = (str(json.loads(body)[field]) for field in ("code", "message"))
            if code == "TooManySandboxes":
                return NotStartedError(code, message)
            is_outage = status >= HTTPStatus.INTERNAL_SERVER_ERROR
            return ERRORS.get(status, ClusterError if is_outage else InvalidRequestError)(code, message)
        return self.unreachable(f"the answer has HTTP status {status}, and is not the gateway's")
