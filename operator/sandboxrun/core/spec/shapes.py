"""Resolves the shape that an author asks for against its class."""

import math
import posixpath
import re
from dataclasses import dataclass, replace

from sandboxrun.api.network import NetworkMode
from sandboxrun.api.quantity import millicores
from sandboxrun.api.sandbox_class import DEFAULT_RESOURCES, Language, Size
from sandboxrun.api.shape import Mount, Privileges, Shape
from sandboxrun.common.constants import HOME, RUNNER_FOLDER
from sandboxrun.core.egress.proxy_settings import PROXY_ENVIRONMENT, TRUST_FILE
from sandboxrun.core.names import SCRATCH_FOLDERS, SNAPSHOT_FOLDER
from sandboxrun.core.spec import images
from sandboxrun.core.spec.classes import SandboxClass
from sandboxrun.core.spec.resources import Allowance
from sandboxrun.core.verdicts import RefusedError, listed, quoted
from sandboxrun.protocol.fields import RunnerLanguage
from sandboxrun.protocol.runner import Trust

# A mount over these could stand in for the runner or for what it measures.
SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", RUNNER_FOLDER, SNAPSHOT_FOLDER)
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS"),
    *("RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT"),
)
# Flags such as -I and -S would keep Python from loading the hook that holds it.
PLAIN_PYTHON = re.compile(r"python[\d.]*( -[uBOb]+)*")
BASE_ENVIRONMENT = {
    "HOME": HOME,
    "TMPDIR": "/tmp",
    # The volumes' folders belong to root, and git would refuse to work in them.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
    # Output that Python still buffers would be lost at a timeout or memory kill.
    "PYTHONUNBUFFERED": "1",
}
# Stock images expect a user with a name, and point caches into the read-only root.
USER_ENVIRONMENT = {
    "USER": "sandbox",
    "LOGNAME": "sandbox",
    "XDG_CACHE_HOME": f"{HOME}/.cache",
    "GOPATH": f"{HOME}/go",
    "CARGO_HOME": f"{HOME}/.cargo",
    "npm_config_cache": f"{HOME}/.npm",
}
# Installers neither ask questions nor warn against changing the system.
ROOT_ENVIRONMENT = {
    "USER": "root",
    "LOGNAME": "root",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
}


@dataclass(frozen=True)
class ResolvedShape:
    sandbox_class: SandboxClass
    language: Language
    size: Size
    image: str
    runner_included: bool
    allowance: Allowance
    mounts: tuple[Mount, ...]
    network: NetworkMode
    # A session's own claim.
    storage_claim: str | None = None
    privileges: Privileges = Privileges.NONE

    @property
    def has_root(self) -> bool:
        return self.privileges != Privileges.NONE

    @property
    def environment(self) -> dict[str, str]:
        threads = str(math.ceil(millicores(self.allowance.cpu) / 1000))
        fixed = {variable.name: variable.value for variable in self.sandbox_class.spec.env or []}
        proxied = PROXY_ENVIRONMENT if self.network == NetworkMode.PROXY else {}
        own = ROOT_ENVIRONMENT if self.has_root else USER_ENVIRONMENT
        return BASE_ENVIRONMENT | own | dict.fromkeys(THREAD_VARIABLES, threads) | proxied | fixed

    @property
    def trust(self) -> Trust | None:
        """The certificates that the sandbox trusts. The proxy's own CA is added later, for each Pod."""
        authorities = self.sandbox_class.spec.network.trusted_cas or ""
        return Trust(path=TRUST_FILE, authorities=authorities) if self.network == NetworkMode.PROXY else None


