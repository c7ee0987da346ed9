"""The HTTP status of each of the SDK's errors. An error's `reason` is its `code` in the answer."""

from http import HTTPStatus

from sandboxrun.client.errors import (
    ClusterError,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    SandboxError,
    SandboxLostError,
)
from sandboxrun.gateway.limits import LimitError

BY_CODE = {
    "Unauthorized": HTTPStatus.UNAUTHORIZED,
    "MethodNotAllowed": HTTPStatus.METHOD_NOT_ALLOWED,
    "TooSlow": HTTPStatus.REQUEST_TIMEOUT,
    "AlreadyExists": HTTPStatus.CONFLICT,
    "Conflict": HTTPStatus.CONFLICT,
    "TooLarge": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "Internal": HTTPStatus.INTERNAL_SERVER_ERROR,
    "PortUnreachable": HTTPStatus.BAD_GATEWAY,
}
BY_KIND = {
    LimitError: HTTPStatus.TOO_MANY_REQUESTS,
    PermissionDeniedError: HTTPStatus.FORBIDDEN,
    NotFoundError: HTTPStatus.NOT_FOUND,
    InvalidRequestError: HTTPStatus.BAD_REQUEST,
    SandboxLostError: HTTPStatus.GONE,
    ClusterError: HTTPStatus.SERVICE_UNAVAILABLE,
    # The sandbox is in no state to do it.
    SandboxError: HTTPStatus.CONFLICT,
}


def status_of(error: SandboxError) -> int:
    return BY_CODE.get(error.reason) or next(status for kind, status in BY_KIND.items() if isinstance(error, kind))


def unauthorized(message: str) -> PermissionDeniedError:
    return PermissionDeniedError("Unauthorized", message)


def forbidden(message: str) -> PermissionDeniedError:
    return PermissionDeniedError("Forbidden", message)


def invalid(message: str) -> InvalidRequestError:
    return InvalidRequestError("Invalid", message)


def error_json(error: SandboxError) -> dict[str, object]:
    return {"code": error.reason, "message": error.message, "status": status_of(error)}
