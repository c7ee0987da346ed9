"""Programs from conda-forge, Debian and Go modules, installed on first use."""

import asyncio
import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster.shell import HOME, SetupError, alone, run, step, succeeds

KUBERNETES_VERSION = "1.34.3"
DEBIAN_RELEASE = "trixie"


@dataclass(frozen=True)
class CondaTools:
    name: str
    specs: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        return HOME / "tools" / f"{self.name}-{hashlib.sha256(repr(self.specs).encode()).hexdigest()[:8]}"

    def install(self) -> Path:
        with alone(self.prefix.name):
            if not (self.prefix / "installed").exists():
                with step(f"Installing {', '.join(self.specs)} from conda-forge"):
                    shutil.rmtree(self.prefix, ignore_errors=True)
                    asyncio.run(self._install())
                    (self.prefix / "installed").touch()
        return self.prefix

    async def _install(self) -> None:
        # rattler is slow to import, and most commands find their tools installed already.
        from rattler import Platform, VirtualPackage, install, solve
        from rattler.exceptions import SolverError

        try:
            records = await solve(["conda-forge"], self.specs, virtual_packages=VirtualPackage.detect())
        except SolverError as error:
            raise SetupError(f"conda-forge lacks {', '.join(self.specs)} for {Platform.current()}:\n{error}") from None
        await install(records, self.prefix, show_progress=False)


def clients(system: str, machine: str, has_kubectl: bool) -> CondaTools:
    """kubectl and Helm. Where conda-forge has no kubectl of our version, we use the one that is installed."""
    helm = "kubernetes-helm=3.19.0"
    if (system, machine) in (("Linux", "x86_64"), ("Darwin", "arm64")):
        return CondaTools("clients", (f"kubernetes-client={KUBERNETES_VERSION}", helm))
    if not has_kubectl:
        raise SetupError(f"conda-forge has no kubectl {KUBERNETES_VERSION} for {system} on {machine}. Install kubectl.")
    return CondaTools("clients", (helm,))


GO = CondaTools("go", ("go-nocgo=1.26.3",))
NODE = CondaTools("nodejs", ("nodejs=26",))
DEVELOPMENT = CondaTools("development", ("shellcheck=0.11.0", "actionlint=1.7.12"))
CRANE = CondaTools("crane", ("crane=0.21.6",))
TILT = CondaTools("tilt", ("tilt=0.36.3",))


