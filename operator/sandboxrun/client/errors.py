"""A failure of the code is a result. These are the failures to run it."""

from sandboxrun.client.results import RunResult
from sandboxrun.common.constants import Object
from sandboxrun.common.wording import printable


class SandboxError(Exception):
    """`reason` is one word for programs. The text is one line that says what to do."""

    # What was heard of the code, where it did start.
    result: RunResult | None = None
    # The SandboxRun, where one ended in this way.
    resource: Object | None = None

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason, self.message = reason, printable(message)

    def __str__(self) -> str:
        return self.message


class ClusterError(SandboxError):
    """There is no cluster, it cannot be reached, or SandboxRun is not installed on it."""


class PermissionDeniedError(SandboxError):
    """The cluster does not know the caller, or does not allow the request."""


class NotFoundError(SandboxError):
    """There is no such run, session, namespace or file."""


class InvalidRequestError(SandboxError):
    """The request cannot work as it is."""


class NotStartedError(SandboxError):
    """The code never started, so it is safe to try again."""


class SandboxLostError(SandboxError):
    """The sandbox or the way to it is gone, and the code may have run."""


class TransferError(SandboxError):
    """A file could not be moved, or was refused."""


def protocol_error(detail: str) -> SandboxLostError:
    return SandboxLostError("ProtocolError", f"The sandbox sent {detail}. Delete the session.")
