"""The custom resources, with what their CRDs need beyond the models."""

from dataclasses import dataclass

from sandboxrun.api.base import Model, Status
from sandboxrun.api.key import KeySpec
from sandboxrun.api.pool import PoolSpec, PoolStatus
from sandboxrun.api.run import RunSpec
from sandboxrun.api.run_status import RunStatus
from sandboxrun.api.sandbox_class import ClassSpec, ClassStatus
from sandboxrun.api.session import SessionSpec, SessionStatus


@dataclass(frozen=True)
class Column:
    name: str
    path: str
    type: str = "string"
    wide: bool = False


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    short_name: str
    description: str
    spec: type[Model]
    status: type[Status] | None
    columns: tuple[Column, ...]
    namespaced: bool = True
    scalable: bool = False


AGE = Column("Age", ".metadata.creationTimestamp", "date")
READY_CONDITION = '.status.conditions[?(@.type=="Ready")]'

RUN = Kind(
    "SandboxRun",
    "sandboxruns",
    "sbr",
    "Runs code once in an isolated Pod, and holds its result.",
    RunSpec,
    RunStatus,
    (
        Column("Phase", ".status.phase"),
        Column("Reason", ".status.reason"),
        Column("Exit", ".status.exitCode", "integer"),
        Column("Duration", ".status.duration"),
        AGE,
        Column("Message", ".status.message", wide=True),
        Column("Passed", ".status.casesPassed", "integer", wide=True),
    ),
)
CLASS = Kind(
    "SandboxClass",
    "sandboxclasses",
    "sbc",
    "An admin's defaults and ceilings for sandboxes.",
    ClassSpec,
    ClassStatus,
    (
        Column("Runtime", ".spec.runtimeClassName"),
        Column("Ready", f"{READY_CONDITION}.status"),
        AGE,
        Column("Message", f"{READY_CONDITION}.message", wide=True),
    ),
    namespaced=False,
)
POOL = Kind(
    "SandboxPool",
    "sandboxpools",
    "sbp",
    "Keeps unused sandboxes ready, for the runs of its namespace that have their shape.",
    PoolSpec,
    PoolStatus,
    (
        Column("Desired", ".spec.replicas", "integer"),
        Column("Ready", ".status.readyReplicas", "integer"),
        Column("Reason", f"{READY_CONDITION}.reason"),
        AGE,
        Column("Message", f"{READY_CONDITION}.message", wide=True),
    ),
    scalable=True,
)
SESSION = Kind(
    "SandboxSession",
    "sandboxsessions",
    "sbs",
    "Keeps one sandbox for many runs and for attached clients.",
    SessionSpec,
    SessionStatus,
    (
        Column("Phase", ".status.phase"),
        Column("Reason", ".status.reason"),
        AGE,
        Column("Message", ".status.message", wide=True),
    ),
)
KEY = Kind(
    "SandboxKey",
    "sandboxkeys",
    "sbk",
    "Lets the holder of one API key use the gateway, in this namespace.",
    KeySpec,
    None,
    (
        Column("ID", ".spec.id"),
        Column("Expires", ".spec.expiryTime"),
        Column("Rate", ".spec.requestsPerMinute", "integer"),
        Column("Sandboxes", ".spec.sandboxes", "integer"),
        Column("Classes", ".spec.classes"),
        AGE,
    ),
)
KINDS = (RUN, CLASS, POOL, SESSION, KEY)
