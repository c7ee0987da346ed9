"""Run untrusted code on Kubernetes. The names below are the whole public surface of this package."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sandboxrun.client.asynchronous import AsyncClient, AsyncSession
    from sandboxrun.client.client import Client
    from sandboxrun.client.errors import (
        ClusterError,
        InvalidRequestError,
        NotFoundError,
        NotStartedError,
        PermissionDeniedError,
        SandboxError,
        SandboxLostError,
        TransferError,
    )
    from sandboxrun.client.results import FileInfo, RunResult, Transfer
    from sandboxrun.client.session import Session

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "Client",
    "ClusterError",
    "FileInfo",
    "InvalidRequestError",
    "NotFoundError",
    "NotStartedError",
    "PermissionDeniedError",
    "RunResult",
    "SandboxError",
    "SandboxLostError",
    "Session",
    "Transfer",
    "TransferError",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """On first use, so that neither the operator nor the command line pays for all of it."""
        for module in ("errors", "results", "session", "client", "asynchronous") if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.client.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
