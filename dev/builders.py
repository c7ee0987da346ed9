"""Builds Dockerfiles with Docker where an engine answers, and with buildah elsewhere."""

import os
import shutil
import ssl
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from cluster import docker, native, registry
from cluster.packages import DEBIAN_RELEASE, GO, NODE, debian_mirror, install_debian
from cluster.shell import HOME, SetupError, alone, run, say, step, succeeds

BOTH_PLATFORMS = "linux/amd64,linux/arm64"
NODE_FILES = ("bin/node", "bin/npm", "bin/npx", "lib/*.so*", "lib/node_modules", "include/node")


class Builder(Protocol):
    def bases(self, dockerfile: str) -> Mapping[str, str]:
        """Build arguments that replace the public base images in a Dockerfile's text."""

    def has(self, reference: str) -> bool: ...

    def build(self, reference: str, arguments: Sequence[str]) -> None: ...

    def build_stage(self, stage: str, arguments: Sequence[str]) -> None:
        """Put a stage's layers into the cache."""

    def platforms(self, asked: str, target: str, cross_compiles: bool) -> str:
        """The platforms to push an image for. Empty means this machine's platform, from the ordinary build."""

    def save(self, reference: str, archive: Path) -> None: ...

    def push(self, reference: str, target: str) -> None: ...

    def push_platforms(self, target: str, arguments: Sequence[str], platforms: str, emulated: bool) -> None:
        """Build for several platforms and push them under one name."""


def choose_builder() -> Builder:
    if not (for_docker := docker.lacks()):
        return Docker()
    if lacking := [need for need in native.lacks() if "cgroup" not in need]:
        raise SetupError(f"Building images needs {for_docker[0]}, or for buildah {', and '.join(lacking)}.")
    return Buildah()


def _index_options() -> list[str]:
    """Let pip reach the same index as on this machine, behind a private CA too. Neither enters an image."""
    bundle = os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
    secret = ["--secret", f"id=ca-bundle,src={bundle}"] if bundle else []
    return secret + (["--build-arg", "PIP_INDEX_URL"] if os.environ.get("PIP_INDEX_URL") else [])


class Docker:
    BUILDER = "sandboxrun"

    def bases(self, dockerfile: str) -> Mapping[str, str]:
        return {}

    def has(self, reference: str) -> bool:
        return succeeds("docker", "image", "inspect", reference)

    def build(self, reference: str, arguments: Sequence[str]) -> None:
        docker.build(reference, *_index_options(), *arguments)

    def build_stage(self, stage: str, arguments: Sequence[str]) -> None:
        """BuildKit shares a step between builds that run at once, so there is nothing to do."""

    def platforms(self, asked: str, target: str, cross_compiles: bool) -> str:
        # A local cluster's nodes have this machine's platform.
        return asked or ("" if registry.is_local(target) else BOTH_PLATFORMS)

    def save(self, reference: str, archive: Path) -> None:
        run("docker", "save", "--output", archive, reference)

    def push(self, reference: str, target: str) -> None:
        run("docker", "tag", reference, target)
        run("docker", "push", target)

    def push_platforms(self, target: str, arguments: Sequence[str], platforms: str, emulated: bool) -> None:
        options = ["--platform", platforms, "--push", "--tag", target, *_index_options()]
        run("docker", "buildx", "build", "--builder", self._builder_for(platforms, emulated), *options, *arguments)

    def _builder_for(self, platforms: str, emulated: bool) -> str:
        """Picks a builder. The engine's own takes one platform at a time, unless containerd stores its images."""
        wanted, name = set(platforms.split(",")), docker.own_builder()
        if len(wanted) > 1 and not docker.stores_in_containerd():
            name = self.BUILDER
            if not succeeds("docker", "buildx", "inspect", name):
                # The builder uses the engine's network, so that it reaches the same registries.
                driver = ["--driver=docker-container", "--driver-opt=network=host"]
                run("docker", "buildx", "create", "--name", name, *driver)
        if emulated and (lacking := sorted(wanted - docker.platforms_of(name))):
            raise SetupError(
                f"Docker cannot build for {', '.join(lacking)} here. Install QEMU's emulators"
                " (on Debian or Ubuntu: qemu-user-static), or set PLATFORMS to the platforms of your nodes."
            )
        return name


def _destination(reference: str, target: str) -> list[str]:
    return [f"--tls-verify={not registry.is_local(target)}", reference, f"docker://{target}"]


