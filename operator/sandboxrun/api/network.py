"""What a sandbox may reach: what its author asks for, and what its class allows."""

from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field

from sandboxrun.api.base import Count, KeyName, Model, ObjectName, ShortName, VariableName, keyed_by, rule, validations
from sandboxrun.common.constants import KIB
from sandboxrun.common.hosts import FORMS, PROXY_FIELDS, network_mode

MAX_DENIED_HOSTS = 20
SHIPPED_PRESETS = {
    "balanced": [
        *("github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com"),
        *("objects.githubusercontent.com", "release-assets.githubusercontent.com"),
        *("patch-diff.githubusercontent.com", "gist.github.com", "gist.githubusercontent.com"),
        # Git LFS: the API, downloads, uploads, and raw links.
        *("lfs.github.com", "github-cloud.githubusercontent.com", "github-cloud.s3.amazonaws.com"),
        "media.githubusercontent.com",
        *("gitlab.com", "bitbucket.org", "api.bitbucket.org", "codeberg.org"),
        *("api.anthropic.com", "api.openai.com", "api.mistral.ai", "generativelanguage.googleapis.com"),
    ]
}
# This rough check of a host pattern catches typos at `kubectl apply`. The operator parses each pattern in full.
_SHAPE_OF_A_PATTERN = r"self.matches(r'^((\*\.)?[-_.A-Za-z0-9]+|\[[.:0-9A-Fa-f]+\])(:[0-9]{1,5})?$')"

HostPattern = Annotated[
    str, Field(max_length=261, json_schema_extra=validations(rule(_SHAPE_OF_A_PATTERN, f"must be {FORMS}")))
]
AdminPattern = Annotated[str, Field(max_length=261)]
AdminPatterns = Annotated[list[AdminPattern], Field(max_length=256)]


def wants_proxy(network: str) -> str:
    """A CEL expression that holds if a `network` has a field that implies mode Proxy."""
    return " || ".join(f"has({network}.{field})" for field in PROXY_FIELDS)


class NetworkMode(StrEnum):
    NONE = "None"
    LOOPBACK = "Loopback"
    PROXY = "Proxy"


class Credential(Model):
    secret_name: ObjectName
    """A Secret in this namespace, annotated `sandboxrun.dev/hosts`. Those hosts are allowed, too."""
    key: KeyName
    """The key of the value in that object."""
    env: VariableName
    """The variable that gets a placeholder, which the proxy replaces in the headers of requests to those hosts."""


class Network(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule(
                f"!has(self.mode) || self.mode == 'Proxy' || !({wants_proxy('self')})",
                "must be Proxy, or left out, beside allow, presets and credentials",
                "mode",
            )
        )
    )

    mode: NetworkMode | None = None
    """`None` (the default): no IP sockets. `Loopback`: nothing leaves. `Proxy`: implied by the other fields."""
    allow: Annotated[list[HostPattern], Field(max_length=128)] | None = None
    """Allowed hosts: `HOST` or `*.SUFFIX`, on ports 80 and 443 unless `:PORT` follows. A session's list can change."""
    presets: Annotated[list[ShortName], Field(max_length=16)] | None = None
    """Lists of hosts that the class names, such as `balanced`."""
    credentials: Annotated[list[Credential], Field(max_length=16, json_schema_extra=keyed_by("env"))] | None = None
    """Secrets that the code may use, and cannot read."""

    @property
    def effective_mode(self) -> NetworkMode:
        return NetworkMode(network_mode(dict(self)))


class UpstreamProxy(Model):
    url: Annotated[str, Field(max_length=300, pattern=r"^https?://[-.A-Za-z0-9]+:[0-9]{1,5}/?$")]
    """The proxy's URL, such as `http://proxy.example:3128`. The proxy must accept CONNECT to each allowed port."""
    secret_name: ObjectName | None = None
    """A Secret in SandboxRun's own namespace, with a `username` and a `password`."""
    resolves_names: bool = False
    """Send this proxy host names instead of checked addresses. It must then refuse private addresses itself."""
    bypass: AdminPatterns | None = None
    """Hosts to reach directly, written as in `allowedHosts`."""


class NetworkBounds(Model):
    allowed_hosts: AdminPatterns = Field(default=["*:*"])
    """The hosts that allow-lists, presets and credentials may name. Here `*` is any public host, and `:*` any port."""
    allowed_cidrs: Annotated[
        list[Annotated[str, Field(max_length=50)]] | None, Field(alias="allowedCIDRs", max_length=64)
    ] = None
    """Private, loopback, link-local and cluster ranges that an allowed host may resolve to. Default: none."""
    presets: Annotated[dict[str, AdminPatterns], Field(max_length=32)] = SHIPPED_PRESETS
    """Named lists of hosts, for a sandbox's `network.presets`. The list `balanced` exists unless it is redefined."""
    max_connections: Annotated[int, Field(ge=1, le=1024)] = 128
    """Most open connections of one sandbox, at each replica of the proxy."""
    trusted_cas: Annotated[str | None, Field(alias="trustedCAs", max_length=64 * KIB)] = None
    """Certificates in PEM that the proxy and the sandboxes trust beside the public ones."""
    upstream_proxy: UpstreamProxy | None = None
    """A company's proxy, through which all connections then go."""


class DenialReason(StrEnum):
    NOT_LISTED = "NotListed"
    NOT_ALLOWED_BY_CLASS = "NotAllowedByClass"
    PRIVATE_ADDRESS = "PrivateAddress"
    HOST_MISMATCH = "HostMismatch"
    INVALID_HOST = "InvalidHost"
    PORT_IN_USE = "PortInUse"


class DeniedHost(Model):
    host: Annotated[str, Field(max_length=261)]
    """The host, with its port. A name that was refused at its lookup has no port."""
    count: Count
    """How often the proxy refused the host."""
    reason: ShortName | None = None
    """The latest cause: `NotListed`, `NotAllowedByClass`, `PrivateAddress`, `HostMismatch`, `InvalidHost` or
    `PortInUse`."""


DeniedHosts = Annotated[list[DeniedHost], Field(max_length=MAX_DENIED_HOSTS)]
