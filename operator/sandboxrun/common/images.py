"""Names and IDs of images."""

import re

DOCKER_HUB = "docker.io"


def split_reference(reference: str) -> tuple[str, str]:
    """The registry and the rest, completed as container runtimes do."""
    first, slash, rest = reference.partition("/")
    if not slash or not (re.search(r"[.:A-Z]", first) or first == "localhost"):
        first, rest = DOCKER_HUB, reference
    if first in (DOCKER_HUB, f"index.{DOCKER_HUB}"):
        return DOCKER_HUB, rest if "/" in rest else f"library/{rest}"
    return first, rest


def repository_of(reference: str) -> tuple[str, str]:
    registry, rest = split_reference(reference)
    return registry, re.split(r"[:@]", rest)[0]


def digest_of(image_id: str) -> str:
    """The part of a node's ID for an image that does not depend on where it was pulled from."""
    return image_id.rpartition("@")[2]


def pinned(name: str, image_id: str) -> str | None:
    """The reference that pulls exactly this image. One that was loaded straight into its node has none."""
    reference = image_id.rpartition("://")[2]
    is_pulled = "@" in reference and repository_of(reference) == repository_of(name)
    return reference if is_pulled and repository_of(name)[0] != "localhost" else None
