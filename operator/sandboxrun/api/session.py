"""A SandboxSession: one sandbox for many runs and for attached clients."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from sandboxrun.api.base import (
    DAY_SECONDS,
    Conditions,
    ImageName,
    Model,
    ObjectName,
    ShortName,
    Status,
    Text,
    Time,
    frozen_rules,
    rule,
    unchanged,
    validations,
)
from sandboxrun.api.network import DeniedHosts, wants_proxy
from sandboxrun.api.quantity import Bytes
from sandboxrun.api.run_status import SandboxInfo
from sandboxrun.api.shape import Shape
from sandboxrun.common.constants import Object

SessionSeconds = Annotated[int, Field(ge=5, le=30 * DAY_SECONDS)]
NEEDS_STORAGE = "needs spec.storage, to keep the files"


class Storage(Model):
    size: Bytes
    """The size of the claim."""
    storage_class_name: ObjectName | None = None
    """The claim's StorageClass. Default: the cluster's."""


class SessionLife(Model):
    language: ShortName | None = None
    """The language whose image is used, and the default of the session's runs. Default: the class's."""
    idle_timeout_seconds: SessionSeconds | None = None
    """The session is idle after this long with no run, attached work or background process. Default: from the class."""
    idle_action: Literal["End", "Suspend"] | None = None
    """What becomes of an idle session. `Suspend` needs `storage`, and the next use wakes it. Default: `End`."""
    lifetime_seconds: SessionSeconds | None = None
    """The session ends this long after it became Ready, or was last resumed. Default: from the class."""
    storage: Storage | None = None
    """Keep `/workspace` and `HOME` on a claim, and with `privileges` a snapshot. It is deleted with the session."""
    suspend: bool | None = None
    """True removes the Pod and keeps the files. False brings a new Pod. Suspending needs `storage`."""
    on_pod_loss: Literal["End", "Suspend"] | None = None
    """What becomes of a Ready session whose Pod dies. `Suspend` needs `storage`. Default: `End`."""


def _only_the_allow_list_changes() -> str:
    kept = [f"({unchanged(f'network.{field}')})" for field in ("mode", "presets", "credentials")]
    kept += [
        f"({each}.?mode.orValue('') == 'Proxy' || {wants_proxy(each)})" for each in ("self.network", "oldSelf.network")
    ]
    return (
        "has(self.network) ? has(oldSelf.network) && (self.network == oldSelf.network"
        f" || {' && '.join(kept)}) : !has(oldSelf.network)"
    )


def _add_spec_rules(schema: Object) -> None:
    schema |= validations(
        rule("!self.?suspend.orValue(false) || has(self.storage)", NEEDS_STORAGE, "suspend"),
        *(
            rule(f"self.?{field}.orValue('') != 'Suspend' || has(self.storage)", NEEDS_STORAGE, field)
            for field in ("onPodLoss", "idleAction")
        ),
        *frozen_rules(schema, ["suspend", "network"], "session"),
        rule(_only_the_allow_list_changes(), "can change only in allow, and only in mode Proxy", "network"),
    )


class SessionSpec(Shape, SessionLife):
    """The sandbox, and how long to keep it. Only `suspend` and `network.allow` can change."""

    model_config = ConfigDict(json_schema_extra=_add_spec_rules)


class SessionPhase(StrEnum):
    PENDING = "Pending"
    READY = "Ready"
    SUSPENDED = "Suspended"
    ENDED = "Ended"


class BaseImage(Model):
    name: ImageName
    """The image, as the Pod named it."""
    id: Text
    """The node's ID of the image."""


class SessionStatus(Status):
    """Whether the session can be used, and why not."""

    phase: SessionPhase | None = None
    """Where the session stands. `Ended` is final."""
    reason: ShortName | None = None
    """What the session waits for, or why it ended."""
    message: Text | None = None
    """For a person: what happened, and what to change."""
    start_time: Time | None = None
    """When the session first became Ready."""
    expiry_time: Time | None = None
    """When the lifetime of a Ready session is over."""
    idle_timeout_seconds: SessionSeconds | None = None
    """The idle timeout that applies to a Ready session."""
    completion_time: Time | None = None
    """When the session ended."""
    claim_name: ObjectName | None = None
    """The claim of `spec.storage`."""
    base_image: BaseImage | None = None
    """The image that the session's snapshots belong to. A session with `privileges` resumes on no other."""
    snapshot_error: Text | None = None
    """Why the latest suspend saved no snapshot. The claim then has the one before."""
    denied_hosts: DeniedHosts | None = None
    """The first 20 hosts that the proxy refused."""
    sandbox: SandboxInfo | None = None
    """The Pod that serves the session."""
    conditions: Conditions | None = None
    """`Ready`, `Finished`, and kstatus's `Reconciling` and `Stalled`."""
