"""Whether a class allows an image."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from sandboxrun.common.images import repository_of, split_reference


def is_allowed(image: str, patterns: Iterable[str]) -> bool:
    """Registries are matched apart, so that a `*` in one cannot be met by a path on another."""
    registry, rest = split_reference(image)
    if ".." in rest:
        return False
    repository = repository_of(image)[1]
    for pattern in patterns:
        wanted_registry, wanted = split_reference(pattern)
        fits = fnmatchcase(repository, wanted) or fnmatchcase(rest, wanted)
        if pattern == "*" or (fits and fnmatchcase(registry, wanted_registry)):
            return True
    return False
