"""What an eval asks of its sandboxes: our own settings, an image's name, or a Compose file."""

import os
import re
from pathlib import Path
from typing import Literal

import yaml
from inspect_ai.util import ComposeConfig, ComposeService, is_compose_yaml, is_dockerfile
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from sandboxrun.common.constants import WORKSPACE, Object

# The fields of a Compose service that have a meaning here, or that change nothing in a sandbox.
COMPOSE_FIELDS = {"image", "working_dir", "environment", "user", "mem_limit", "cpus", "deploy", "network_mode"}
COMPOSE_FIELDS |= {
    "command",
    "entrypoint",
    "init",
    "stop_grace_period",
    "pull_policy",
    "tty",
    "stdin_open",
    "x_default",
}
IDLE_COMMAND = re.compile(r"(tail -[fF] /dev/null|sleep (infinity|inf|\d+d?)|(/bin/)?(ba)?sh)?")


class SandboxRunConfig(BaseModel):
    """docs/inspect.md describes the fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, populate_by_name=True, coerce_numbers_to_str=True
    )

    class_name: str | None = None
    language: str = "dev"
    image: str | None = None
    privileges: Literal["None", "Root", "Engine"] | None = None
    size: str | None = None
    cpu: str | None = None
    memory: str | None = None
    processes: int | None = None
    scratch: str | None = None
    disk: str | None = None
    allow: tuple[str, ...] | None = None
    presets: tuple[str, ...] | None = None
    credentials: tuple[str, ...] | None = None
    lifetime_seconds: int | None = None
    idle_timeout_seconds: int = 3600
    # These three are for each command.
    user: str | None = None
    working_dir: str = WORKSPACE
    env: dict[str, str] = {}

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def session_options(self) -> Object:
        options = self.model_dump(exclude={"user", "working_dir", "env"}, exclude_none=True)
        return options | ({} if options.keys() & {"allow", "presets", "credentials"} else {"network": "Loopback"})


def read_config(given: BaseModel | str | None) -> SandboxRunConfig:
    """Raises ValueError."""
    if given is None or isinstance(given, SandboxRunConfig):
        return given or SandboxRunConfig()
    if isinstance(given, ComposeConfig):
        return _from_compose(given)
    if not isinstance(given, str):
        raise ValueError(f"The sandbox sandboxrun takes no {type(given).__name__}.")
    if is_dockerfile(given):
        raise ValueError(f"SandboxRun builds no image from {given}. Push one, and name it: --sandbox sandboxrun:IMAGE")
    if not given.lower().endswith((".yaml", ".yml")):
        return SandboxRunConfig(image=given)
    try:
        content = yaml.safe_load(Path(given).read_bytes()) or {}
        if is_compose_yaml(given) or (isinstance(content, dict) and "services" in content):
            return _from_compose(ComposeConfig.model_validate(content))
        return SandboxRunConfig.model_validate(content)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}".lstrip(": ") for each in error.errors())
        raise ValueError(f"{given}: {'; '.join(faults)}.") from None
    except (OSError, yaml.YAMLError) as error:
        raise ValueError(f"{given} cannot be read: {error}") from None


def _from_compose(compose: ComposeConfig) -> SandboxRunConfig:
    if len(compose.services) != 1:
        raise ValueError("A Compose file must have one service: sandboxes cannot reach each other.")
    (service,) = compose.services.values()
    used = service.model_dump(exclude_none=True).keys() - service.extensions.keys()
    if refused := used - COMPOSE_FIELDS - ({"build"} if service.image else set()):
        raise ValueError(f"SandboxRun does not offer the Compose fields {', '.join(sorted(refused))}.")
    for words in (service.entrypoint, service.command):
        if not IDLE_COMMAND.fullmatch(" ".join(words) if isinstance(words, list) else words or ""):
            raise ValueError("SandboxRun runs no command of a Compose service. Start it in the sample's setup.")
    resources = service.model_dump(exclude_none=True).get("deploy", {}).get("resources", {})
    if resources.get("reservations", {}).get("devices"):
        raise ValueError("SandboxRun offers no devices, such as GPUs.")
    if re.search(r"\$[{A-Za-z_]", f"{service.image} {service.user} {service.working_dir} {service.environment}"):
        raise ValueError("SandboxRun does not fill in $VARIABLES in a Compose file. Give each sample its own config.")
    limits = resources.get("limits", {})
    memory, cpu = service.mem_limit or limits.get("memory"), service.cpus or limits.get("cpus")
    fields: Object = {
        "image": service.image,
        "user": service.user,
        "working_dir": service.working_dir,
        "env": _variables(service),
    }
    fields |= {"cpu": cpu and str(cpu), "memory": memory and _as_bytes(memory)}
    own = service.extensions.get("x-sandboxrun") or compose.extensions.get("x-sandboxrun") or {}
    chosen = SandboxRunConfig.model_validate(own).model_dump(exclude_unset=True)
    return SandboxRunConfig.model_validate({name: value for name, value in fields.items() if value} | chosen)


def _variables(service: ComposeService) -> dict[str, str]:
    listed = service.environment or {}
    if isinstance(listed, list):
        listed = {name: value if equals else None for name, equals, value in (each.partition("=") for each in listed)}
    taken = {name: os.environ.get(name) if value is None else value for name, value in listed.items()}
    return {name: value for name, value in taken.items() if value is not None}


def _as_bytes(amount: str) -> str:
    """Compose's units are powers of 1024."""
    if not (parts := re.fullmatch(r"([0-9]*\.?[0-9]+) ?([kmg]?)i?b?", amount.strip().lower())):
        raise ValueError(f"{amount!r} is not an amount of memory, such as 2g.")
    return str(int(float(parts[1]) * 1024 ** " kmg".index(parts[2] or " ")))