class Buildah:
    """Makes its base images from Debian's and conda-forge's packages, so it needs no image registry."""

    BASE = f"localhost/sandboxrun/debian:{DEBIAN_RELEASE}"
    GO_BASE = f"localhost/sandboxrun/golang:{GO.prefix.name}"
    NODE_BASE = f"localhost/sandboxrun/nodejs:{NODE.prefix.name}"
    PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

    def __init__(self) -> None:
        install_debian(["buildah", "mmdebstrap"])
        self._command = ["buildah", "--root", str(HOME / "images"), "--runroot", str(HOME / "images-run")]

    def bases(self, dockerfile: str) -> Mapping[str, str]:
        known = {
            "BASE": (self.BASE, self._make_base),
            "GO_BASE": (self.GO_BASE, self._make_go_base),
            "NODE_BASE": (self.NODE_BASE, self._make_node_base),
        }
        wanted = {name: base for name, base in known.items() if f"ARG {name}=" in dockerfile}
        for reference, make in wanted.values():
            self._ensure(reference, make)
        return {name: reference for name, (reference, _) in wanted.items()}

    def has(self, reference: str) -> bool:
        return succeeds(*self._command, "inspect", "--type", "image", reference)

    def build(self, reference: str, arguments: Sequence[str]) -> None:
        self._bud("--tag", reference, *_index_options(), *arguments)

    def build_stage(self, stage: str, arguments: Sequence[str]) -> None:
        with step("Preparing the layers that the images share"):
            self._bud(*_index_options(), *arguments[:-1], f"--target={stage}", arguments[-1])

    def platforms(self, asked: str, target: str, cross_compiles: bool) -> str:
        if cross_compiles:
            return asked or BOTH_PLATFORMS
        if asked not in ("", "linux/amd64"):
            raise SetupError(f"Without Docker, {target} builds for linux/amd64 alone. Unset PLATFORMS.")
        if not asked and not registry.is_local(target):
            say(f"Without Docker, {target} builds for linux/amd64 alone.")
        return ""

    def save(self, reference: str, archive: Path) -> None:
        run(*self._command, "push", reference, f"docker-archive:{archive}:{reference}")

    def push(self, reference: str, target: str) -> None:
        run(*self._command, "push", *_destination(reference, target))

    def push_platforms(self, target: str, arguments: Sequence[str], platforms: str, emulated: bool) -> None:
        """Builds natively and relabels, as the bases exist for this machine only. That suits the runner alone."""
        succeeds(*self._command, "manifest", "rm", target)
        run(*self._command, "manifest", "create", target)
        for architecture in (platform.split("/")[1] for platform in platforms.split(",")):
            variant = f"{target}-{architecture}"
            self._bud("--tag", variant, f"--build-arg=GO_ARCH={architecture}", *arguments)
            container = run(*self._command, "from", "--pull-never", variant).strip()
            run(*self._command, "config", "--arch", architecture, container)
            run(*self._command, "commit", "--rm", "--manifest", target, container, variant)
        run(*self._command, "manifest", "push", "--all", *_destination(target, target))

    def _bud(self, *arguments: str | Path) -> None:
        run(*self._command, "bud", "--isolation", "chroot", "--layers", *arguments)

    def _ensure(self, base: str, make: Callable[[], None]) -> None:
        with alone(base):
            if not self.has(base):
                with step(f"Making {base} from packages"):
                    make()

    def _make_base(self) -> None:
        # These options follow Debian's slim image: no manuals, and no wait for the disk after each file.
        dpkg = ["force-unsafe-io", *(f"path-exclude=/usr/share/{part}/*" for part in ("man", "locale", "info"))]
        options = ["--variant=minbase", '--aptopt=Acquire::Languages "none"', *(f"--dpkgopt={line}" for line in dpkg)]
        with tempfile.TemporaryDirectory(dir=HOME) as folder:
            run("mmdebstrap", *options, DEBIAN_RELEASE, Path(folder, "root.tar"), debian_mirror())
            self._bud_text(self.BASE, f"FROM scratch\nADD root.tar /\nENV PATH={self.PATH}", Path(folder))

    def _make_go_base(self) -> None:
        env = f"PATH=/usr/local/go/bin:{self.PATH} GOPATH=/go GOTOOLCHAIN=local"
        self._derive(self.GO_BASE, f"COPY go /usr/local/go\nENV {env}", GO.install())

    def _make_node_base(self) -> None:
        """Uses conda-forge's Node.js, as Debian's is too old to read the proxy's variables.

        It lies in /usr/local, as in the official image.
        """
        installed = NODE.install()
        with tempfile.TemporaryDirectory(dir=HOME) as folder:
            for path in (path for pattern in NODE_FILES for path in installed.glob(pattern)):
                (copy := Path(folder, "local", path.relative_to(installed))).parent.mkdir(parents=True, exist_ok=True)
                if path.is_dir():
                    shutil.copytree(path, copy, symlinks=True)
                else:
                    shutil.copy(path, copy, follow_symlinks=False)
            # OpenSSL would look for its configuration where conda installed it, which a sandbox may not enter.
            crypto, old = next(Path(folder).glob("local/lib/libcrypto.so.*")), bytes(installed)
            crypto.write_bytes(crypto.read_bytes().replace(old, b"/usr/local".ljust(len(old), b"/")))
            self._derive(self.NODE_BASE, "COPY local /usr/local", Path(folder))

    def _derive(self, reference: str, instructions: str, context: Path) -> None:
        self._ensure(self.BASE, self._make_base)
        self._bud_text(reference, f"FROM {self.BASE}\n{instructions}", context)

    def _bud_text(self, reference: str, text: str, context: Path) -> None:
        with tempfile.NamedTemporaryFile("w", dir=HOME) as dockerfile:
            print(text, file=dockerfile, flush=True)
            self._bud("--tag", reference, "--file", dockerfile.name, context)
