"""Defines the project's images, tags them by their content, and builds and loads them into a cluster."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from cluster.provider import Provider
from cluster.shell import HOME, SetupError, alone, say, step
from dev.builders import Builder, choose_builder
from dev.paths import ROOT

LOCAL_REGISTRY = "localhost/sandboxrun"
# A build often waits for a download or the disk, so three keep two cores busy.
BUILDS_AT_ONCE = 3
# The Dockerfiles begin alike, up to this stage. Built once beforehand, its layers serve them all.
SHARED_STAGE = "installer"


@dataclass(frozen=True)
class Image:
    name: str
    folder: str
    context: str = ""
    # Further files that the tag hashes beside the folder's, as globs from the repository's root.
    sources: tuple[str, ...] = ()
    # Build arguments that name other images of ours.
    parents: tuple[tuple[str, "Image"], ...] = ()
    # True where any machine can build it for any platform.
    cross_compiles: bool = False
    # Further build arguments, where several images share a Dockerfile.
    arguments: tuple[tuple[str, str], ...] = ()
    # The Dockerfile's stage to build. Default: its last.
    target: str = ""
    # An image with the same first stages. Built side by side, the two would each make those layers.
    built_after: "Image | None" = None
    # For an image of another commit: where its sources are, and the tag that its own code gives it.
    root: Path = ROOT
    known_tag: str = ""

    @cached_property
    def tag(self) -> str:
        if self.known_tag:
            return self.known_tag
        digest = hashlib.sha256("".join(parent.tag for _, parent in self.parents).encode())
        for pattern in (f"{self.folder}/**/*", *self.sources):
            for path in sorted(ROOT.glob(pattern)):
                if path.is_file() and not path.name.endswith(("_test.go", ".pyc")):
                    digest.update(f"{path.relative_to(ROOT)}\0".encode() + path.read_bytes())
        return digest.hexdigest()[:16]

    def reference(self, registry: str = LOCAL_REGISTRY) -> str:
        return f"{registry}/{self.name}:{self.tag}"

    @property
    def dockerfile(self) -> Path:
        return self.root / self.folder / "Dockerfile"

    def build_arguments(self, builder: Builder, registry: str = LOCAL_REGISTRY) -> list[str]:
        values = dict(builder.bases(self.dockerfile.read_text())) | dict(self.arguments)
        values |= {name: parent.reference(registry) for name, parent in self.parents}
        options = [f"--build-arg={name}={value}" for name, value in values.items()]
        options += [f"--target={self.target}"] if self.target else []
        return [*options, "--file", str(self.dockerfile), str(self.root / (self.context or self.folder))]


def _of_the_package(name: str, *parts: str) -> Image:
    """An image of our Python package. Its tag hashes only the parts that it runs, so other changes restart nothing."""
    sources = (f"operator/sandboxrun/{part}/**/*.py" for part in ("api", "common", "protocol", *parts))
    files = (f"requirements/{name}.txt", "operator/sandboxrun/*.py", *sources)
    return Image(name, "images/package", ".", files, arguments=(("PART", name),))


RUNNER = Image("runner", "images/runner", cross_compiles=True)
PYTHON = Image("python", "images/python", parents=(("RUNNER_IMAGE", RUNNER),))
DEV = Image("dev", "images/python", parents=PYTHON.parents, target="dev", built_after=PYTHON)
DOCKER = Image("docker", "images/python", parents=PYTHON.parents, target="docker", built_after=DEV)
OPERATOR = _of_the_package("operator", "controllers", "core", "kube", "serving")
PROXY = _of_the_package("proxy", "proxy", "serving")
CLI = _of_the_package("cli", "agents", "cli", "client", "doctor", "gateway", "mcp", "serving", "sync")
# The order of building: parents first, then the images that a first run needs.
PRODUCT = (RUNNER, PYTHON, OPERATOR, PROXY, CLI, DEV, DOCKER)
# A small image with nothing of ours, for the tests and the soak.
STOCK_IMAGE = Image("test-stock", "tests/images/stock")


def build(image: Image, builder: Builder) -> None:
    with alone(f"build-{image.name}"):
        if builder.has(image.reference()):
            return
        # Build the shared stage before the parents, which another thread may be building meanwhile.
        arguments = image.build_arguments(builder)
        if SHARED_STAGE in image.dockerfile.read_text().split():
            with alone(SHARED_STAGE):
                builder.build_stage(SHARED_STAGE, arguments)
        for earlier in filter(None, [*dict(image.parents).values(), image.built_after]):
            build(earlier, builder)
        with step(f"Building {image.reference()}"):
            builder.build(image.reference(), arguments)


def push(image: Image, builder: Builder, registry: str) -> None:
    target = image.reference(registry)
    platforms = builder.platforms(os.environ.get("PLATFORMS", ""), target, image.cross_compiles)
    if not platforms:
        build(image, builder)
    with step(f"Pushing {target}"):
        if platforms:
            arguments = image.build_arguments(builder, registry)
            builder.push_platforms(target, arguments, platforms, emulated=not image.cross_compiles)
        else:
            builder.push(image.reference(), target)


def registry_of(provider: Provider) -> str:
    if provider.local:
        return LOCAL_REGISTRY
    if registry := os.environ.get("REGISTRY", "").rstrip("/"):
        return registry
    raise SetupError("An existing cluster pulls its images. Set REGISTRY to one that you can push to.")


class Delivery:
    """Makes images available to a cluster's Pods, side by side, and while `start` brings the cluster up."""

    def __init__(self, provider: Provider, images: Sequence[Image], start: Callable[[], None] = lambda: None) -> None:
        self._provider, self._registry, self._builder = provider, registry_of(provider), choose_builder()
        # Pushes go in turn, as a build for several platforms takes its parents from the registry.
        self._builds = ThreadPoolExecutor(BUILDS_AT_ONCE if provider.local else 1)
        self._loads = ThreadPoolExecutor(len(images) + 1)
        self._present = self._loads.submit(self._start, start)
        self._built = {image: self._builds.submit(self._build, image) for image in images}
        self._arrived = {image: self._loads.submit(self._load, image) for image in images}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, SetupError) and any(build.running() for build in self._built.values()):
            say(f"error: {error}\n==> Waiting for the builds that are under way")
        self._builds.shutdown(cancel_futures=True)
        self._loads.shutdown()

    def wait(self, *images: Image) -> None:
        self._present.result()
        for image in images:
            self._arrived[image].result()

    def _start(self, start: Callable[[], None]) -> set[str]:
        start()
        return self._provider.images()

    def _build(self, image: Image) -> None:
        if self._provider.local:
            build(image, self._builder)
        else:
            self._present.result()
            push(image, self._builder, self._registry)

    def _load(self, image: Image) -> None:
        self._built[image].result()
        if self._provider.local and image.reference() not in self._present.result():
            with step(f"Loading {image.reference()}"), tempfile.TemporaryDirectory(dir=HOME) as folder:
                self._builder.save(image.reference(), Path(folder, "image.tar"))
                with alone("load"):
                    self._provider.load(Path(folder, "image.tar"))


def deliver(provider: Provider, *images: Image) -> None:
    present = provider.images()
    if missing := [image for image in images if image.reference(registry_of(provider)) not in present]:
        with Delivery(provider, missing) as delivery:
            delivery.wait(*missing)