@dataclass(frozen=True)
class GoTools:
    """Static programs, built from a Go module with the versions that its own go.mod names."""

    name: str
    module: str
    version: str
    # Each program's name, and its package within the module.
    programs: tuple[tuple[str, str], ...]
    # Values for Go's linker to set, as `package.variable=value`.
    variables: tuple[str, ...] = ()
    # The GOOS to build for. Programs for a node need "linux", even on a Mac.
    system: str = ""
    # Symbolic links to restore, each as a path and its target. A Go module's archive leaves links out.
    links: tuple[tuple[str, str], ...] = ()
    # Patches to the source, each as a file, a text that occurs exactly once in it, and the replacement.
    edits: tuple[tuple[str, str, str], ...] = ()

    @property
    def prefix(self) -> Path:
        return HOME / "tools" / f"{self.name}-{self.version}"

    def source(self) -> Path:
        """The module's files, which are read-only."""
        command = (GO.install() / "bin/go", "mod", "download", "-json", f"{self.module}@{self.version}")
        return Path(json.loads(run(*command, env={"GOTOOLCHAIN": "local", "GOWORK": "off"}, cwd=HOME))["Dir"])

    def install(self) -> Path:
        with alone(self.prefix.name):
            self._build()
        return self.prefix

    def _build(self) -> None:
        if missing := [(name, package) for name, package in self.programs if not (self.prefix / "bin" / name).exists()]:
            go = GO.install() / "bin/go"
            env = {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOWORK": "off", "GOOS": self.system}
            linking = " ".join(["-ldflags=-s -w", *(f"-X {variable}" for variable in self.variables)])
            with step(f"Building {self.name} {self.version} from its Go module"), TemporaryDirectory() as folder:
                source = self._patched_copy(Path(folder, "source")) if self.links or self.edits else self.source()
                for name, package in missing:
                    options = ["-trimpath", "-buildvcs=false", linking, "-o", str(self.prefix / "bin" / name)]
                    run(go, "build", *options, package, env=env, cwd=source)

    def _patched_copy(self, copy: Path) -> Path:
        shutil.copytree(self.source(), copy)
        for link, target in self.links:
            (copy / link).parent.chmod(0o755)
            (copy / link).symlink_to(target)
        for name, old, new in self.edits:
            text = (copy / name).read_text()
            if text.count(old) != 1:
                raise SetupError(f"{name} of {self.module} {self.version} does not hold `{old}` exactly once.")
            (copy / name).chmod(0o644)
            (copy / name).write_text(text.replace(old, new))
        return copy


KIND = GoTools("kind", "sigs.k8s.io/kind", "v0.33.0", (("kind", "."),))


@cache
def _update_apt() -> None:
    run("apt-get", "update")


def install_debian(packages: Sequence[str]) -> None:
    with alone("apt"):
        missing = [name for name in packages if not succeeds("sh", "-c", 'dpkg -s "$0" | grep -q "ok installed"', name)]
        if missing:
            with step(f"Installing {', '.join(missing)} from Debian"):
                _update_apt()
                run("apt-get", "install", "-y", *missing, env={"DEBIAN_FRONTEND": "noninteractive"})


def debian_mirror() -> str:
    """The mirror that this machine's apt uses."""
    with alone("apt"):
        _update_apt()
        mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
    if not mirrors:
        raise SetupError("apt knows no Debian mirror. Add one to /etc/apt/sources.list.")
    return mirrors[0]


def unpack_debian(packages: Sequence[str]) -> Path:
    """Unpack packages of DEBIAN_RELEASE without installing them, whatever release this machine runs."""
    folder = HOME / "tools" / "-".join([DEBIAN_RELEASE, *packages])
    if (folder / "installed").exists():
        return folder
    with step(f"Unpacking {', '.join(packages)} from Debian {DEBIAN_RELEASE}"):
        shutil.rmtree(folder, ignore_errors=True)
        apt = folder / "apt"
        for part in ("lists/partial", "cache/archives/partial", "parts"):
            (apt / part).mkdir(parents=True)
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (apt / "sources.list").write_text(f"deb [signed-by={keyring}] {debian_mirror()} {DEBIAN_RELEASE} main\n")
        (apt / "status").touch()
        options = {
            "APT::Sandbox::User": "root",
            "Dir::Etc::SourceList": apt / "sources.list",
            "Dir::Etc::SourceParts": apt / "parts",
            "Dir::State::Lists": apt / "lists",
            "Dir::State::status": apt / "status",
            "Dir::Cache": apt / "cache",
        }
        apt_get = ["apt-get", *(f"-o{name}={value}" for name, value in options.items())]
        run(*apt_get, "update")
        run(*apt_get, "download", *packages, cwd=apt)
        for archive in apt.glob("*.deb"):
            run("dpkg", "-x", archive, folder)
        shutil.rmtree(apt)
        (folder / "installed").touch()
    return folder


def add_to_path(*tools: CondaTools | GoTools) -> None:
    folders = [str(tool.install() / "bin") for tool in tools]
    os.environ["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])


def promtool() -> str:
    """The path of promtool, from this machine or from Debian. conda-forge's Prometheus does not include it."""
    if found := shutil.which("promtool"):
        return found
    if not Path("/usr/share/keyrings/debian-archive-keyring.gpg").exists():
        raise SetupError("promtool is needed to check the alerts. Install Prometheus, which brings it.")
    return str(unpack_debian(["promtool"]) / "usr/bin/promtool")
