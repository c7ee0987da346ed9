"""Whether a class allows an image."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

DOCKER_HUB = "docker.io"


def _split(reference: str) -> tuple[str, str]:
    """The registry and the rest, completed as container runtimes do."""
    first, slash, rest = reference.partition("/")
    if not slash or not (re.search(r"[.:A-Z]", first) or first == "localhost"):
        first, rest = DOCKER_HUB, reference
    if first in (DOCKER_HUB, f"index.{DOCKER_HUB}"):
        return DOCKER_HUB, rest if "/" in rest else f"library/{rest}"
    return first, rest


def is_allowed(image: str, patterns: Iterable[str]) -> bool:
    """Registries are matched apart, so that a `*` in one cannot be met by a path on another."""
    registry, rest = _split(image)
    if ".." in rest:
        return False
    repository = re.split(r"[:@]", rest)[0]
    for pattern in patterns:
        wanted_registry, wanted = _split(pattern)
        fits = fnmatchcase(repository, wanted) or fnmatchcase(rest, wanted)
        if pattern == "*" or (fits and fnmatchcase(registry, wanted_registry)):
            return True
    return False
