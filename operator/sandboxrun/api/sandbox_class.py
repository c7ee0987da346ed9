"""The admin's SandboxClass: defaults and ceilings."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from sandboxrun.api.base import (
    DAY_SECONDS,
    Argument,
    Conditions,
    Count,
    ImageName,
    Model,
    ObjectName,
    ShortName,
    Status,
    Text,
    VariableName,
    keyed_by,
    rule,
    validations,
)
from sandboxrun.api.network import NetworkBounds
from sandboxrun.api.quantity import Bytes
from sandboxrun.api.run import Seconds
from sandboxrun.api.session import SessionSeconds
from sandboxrun.api.shape import Resources
from sandboxrun.common.constants import KIB, MIB

DEFAULT_RESOURCES = Resources(cpu="1", memory="512Mi", processes=64, scratch="128Mi", disk="4Gi")
ENGINE_RESOURCES = Resources(memory="2Gi", processes=512)
MAX_RESOURCES = Resources(cpu="16", memory="32Gi", processes=2048, scratch="16Gi", disk="64Gi")

Percent = Annotated[int, Field(ge=1, le=100)]
Lifetime = Annotated[int, Field(ge=0, le=365 * DAY_SECONDS)]
Identity = Annotated[int, Field(ge=1, le=2**31 - 1)]
LabelText = Annotated[str, Field(max_length=317)]
Labels = Annotated[dict[str, LabelText], Field(max_length=64)]
Command = Annotated[list[Argument], Field(min_length=1, max_length=32)]


class Compilation(Model):
    compile: Command
    """What builds the code into the working folder. The file's name is added to it."""
    run: Command
    """What starts the built program. The case's `args` are added to it."""


class Language(Model):
    image: ImageName
    """The image, unless a run names another. It is allowed whatever `allowedImages` says."""
    command: Command
    """What runs the code. The file's name and the run's `args` are added to it."""
    file_name: ShortName
    """The name that the code is saved under."""
    runner_included: bool = False
    """True if the image has the runner at `/.sandboxrun/runner`, which saves an init container."""
    for_cases: Compilation | None = None
    """Takes the place of `command` in isolated cases, so that a program is compiled once for all its inputs."""
    root_image: ImageName | None = None
    """Takes the place of `image` with `privileges: Root`."""
    engine_image: ImageName | None = None
    """Takes the place of `image` with `privileges: Engine`. It must have Docker."""


class Size(Model):
    resources: Resources = Resources()
    """Limits. Those left out are the class's defaults."""
    timeout_seconds: Seconds | None = None
    """The default timeout at this size."""


def _shipped_size(cpus: int, timeout_seconds: int) -> Size:
    resources = Resources(cpu=str(cpus), memory=f"{2 * cpus}Gi", processes=128 * cpus, scratch=f"{512 * cpus}Mi")
    return Size(resources=resources, timeout_seconds=timeout_seconds)


SHIPPED_SIZES = {
    "micro": _shipped_size(1, 60),
    "small": _shipped_size(2, 300),
    "medium": _shipped_size(4, 600),
    "large": _shipped_size(8, 1800),
    "xl": _shipped_size(16, 3600),
}


class Requests(Model):
    cpu_percent: Percent = 5
    """The share of the CPU limit that is reserved on the node."""
    memory_percent: Percent = 25
    """The share of the memory limit that is reserved on the node. 100 rules out overcommitment."""


class ResourcePolicy(Model):
    default: Resources = DEFAULT_RESOURCES
    """Limits of a run that names none."""
    engine: Resources = ENGINE_RESOURCES
    """Limits that take the place of those in `default` with `privileges: Engine`."""
    max: Resources = MAX_RESOURCES
    """The largest limits that a run may have."""
    requests: Requests = Requests()
    """What the scheduler reserves."""
    mounted_file_size: Bytes = "1Gi"
    """The largest file that a sandbox with a writable mount or storage may write. Otherwise `scratch` is the bound."""


class Timeouts(Model):
    default_seconds: Seconds = 60
    """Default of `timeoutSeconds`."""
    max_seconds: Seconds = 3600
    """Largest `timeoutSeconds`."""
    default_start_seconds: Seconds = 1800
    """Default of `startTimeoutSeconds`."""
    max_start_seconds: Seconds = DAY_SECONDS
    """Largest `startTimeoutSeconds`."""


class Retention(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule(
                "self.minSeconds <= self.defaultSeconds && self.defaultSeconds <= self.maxSeconds",
                "must lie between minSeconds and maxSeconds",
                "defaultSeconds",
            )
        )
    )

    default_seconds: Lifetime = 3600
    """Default of `ttlSecondsAfterFinished`."""
    min_seconds: Lifetime = 10
    """Smallest `ttlSecondsAfterFinished`. Clients that poll need time to read the result."""
    max_seconds: Lifetime = 7 * DAY_SECONDS
    """Largest `ttlSecondsAfterFinished`."""
    allow_keep: bool = True
    """Whether `ttlSecondsAfterFinished` may be -1, which keeps the run for ever."""


class SessionBounds(Model):
    default_idle_seconds: SessionSeconds = 900
    """Default of `idleTimeoutSeconds`."""
    default_lifetime_seconds: SessionSeconds = 4 * 3600
    """Default of `lifetimeSeconds`."""
    max_lifetime_seconds: SessionSeconds = DAY_SECONDS
    """Largest `lifetimeSeconds`."""
    max_storage: Bytes = "10Gi"
    """Largest `storage.size`. 0 rules out storage."""


