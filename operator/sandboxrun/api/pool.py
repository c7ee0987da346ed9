"""A SandboxPool: warm Pods of one shape."""

from typing import Annotated

from pydantic import Field

from sandboxrun.api.base import DAY_SECONDS, Conditions, Count, Model, ModuleName, ShortName, Status, Text
from sandboxrun.api.shape import Shape


class PoolSize(Model):
    replicas: Annotated[int, Field(ge=0, le=1000)] = 1
    """How many unused Pods to keep ready."""
    language: ShortName | None = None
    """The language whose image is used and whose interpreter is started. Default: the class's `defaultLanguage`."""
    preload: Annotated[list[ModuleName], Field(max_length=64)] | None = None
    """Python modules to import ahead of the run."""
    max_age_seconds: Annotated[int, Field(ge=10, le=7 * DAY_SECONDS)] = 3600
    """The age at which an unused Pod is replaced."""


class PoolSpec(Shape, PoolSize):
    """The shape of the Pods, and how many to keep. Every field can change."""


class PoolStatus(Status):
    """How full the pool is."""

    replicas: Count = 0
    """Unused Pods, ready or not."""
    ready_replicas: Count = 0
    """Unused Pods that have proven their isolation, are connected to the operator, and have loaded `preload`."""
    selector: Text | None = None
    """The label selector of the unused Pods."""
    conditions: Conditions | None = None
    """`Ready` (true when the pool is full), and kstatus's `Reconciling` and `Stalled`."""
