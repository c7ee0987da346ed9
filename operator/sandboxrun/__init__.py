"""Run untrusted code on Kubernetes. The names below are the whole public surface of this package."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sandboxrun.client.asynchronous import AsyncClient, AsyncSession
    from sandboxrun.client.cases import check_case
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
        WaitTimeoutError,
    )
    from sandboxrun.client.manifests import RunPlan, plan_run, plan_session
    from sandboxrun.client.process import AsyncProcess, Process
    from sandboxrun.client.results import FileInfo, Port, ProcessOutput, RunInfo, RunResult, Transfer
    from sandboxrun.client.session import Session
    from sandboxrun.client.terminal import Terminal

__all__ = [
    "AsyncClient",
    "AsyncProcess",
    "AsyncSession",
    "Client",
    "ClusterError",
    "FileInfo",
    "InvalidRequestError",
    "NotFoundError",
    "NotStartedError",
    "PermissionDeniedError",
    "Port",
    "Process",
    "ProcessOutput",
    "RunInfo",
    "RunPlan",
    "RunResult",
    "SandboxError",
    "SandboxLostError",
    "Session",
    "Terminal",
    "Transfer",
    "TransferError",
    "WaitTimeoutError",
    "check_case",
    "plan_run",
    "plan_session",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import a name on its first use, so that neither the operator nor the CLI loads more than it needs."""
        modules = (
            "errors",
            "results",
            "terminal",
            "manifests",
            "client",
            "session",
            "process",
            "asynchronous",
            "cases",
        )
        for module in modules if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.client.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