def resolve_shape(shape: Shape, language_name: str | None, chosen: SandboxClass) -> ResolvedShape:
    spec = chosen.spec
    language_name = language_name or spec.default_language
    if not (language := spec.languages.get(language_name)):
        raise RefusedError(
            f"spec.language: {chosen} has no language {quoted(language_name)}. Use one of: {listed(spec.languages)}."
        )
    if not (size := spec.sizes.get(shape.size) if shape.size else Size()):
        raise RefusedError(
            f"spec.size: {chosen} has no size {quoted(shape.size or '')}. Use one of: {listed(spec.sizes)}."
        )
    privileges = _checked_privileges(shape, chosen)
    image = shape.image or _images_of(language)[privileges]
    offering = [offered for offered in spec.languages.values() if offered.image == image]
    is_offered = any(image in _images_of(offered).values() for offered in spec.languages.values())
    if not is_offered and not images.is_allowed(image, spec.allowed_images):
        raise RefusedError(
            f"spec.image: {chosen} does not allow {quoted(image)}. Use an image that matches one of:"
            f" {listed(spec.allowed_images)}; or ask an admin to add it to spec.allowedImages."
        )
    return ResolvedShape(
        sandbox_class=chosen,
        language=language,
        size=size,
        image=image,
        # Root could replace a runner that is part of its image.
        runner_included=privileges == Privileges.NONE and any(offered.runner_included for offered in offering),
        allowance=_allowance(shape, size, chosen),
        mounts=tuple(_checked_mount(index, mount) for index, mount in enumerate(shape.mounts or [])),
        network=shape.network.effective_mode if shape.network else NetworkMode.NONE,
        privileges=privileges,
    )


def _images_of(language: Language) -> dict[Privileges, str]:
    return {
        Privileges.NONE: language.image,
        Privileges.ROOT: language.root_image or language.image,
        Privileges.ENGINE: language.engine_image or language.image,
    }


def _checked_privileges(shape: Shape, chosen: SandboxClass) -> Privileges:
    privileges, allowed = shape.chosen_privileges, chosen.spec.allowed_privileges or []
    if privileges == Privileges.NONE:
        if shape.resources and shape.resources.disk:
            raise RefusedError("spec.resources.disk needs spec.privileges. Without them, files go to scratch.")
    elif privileges.value not in allowed:
        raise RefusedError(
            f"spec.privileges: {chosen} does not allow {privileges}. An admin can add it to the class's"
            f" spec.allowedPrivileges: in the chart, --set 'classes.{chosen.name}.allowedPrivileges="
            f"{{{','.join([*allowed, privileges])}}}'."
        )
    for index, mount in enumerate(shape.mounts or []):
        if privileges == Privileges.ENGINE and mount.read_only is not False:
            raise RefusedError(
                f"spec.mounts[{index}]: an engine could make a read-only mount writable."
                " Set readOnly to false, or copy the files in."
            )
    return privileges


def is_plain_python(language: Language) -> bool:
    program, *flags = language.command
    return bool(PLAIN_PYTHON.fullmatch(" ".join([posixpath.basename(program), *flags])))


def runner_language(language: Language) -> RunnerLanguage:
    steps = language.for_cases.to_object() if language.for_cases else {}
    stateful = is_plain_python(language)
    return RunnerLanguage(command=language.command, file_name=language.file_name, stateful=stateful, **steps)


def normal_path(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def is_within(path: str, folder: str) -> bool:
    """Takes normal paths. pathlib would intern their parts, and that churn doubles Python's table of names."""
    return posixpath.commonpath([path, folder]) == folder


def parents_of(path: str) -> set[str]:
    return {path[:index] or "/" for index, character in enumerate(path) if character == "/"} - {path}


def _allowance(shape: Shape, size: Size, chosen: SandboxClass) -> Allowance:
    policy = chosen.spec.resources
    for_engine = policy.engine if shape.privileges == Privileges.ENGINE else None
    allowance = Allowance.of(DEFAULT_RESOURCES, policy.default, for_engine, size.resources, shape.resources)
    if shape.chosen_privileges == Privileges.NONE:
        allowance = replace(allowance, disk=None)
    for field, problem in allowance.problems(policy.max):
        asked = shape.resources is not None and getattr(shape.resources, field) is not None
        source = f"spec.resources.{field}" if asked else f"spec.{'size' if shape.size else 'privileges'}: its {field}"
        raise RefusedError(f"{source} is {problem} in {chosen}. Ask for an amount in range, or use another class.")
    return allowance


def _checked_mount(index: int, mount: Mount) -> Mount:
    path = normal_path(mount.path)
    hides_scratch = any(is_within(folder, path) for folder in SCRATCH_FOLDERS.values())
    if hides_scratch or any(is_within(path, folder) for folder in SYSTEM_FOLDERS):
        raise RefusedError(
            f"spec.mounts[{index}].path: the sandbox needs {quoted(path)} itself."
            " Use a folder such as /data or /workspace/data."
        )
    return mount.model_copy(update={"path": path, "read_only": mount.read_only is not False})
