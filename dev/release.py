"""Publishes one version: the images and the chart to a registry, and the wheel, manifests and SBOMs to a folder."""

import hashlib
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import yaml

from cluster.packages import CRANE, CondaTools, add_to_path
from cluster.registry import is_local
from cluster.shell import SetupError, run, step
from dev import images, install, typescript
from dev.generators.generate import generate
from dev.paths import CHART, ROOT
from sandboxrun.common.constants import RELEASE as VERSION

TOOLS = CondaTools("release", ("syft=1.44.0",))
FOLDER = ROOT / "dist/release"
# syft would otherwise ask its makers for a newer version at each scan.
SYFT_SETTINGS = {"SYFT_CHECK_FOR_APP_UPDATE": "false"}
# Registries' error codes for a missing image. The first two are the OCI specification's, and the last is Harbor's.
ABSENCE_CODES = ("MANIFEST_UNKNOWN", "NAME_UNKNOWN", "NOT_FOUND")


def release(registry: str, git_tag: str = "", folder: Path = FOLDER) -> None:
    if not registry:
        raise SetupError("Say where to publish: make release REGISTRY=registry.example/sandboxrun")
    check_version(git_tag)
    add_to_path(CRANE, TOOLS)
    if is_published(f"{registry}/charts/sandboxrun:{VERSION}"):
        raise SetupError(f"{VERSION} is already released to {registry}. Raise the version.")
    generate(check=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    _build_wheel(folder)
    typescript.pack(folder)
    install.publish(registry)
    tags = {image.name: _tag_with_version(image, registry) for image in images.PRODUCT}
    for name, tag in tags.items():
        _describe_image(f"{registry}/{name}", tag, folder)
    _write_manifests(registry, tags, folder)
    chart = package_chart(registry, tags, folder)
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(folder.iterdir()))
    (folder / "SHA256SUMS").write_text("".join(sums))
    # The chart goes last, because it marks the version as released. Until then a failed release can be repeated.
    with step("Pushing the chart"):
        run("helm", "push", chart, f"oci://{registry}/charts", f"--plain-http={is_local(registry)}")
    print(f"Released oci://{registry}/charts/sandboxrun:{VERSION}. The files are in {folder}.", file=sys.stderr)


def is_published(reference: str) -> bool:
    """Raises on any failure other than "not found", so that an outage cannot lead to overwriting a release."""
    try:
        run("crane", "manifest", reference)
    except SetupError as error:
        if any(f": {code}" in str(error) for code in ABSENCE_CODES):
            return False
        raise
    return True


def check_version(git_tag: str) -> None:
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    for field in ("version", "appVersion"):
        if chart[field] != VERSION:
            raise SetupError(f"The {field} in Chart.yaml is {chart[field]}, but the package's version is {VERSION}.")
    if (packed := json.loads((typescript.FOLDER / "package.json").read_text())["version"]) != VERSION:
        raise SetupError(f"The TypeScript client's version is {packed}, but the package's version is {VERSION}.")
    if git_tag not in ("", f"v{VERSION}"):
        raise SetupError(f"The tag is {git_tag}, but this tree is v{VERSION}.")


def _build_wheel(folder: Path) -> None:
    with step("Building the wheel"), tempfile.TemporaryDirectory() as unpacked:
        run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}", cwd=ROOT)
        (wheel,) = folder.glob("*.whl")
        shutil.unpack_archive(wheel, unpacked, "zip")
        _write_sbom(f"dir:{unpacked}", folder / "wheel.spdx.json", f"--source-name={wheel.name}")


def _tag_with_version(image: images.Image, registry: str) -> str:
    """Returns VERSION@DIGEST. A tag alone could later name other bytes than the SBOM describes."""
    digest = run("crane", "digest", image.reference(registry)).strip()
    run("crane", "tag", f"{registry}/{image.name}@{digest}", VERSION)
    return f"{VERSION}@{digest}"


def _describe_image(repository: str, tag: str, folder: Path) -> None:
    """Writes one SBOM for each platform of an image, from what the registry holds."""
    reference, name = f"{repository}@{tag.partition('@')[2]}", repository.rpartition("/")[2]
    index = json.loads(run("crane", "manifest", reference)).get("manifests")
    platforms = [entry["platform"] for entry in index] if index else [json.loads(run("crane", "config", reference))]
    # Docker lists its attestations in the index too, with the system `unknown`.
    for architecture in (platform["architecture"] for platform in platforms if platform["os"] == "linux"):
        with step(f"Writing the SBOM of {name} for {architecture}"):
            path = folder / f"{name}-{architecture}.spdx.json"
            _write_sbom(f"registry:{reference}", path, f"--platform=linux/{architecture}")


def _write_sbom(source: str, path: Path, *options: str) -> None:
    run("syft", "scan", source, f"--output=spdx-json={path}", *options, env=SYFT_SETTINGS)


def _write_manifests(registry: str, tags: Mapping[str, str], folder: Path) -> None:
    values = {"images": {"registry": registry} | {name: {"tag": tag} for name, tag in tags.items()}}
    (folder / "install.yaml").write_text(install.render(values))
    pushed, released = images.CLI.reference(registry), f"{registry}/cli:{tags['cli']}"
    for system in ("argo", "tekton"):
        (folder / f"{system}.yaml").write_text(install.pipeline_parts(system, registry).replace(pushed, released))
    shutil.copy(CHART / "values-production.yaml", folder)


def package_chart(registry: str, tags: Mapping[str, str], folder: Path) -> Path:
    """Packages the chart with the released images as defaults. It edits the values as text, to keep their comments."""
    text = (CHART / "values.yaml").read_text()
    for key, value in ({"registry": registry} | {name: {"tag": tag} for name, tag in tags.items()}).items():
        if not (line := re.search(rf"^images:\n(?:  .*\n)*?  {key}: (.*)", text, re.MULTILINE)):
            raise SetupError(f"values.yaml needs images.{key} on a line of its own.")
        text = text[: line.start(1)] + json.dumps(value) + text[line.end(1) :]
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(CHART, copy, dirs_exist_ok=True)
        Path(copy, "values.yaml").write_text(text)
        run("helm", "package", copy, f"--destination={folder}")
    return folder / f"sandboxrun-{VERSION}.tgz"
