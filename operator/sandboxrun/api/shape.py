"""The fields that decide what a sandbox's Pod looks like."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from sandboxrun.api.base import AbsolutePath, ImageName, Model, ObjectName, RelativePath, ShortName, keyed_by
from sandboxrun.api.network import Network
from sandboxrun.api.quantity import Bytes, Cpu


class Privileges(StrEnum):
    NONE = "None"
    ROOT = "Root"
    ENGINE = "Engine"


class Resources(Model):
    cpu: Cpu | None = None
    """CPU limit, at least `100m`. Thread counts of numeric libraries follow it."""
    memory: Bytes | None = None
    """Memory limit, at least `64Mi`. It covers the sandbox's kernel and `scratch` too."""
    processes: Annotated[int, Field(ge=8, le=32768)] | None = None
    """Most processes and threads at once."""
    scratch: Bytes | None = None
    """Space for files in `/workspace`, `/tmp` and `HOME` together, at least `1Mi`. The files are held in memory."""
    disk: Bytes | None = None
    """With `privileges`, in place of `scratch`: space for all that the code writes, at least `16Mi`."""


class Mount(Model):
    claim_name: ObjectName
    """A PersistentVolumeClaim in this namespace, labelled `sandboxrun.dev/use`."""
    sub_path: RelativePath | None = None
    """The folder of the claim to mount. Default: all of it."""
    path: AbsolutePath
    """Where the volume appears in the sandbox."""
    read_only: bool | None = None
    """Whether to mount it read-only. Default: true. False needs the label `sandboxrun.dev/use: write` on the claim."""


class Shape(Model):
    class_name: ObjectName | None = None
    """The SandboxClass that gives defaults and ceilings. Default: `default`."""
    image: ImageName | None = None
    """Any Linux image that the class allows. Its entry point is not run. Default: the language's image."""
    size: ShortName | None = None
    """One of the class's `sizes`: resources and a timeout by name."""
    resources: Resources | None = None
    """Limits. Each one that is left out comes from `size`, or else from the class."""
    mounts: Annotated[list[Mount], Field(max_length=16, json_schema_extra=keyed_by("path"))] | None = None
    """Volumes to mount."""
    network: Network | None = None
    """What the code may do on the network."""
    privileges: Privileges | None = None
    """`Root`: the code is root, on a writable image. `Engine`: it also has Docker. The class must allow either."""

    @property
    def chosen_class(self) -> str:
        return self.class_name or "default"

    @property
    def chosen_privileges(self) -> Privileges:
        return self.privileges or Privileges.NONE
