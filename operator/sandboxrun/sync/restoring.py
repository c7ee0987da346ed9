"""Puts kept versions back."""

import os
import posixpath
from collections.abc import Iterable
from functools import partial
from pathlib import Path, PurePosixPath

from sandboxrun.sync.history import History, Kept
from sandboxrun.sync.ignores import Ignores
from sandboxrun.sync.records import stored_ignores
from sandboxrun.sync.scanning import Scanner
from sandboxrun.sync.tree import FOLDER, RefusedError, StaleError
from sandboxrun.sync.writing import Writer


def restore(root: Path, history: History, versions: Iterable[Kept]) -> dict[str, str]:
    """What a version replaces is kept in its turn. Returns the cause for each path that was not restored."""
    failures = {}
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        local, writer = Scanner(descriptor, stored_ignores(root) or Ignores()), Writer(descriptor, history)
        local.refresh([""])

        def put(path: str, version: str, content: Iterable[bytes] = (), mode: int = 0o777) -> None:
            if local.tree[path] != version:
                local.tree[path] = writer.put(path, local.tree[path], version, content, is_users=True, mode=mode)

        for kept in versions:
            try:
                for folder in reversed(PurePosixPath(kept.path).parents[:-1]):
                    put(posixpath.join(*folder.parts), FOLDER)
                with history.open(kept) as content:
                    put(kept.path, kept.version, iter(partial(content.read, 2**16), b""), kept.mode)
            except (StaleError, RefusedError) as error:
                failures[kept.path] = str(error) or "something is in its way. Move that away"
    finally:
        os.close(descriptor)
    return failures
