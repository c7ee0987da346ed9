"""The failures to run code. A failure of the code itself is a `RunResult`."""

import os

from sandboxrun.client.results import RunResult
from sandboxrun.common.constants import Object
from sandboxrun.common.wording import printable


class SandboxError(Exception):
    """`reason` is one word for programs. The text is one line that says what to do."""

    # The output so far, if the code did start.
    result: RunResult | None = None
    # The SandboxRun, if the error describes one.
    resource: Object | None = None
    # Linux's number, if a call on a file or process has failed in the sandbox.
    errno: int | None = None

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


class WaitTimeoutError(SandboxError):
    """The wait for a run is over, but the run goes on."""


class TransferError(SandboxError):
    """A file could not be moved, or was refused."""


def protocol_error(detail: str) -> SandboxLostError:
    return SandboxLostError("ProtocolError", f"The sandbox sent {detail}. Delete the session.")


def local_error(error: OSError) -> TransferError:
    place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
    return TransferError("TransferFailed", f"{place}{error.strerror or error}.")
