"""Errors as E2B's SDKs read them: with a number over plain HTTP, and with a word in the Connect protocol."""

from http import HTTPStatus

from sandboxrun.client.errors import InvalidRequestError, NotStartedError, SandboxError, SandboxLostError
from sandboxrun.common.constants import Object
from sandboxrun.gateway.errors import status_of

# Linux's numbers. E2B's SDKs take a bare 403 or 409 for something else than a file's fault.
EEXIST, ENOTDIR, EISDIR, EINVAL, EFBIG, ENOSPC, ENAMETOOLONG, ENOTSUP = 17, 20, 21, 22, 27, 28, 36, 95
BY_ERRNO = {EEXIST: 409, EFBIG: 507, ENOSPC: 507, ENOTSUP: 501} | dict.fromkeys(
    (ENOTDIR, EISDIR, EINVAL, ENAMETOOLONG), 400
)
BY_REASON = {"NotOffered": 501, "NotRunning": 502, "Suspended": 502, "DeadlineExceeded": 504, "TransferFailed": 500}
ENDED = "The sandbox was killed or reached its end of life, or was paused."
CONNECT_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    409: "already_exists",
    413: "resource_exhausted",
    429: "resource_exhausted",
    501: "unimplemented",
    502: "unavailable",
    503: "unavailable",
    504: "deadline_exceeded",
}


def not_offered(what: str, advice: str = "") -> SandboxError:
    return InvalidRequestError("NotOffered", f"SandboxRun does not offer {what}. {advice}")


def not_running() -> SandboxError:
    """The newer SDKs look for the words "was not found"."""
    return SandboxError("NotRunning", "The sandbox was not found, or is paused")


def _status(error: SandboxError) -> int:
    if isinstance(error, SandboxLostError):
        return HTTPStatus.BAD_GATEWAY
    status = BY_ERRNO.get(error.errno or 0) or BY_REASON.get(error.reason) or status_of(error)
    # A 409 would say that the sandbox is paused already, or that a folder exists.
    is_no_conflict = status == HTTPStatus.CONFLICT and isinstance(error, NotStartedError)
    return HTTPStatus.INTERNAL_SERVER_ERROR if is_no_conflict else status


def in_http(error: SandboxError) -> tuple[int, Object]:
    return (status := _status(error)), {"code": status, "message": error.message}


def in_connect(error: SandboxError) -> tuple[int, Object]:
    status = _status(error)
    message = f"{ENDED} {error.message}" if status == HTTPStatus.BAD_GATEWAY else error.message
    return status, {"code": CONNECT_CODES.get(status, "internal"), "message": message}