class OutputCaps(Model):
    stdout_bytes: Annotated[int, Field(ge=0, le=512 * KIB)] = 64 * KIB
    """Most bytes of standard output in a status."""
    stderr_bytes: Annotated[int, Field(ge=0, le=512 * KIB)] = 32 * KIB
    """Most bytes of standard error in a status."""
    outputs_bytes: Annotated[int, Field(ge=0, le=768 * KIB)] = 512 * KIB
    """Most bytes of output files in a status."""
    log_bytes: Annotated[int, Field(ge=0, le=8 * MIB)] = 8 * MIB
    """Most bytes of container log, the runtime's prefix on each line included. 0 keeps output out of logs."""


class FixedVariable(Model):
    name: VariableName
    """The variable's name."""
    value: Argument
    """The variable's value."""


class User(Model):
    uid: Identity = 1000
    """The user that the code runs as."""
    gid: Identity = 1000
    """The group that the code runs as."""
    from_platform: bool = False
    """Leave `uid` and `gid` to an admission controller that assigns them, as on OpenShift."""


class Toleration(Model):
    key: LabelText | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """How to compare the taint's value."""
    value: LabelText | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect."""
    toleration_seconds: Count | None = None
    """How long to tolerate `NoExecute`."""


class SecretName(Model):
    name: ObjectName
    """A Secret in the namespace of the run."""


class PodSettings(Model):
    node_selector: Labels | None = None
    """Labels that the node must have."""
    tolerations: Annotated[list[Toleration], Field(max_length=32)] | None = None
    """Taints that the node may have."""
    affinity: Annotated[dict[str, Any], Field(max_length=3)] | None = None
    """A Pod's `affinity`, passed on as it is."""
    priority_class_name: ObjectName | None = None
    """The Pods' PriorityClass."""
    image_pull_secrets: Annotated[list[SecretName], Field(max_length=16)] | None = None
    """Credentials for pulling images."""
    image_pull_policy: Literal["IfNotPresent", "Always", "Never"] = "IfNotPresent"
    """When to pull the Pods' images."""
    labels: Labels | None = None
    """Labels for every Pod. The operator's own take precedence."""
    inherit_labels: Annotated[list[LabelText], Field(max_length=16)] | None = None
    """Keys of the labels that a Pod takes from its run, session or pool, say for chargeback. `labels` outranks them."""
    annotations: Annotated[dict[str, Text], Field(max_length=64)] | None = None
    """Annotations for every Pod. The operator's own take precedence."""


class Tenant(Model):
    name: Annotated[str, Field(max_length=63, pattern=r"^[-*a-z0-9]+$")]
    """A namespace, or a pattern in which `*` is any text."""
    max_pods: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """Most Pods of this class in each such namespace, warm ones included. Default: no limit."""


class SkippedProofs(Model):
    kernel: bool = False
    """Start code without proof that its Pod has a kernel of its own."""
    network: bool = False
    """Start code without proof that NetworkPolicy is enforced on its Pod."""


class ClassSpec(Model):
    """Defaults and ceilings for the sandboxes of this class."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            rule("self.defaultLanguage in self.languages", "must be a key of languages", "defaultLanguage"),
            rule(
                "size(self.?allowedPrivileges.orValue([])) == 0 || !self.unsafeSkipProofs.kernel",
                "needs the kernel proof: remove unsafeSkipProofs.kernel",
                "allowedPrivileges",
            ),
        )
    )

    runtime_class_name: ObjectName
    """The RuntimeClass of gVisor or Kata."""
    separate_scratch: bool = False
    """Give `/workspace`, `/tmp` and `HOME` a memory volume each, of the size of `scratch`. Kata needs this."""
    cases_share_proc: bool = False
    """Let isolated cases list the sandbox's other processes. Kata runs no case without this, and gVisor ignores it."""
    languages: Annotated[dict[str, Language], Field(min_length=1, max_length=32)]
    """What a run's `language` may be, by name."""
    default_language: ShortName = "python"
    """The language of a run that names none."""
    allowed_images: Annotated[list[Annotated[str, Field(min_length=1, max_length=512)]], Field(max_length=128)] = Field(
        default=["library/*"]
    )
    """Patterns for a run's `image`, where `*` is any text. The default admits Docker's official images."""
    allowed_privileges: Annotated[list[Literal["Root", "Engine"]], Field(max_length=2)] | None = None
    """What a sandbox's `privileges` may be, beside `None`. Default: neither."""
    namespaces: Annotated[list[Tenant], Field(max_length=512)] | None = None
    """Who may use the class. The first entry that matches counts. Default: every namespace, without a limit."""
    resources: ResourcePolicy = ResourcePolicy()
    """Limits and requests."""
    sizes: Annotated[dict[str, Size], Field(max_length=32)] = SHIPPED_SIZES
    """What a run's `size` may be, by name."""
    timeouts: Timeouts = Timeouts()
    """Bounds on time."""
    ttl: Retention = Retention()
    """How long ended runs are kept. Ended sessions are kept for the default."""
    sessions: SessionBounds = SessionBounds()
    """Bounds on sessions."""
    output: OutputCaps = OutputCaps()
    """How much output is kept."""
    env: Annotated[list[FixedVariable], Field(max_length=128, json_schema_extra=keyed_by("name"))] | None = None
    """Environment variables for all code. A run may override them."""
    network: NetworkBounds = NetworkBounds()
    """Bounds on network mode Proxy."""
    user: User = User()
    """Who the code runs as."""
    pod: PodSettings = PodSettings()
    """Placement and metadata of the Pods."""
    unsafe_skip_proofs: SkippedProofs = SkippedProofs()
    """Proofs of isolation to skip. Use this only on clusters that run trusted code."""


class ClassStatus(Status):
    """Whether runs can use the class."""

    conditions: Conditions | None = None
    """`Ready` is true when the RuntimeClass exists and the defaults lie within the ceilings."""
