"""The project's images, tagged by their content, and their way into a cluster."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cluster.provider import Provider
from cluster.shell import HOME, SetupError, step
from dev.builders import Buildah, Builder, choose_builder
from dev.paths import ROOT

LOCAL_REGISTRY = "localhost/sandboxrun"


@dataclass(frozen=True)
class Image:
    name: str
    folder: str
    context: str = ""
    # Globs from the root, beside the files of the folder.
    sources: tuple[str, ...] = ()
    # Build arguments that name other images of ours.
    parents: tuple[tuple[str, "Image"], ...] = ()
    platforms: str = ""
    # Further build arguments, where several images share a Dockerfile.
    arguments: tuple[tuple[str, str], ...] = ()

    @cached_property
    def tag(self) -> str:
        digest = hashlib.sha256("".join(parent.tag for _, parent in self.parents).encode())
        for pattern in (f"{self.folder}/*", *self.sources):
            for path in sorted(ROOT.glob(pattern)):
                if path.is_file() and not path.name.endswith("_test.go"):
                    digest.update(f"{path.relative_to(ROOT)}\0".encode() + path.read_bytes())
        return digest.hexdigest()[:16]

    def reference(self, registry: str = LOCAL_REGISTRY) -> str:
        return f"{registry}/{self.name}:{self.tag}"

    def build_arguments(self, builder: Builder, registry: str = LOCAL_REGISTRY) -> list[str]:
        dockerfile = ROOT / self.folder / "Dockerfile"
        values = dict(builder.bases(dockerfile.read_text())) | dict(self.arguments)
        values |= {name: parent.reference(registry) for name, parent in self.parents}
        options = [f"--build-arg={name}={value}" for name, value in values.items()]
        return [*options, "--file", str(dockerfile), str(ROOT / (self.context or self.folder))]


def _of_the_package(name: str, *parts: str) -> Image:
    """Its tag follows only the parts that it runs, so that a change elsewhere restarts nothing."""
    sources = (f"operator/sandboxrun/{part}/*.py" for part in (".", "api", *parts))
    return Image(name, "images/package", ".", (f"requirements/{name}.txt", *sources), arguments=(("PART", name),))


RUNNER = Image("runner", "images/runner", platforms="linux/amd64,linux/arm64")
PYTHON = Image("python", "images/python", parents=(("RUNNER_IMAGE", RUNNER),))
DEV = Image("dev", "images/dev", parents=(("RUNNER_IMAGE", RUNNER),))
OPERATOR = _of_the_package("operator", "channel", "controllers", "core", "serving")
PROXY = _of_the_package("proxy", "proxy", "serving")
CLI = _of_the_package("cli", "channel", "cli", "client", "doctor", "mcp")
PRODUCT = (RUNNER, PYTHON, DEV, OPERATOR, PROXY, CLI)


def build(image: Image, builder: Builder) -> None:
    if builder.has(image.reference()):
        return
    for _, parent in image.parents:
        build(parent, builder)
    arguments = image.build_arguments(builder)
    with step(f"Building {image.reference()}"):
        builder.build(image.reference(), arguments)


def push(image: Image, builder: Builder, registry: str) -> None:
    target = image.reference(registry)
    platforms = os.environ.get("PLATFORMS") or image.platforms
    if isinstance(builder, Buildah) and platforms and not image.platforms:
        raise SetupError(
            f"Without Docker, only the runner builds for other platforms, not {image.name}. Unset PLATFORMS."
        )
    if not platforms:
        build(image, builder)
    with step(f"Pushing {target}"):
        if platforms:
            builder.push_platforms(target, image.build_arguments(builder, registry), platforms)
        else:
            builder.push(image.reference(), target)


def registry_of(provider: Provider) -> str:
    if provider.local:
        return LOCAL_REGISTRY
    if registry := os.environ.get("REGISTRY", "").rstrip("/"):
        return registry
    raise SetupError("An existing cluster pulls its images. Set REGISTRY to one that you can push to.")


def deliver(provider: Provider, *images: Image) -> None:
    """Make images available to the cluster's Pods."""
    registry, present = registry_of(provider), provider.images()
    missing = [image for image in images if image.reference(registry) not in present]
    if not missing:
        return
    builder = choose_builder()
    for image in missing:
        if not provider.local:
            push(image, builder, registry)
            continue
        build(image, builder)
        with step(f"Loading {image.reference()}"), tempfile.TemporaryDirectory(dir=HOME) as folder:
            builder.save(image.reference(), Path(folder, "image.tar"))
            provider.load(Path(folder, "image.tar"))
