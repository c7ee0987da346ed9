"""The bodies of E2B's control routes, and what they mean for a session. No I/O."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from sandboxrun.api.key import E2BSettings, Template
from sandboxrun.client.errors import NotFoundError
from sandboxrun.common.constants import KIB, Object
from sandboxrun.common.hosts import parse_pattern
from sandboxrun.gateway.e2b.errors import not_offered
from sandboxrun.gateway.e2b.records import Settings
from sandboxrun.gateway.errors import forbidden, invalid

BUILT_IN = ("base", "code-interpreter-v1")
DEFAULT_TIMEOUT_SECONDS, DEFAULT_STORAGE = 300, "2Gi"
MAX_SETTINGS_BYTES = 32 * KIB
EVERYWHERE = ("0.0.0.0/0", "::/0")
# The gateway keeps the timeout. A session's own lifetime is the backstop.
IDLE_SECONDS = 30 * 86400
# The usual words for fields that we refuse.
FEATURES = {"mcp": "an MCP gateway", "iam": "identity tokens", "volumeMounts": "volumes", "rules": "network rules"}
Seconds = Annotated[int, Field(ge=0, le=10**8)]


class Body(BaseModel):
    """A field that is not known here is refused, unless it is empty."""

    model_config = ConfigDict(alias_generator=to_camel, extra="allow")

    def model_post_init(self, _: Any) -> None:
        for name, value in (self.model_extra or {}).items():
            if value:
                raise not_offered(FEATURES.get(name, f"the setting {name[:100]}"))


class Egress(Body):
    allow_out: list[str] | None = None
    deny_out: list[str] | None = None
    allow_internet_access: bool | None = Field(None, alias="allow_internet_access")


class Network(Egress):
    allow_public_traffic: bool | None = None
    mask_request_host: Annotated[str, Field(pattern=r"^[!-~]{0,255}$")] | None = None
    # Every port is reached on the sandbox's loopback anyway.
    expose_localhost_ports: bool | None = None


class AutoResume(Body):
    enabled: bool = False


class Timeout(Body):
    timeout: Seconds = DEFAULT_TIMEOUT_SECONDS
    # A pause never keeps memory, whichever is asked for.
    memory: bool | None = None


class NewSandbox(Timeout):
    template: str = Field(alias="templateID")
    metadata: dict[str, str] | None = None
    env_vars: dict[str, str] | None = None
    auto_pause: bool | None = None
    auto_pause_memory: bool | None = None
    auto_resume: AutoResume | None = None
    # Every sandbox needs its token.
    secure: bool | None = None
    allow_internet_access: bool | None = Field(None, alias="allow_internet_access")
    network: Network | None = None
    cpu_count: Annotated[int, Field(ge=1, le=1024)] | None = None
    memory_mb: Annotated[int, Field(ge=1, le=2**24)] | None = Field(None, alias="memoryMB")


class Fork(Timeout):
    count: Annotated[int, Field(ge=1, le=20)] = 1


class Pause(Body):
    memory: bool | None = None
    require_healthy_guest: bool | None = None


class NewSnapshot(Body):
    name: Annotated[str, Field(pattern=r"^[-_.:/A-Za-z0-9]{1,128}$")] | None = None
    memory: bool | None = None


def template_of(key: E2BSettings, name: str) -> Template:
    templates = dict.fromkeys(BUILT_IN, Template()) | (key.templates or {})
    if name not in templates:
        advice = f"Use one of {', '.join(templates)}, or a snapshot. An admin can add it to the key's e2b.templates."
        raise NotFoundError("NotFound", f"There is no template {name[:200]}. {advice}")
    return templates[name]


def spec_of(template: Template) -> Object:
    spec = {"language": "dev"} | template.to_object()
    spec.pop("storage", None)
    room = {} if has_root(spec) else {"scratch": "512Mi"}
    return spec | {"resources": spec.get("resources", {"memory": "1Gi", "processes": 256} | room)}


def has_root(spec: Object) -> bool:
    return bool(spec.get("privileges", "None") != "None")


def may_reach(key: E2BSettings, host: str) -> bool:
    """Raises ValueError."""
    wanted = parse_pattern(host)
    return any(parse_pattern(each).covers(wanted) for each in key.allow or [])


def allow_list(key: E2BSettings, asked: Egress, *, has_internet: bool | None = None) -> list[str]:
    """All of the key's hosts, unless the request narrows them. It can never widen them."""
    ceiling, wanted = key.allow or [], [each for each in asked.allow_out or [] if each not in EVERYWHERE]
    denied = [each for each in asked.deny_out or [] if each not in EVERYWHERE]
    for host in wanted:
        try:
            is_covered = may_reach(key, host)
        except ValueError:
            raise not_offered(f"the rule {host[:200]}", "Name a host, or *.SUFFIX.") from None
        if not is_covered:
            raise forbidden(f"The key may not reach {host}. An admin can add it to the key's e2b.allow.")
    is_closed = False in (has_internet, asked.allow_internet_access) or len(denied) < len(asked.deny_out or [])
    if denied and ceiling and not is_closed:
        raise not_offered("a list of denied addresses", "Deny all traffic, and allow hosts by name.")
    return wanted if is_closed and len(wanted) == len(asked.allow_out or []) else ceiling


def plan(key: E2BSettings, asked: NewSandbox, spec: Object, storage: str) -> tuple[Object, Settings]:
    """The session's spec and the sandbox's settings, from the spec of its template or snapshot."""
    network = asked.network or Network()
    if network.allow_public_traffic and not key.public_ports:
        raise forbidden("The key may not make ports public. An admin can set its e2b.publicPorts.")
    if any(not name or re.search("[=\0]", name) or "\0" in value for name, value in (asked.env_vars or {}).items()):
        raise invalid("No variable can hold a NUL, and no variable's name a '='.")
    hosts = allow_list(key, network, has_internet=asked.allow_internet_access)
    sizes = {"cpu": asked.cpu_count, "memory": asked.memory_mb and f"{asked.memory_mb}Mi"}
    spec = spec | {
        "resources": spec.get("resources", {}) | {name: size for name, size in sizes.items() if size},
        "network": {"mode": "Proxy", "allow": hosts} if key.allow else {"mode": "Loopback"},
        "idleTimeoutSeconds": IDLE_SECONDS,
    }
    settings = Settings(
        template=asked.template,
        metadata=asked.metadata or {},
        env=asked.env_vars or {},
        auto_pause=bool(asked.auto_pause),
        auto_resume=bool(asked.auto_resume and asked.auto_resume.enabled),
        is_public=bool(key.public_ports) and network.allow_public_traffic is not False,
        masked_host=network.mask_request_host or "",
        has_storage=bool(asked.auto_pause),
        has_root=has_root(spec),
        storage=storage,
    )
    if len(json.dumps(settings.model_dump(), ensure_ascii=False).encode()) > MAX_SETTINGS_BYTES:
        raise invalid(f"The metadata and variables are over {MAX_SETTINGS_BYTES} bytes.")
    return spec, settings
