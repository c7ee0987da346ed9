"""What this machine's Docker engine can do."""

import json
from pathlib import Path
from typing import Any

from cluster.shell import run, succeeds


def lacks() -> list[str]:
    """The requirements for building our images that this machine's Docker does not meet."""
    if not succeeds("docker", "info", timeout=15):
        return ["a Docker engine that answers `docker info`"]
    if not succeeds("docker", "buildx", "version"):
        return ["Docker's buildx plug-in (the package docker-buildx, or docker-buildx-plugin)"]
    return []


def info() -> dict[str, Any]:
    found: dict[str, Any] = json.loads(run("docker", "info", "--format={{json .}}"))
    return found


def stores_in_containerd() -> bool:
    return ["driver-type", "io.containerd.snapshotter.v1"] in (info()["DriverStatus"] or [])


def own_builder() -> str:
    """The name of the engine's built-in builder, which is its context's name. Only it can see the engine's images."""
    return run("docker", "context", "show").strip()


def platforms_of(builder: str) -> set[str]:
    run("docker", "buildx", "inspect", "--bootstrap", builder)
    builders = map(json.loads, run("docker", "buildx", "ls", "--format=json").splitlines())
    nodes = [node for each in builders if each["Name"] == builder for node in each["Nodes"]]
    return {platform for node in nodes for platform in node.get("Platforms") or []}


def build(reference: str, *arguments: str | Path) -> None:
    run("docker", "buildx", "build", "--builder", own_builder(), "--load", "--tag", reference, *arguments)
