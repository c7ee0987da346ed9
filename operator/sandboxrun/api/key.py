"""A SandboxKey: what one API key of the gateway may do."""

from typing import Annotated

from pydantic import ConfigDict, Field

from sandboxrun.api.base import ImageName, Model, ObjectName, ShortName, Time, frozen_rules, validations
from sandboxrun.api.network import HostPattern
from sandboxrun.api.quantity import Bytes
from sandboxrun.api.session import SessionSeconds
from sandboxrun.api.shape import Privileges, Resources
from sandboxrun.common.constants import Object

Names = Annotated[list[ObjectName], Field(max_length=64)]


class Template(Model):
    class_name: ObjectName | None = None
    """The SandboxClass, which must be among the key's `classes`. Default: `default`."""
    language: ShortName | None = None
    """The language whose image is used. Default: `dev`."""
    image: ImageName | None = None
    """Any image that the class allows. Without `privileges`, it must have a `/home/user` that can be written to."""
    privileges: Privileges | None = None
    """With `Root`, commands run as the user `user`, who has `sudo`."""
    resources: Resources | None = None
    """Limits. Default: 1Gi of memory and 256 processes, and without root 512Mi of scratch."""
    lifetime_seconds: SessionSeconds | None = None
    """No timeout can reach beyond this. Default: the class's for a session."""
    storage: Bytes | None = None
    """The size of the claim of a paused sandbox or a snapshot. Default: 2Gi."""


class E2BSettings(Model):
    templates: Annotated[dict[str, Template], Field(max_length=64)] | None = None
    """Templates by their names. `base` and `code-interpreter-v1` exist unless they are redefined."""
    allow: Annotated[list[HostPattern], Field(max_length=128)] | None = None
    """The hosts that its sandboxes may reach. Default: none."""
    public_ports: bool | None = None
    """Let anybody reach a sandbox's ports who knows its ID, unless it was made private. Default: false."""


class KeyLimits(Model):
    expiry_time: Time | None = None
    """When the key stops working. Default: never."""
    requests_per_minute: Annotated[int, Field(ge=1, le=1_000_000)] = 1200
    """At each replica of the gateway. A minute's requests may come at once."""
    sandboxes: Annotated[int, Field(ge=1, le=10_000)] = 10
    """Most runs and sessions at once that have a sandbox, or wait for one."""
    classes: Names = Field(default=["default"])
    """The SandboxClasses that it may name."""
    secrets: Names | None = None
    """The Secrets that it may name, as variables or credentials."""
    config_maps: Names | None = None
    """The ConfigMaps that it may name."""
    claims: Names | None = None
    """The claims that it may mount, beside those of its own sessions."""
    storage_classes: Names | None = None
    """The StorageClasses that it may name. It may always use the cluster's default."""
    e2b: Annotated[E2BSettings | None, Field(alias="e2b")] = None
    """For sandboxes that are made through [E2B's SDKs](e2b.md)."""


def _add_spec_rules(schema: Object) -> None:
    schema |= validations(*frozen_rules(schema, schema["properties"].keys() - {"id", "hash"}, "key"))


class KeySpec(KeyLimits):
    """All but `id` and `hash` can change."""

    model_config = ConfigDict(json_schema_extra=_add_spec_rules)

    id: Annotated[str, Field(max_length=12, pattern="^[0-9a-f]{12}$")]
    """The key's random ID. What the key makes has it in the label `sandboxrun.dev/key`, and before its name."""
    hash: Annotated[str, Field(max_length=64, pattern="^[0-9a-f]{64}$")]
    """The SHA-256 of the key."""
