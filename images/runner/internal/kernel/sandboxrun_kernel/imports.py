"""Watches imports: for packages that were installed after the kernel's start, and for libraries that cells adapt."""

from __future__ import annotations

import os
import site
import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_callbacks: dict[str, Callable[[Any], None]] = {}


class without_working_folder:  # noqa: N801 - it is used like a function, and contextlib is slow to import
    """For the kernel's own imports, which a user's file such as `random.py` must not stand in for."""

    def __enter__(self) -> None:
        self._place = sys.path.index("") if "" in sys.path else None
        if self._place is not None:
            del sys.path[self._place]

    def __exit__(self, *_: object) -> None:
        if self._place is not None:
            sys.path.insert(self._place, "")


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    """Calls back with the module, now or once the code imports it. Importing it here would cost a second."""
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        _callbacks[name] = callback


class _UserSite:
    """pip installs here, as the root is read-only. Python reads this folder's `.pth` files only at its start."""

    def __init__(self) -> None:
        self._folder = site.getusersitepackages() if site.ENABLE_USER_SITE else ""
        self._modified = self._time_of("")
        self._known = self._path_files()

    def refresh(self) -> None:
        if not self._folder or (modified := self._time_of("")) == self._modified:
            return
        self._modified, before, self._known = modified, self._known, self._path_files()
        if self._folder not in sys.path:
            later = (index for index, path in enumerate(sys.path) if str(path).endswith("-packages"))
            sys.path.insert(next(later, len(sys.path)), self._folder)
        sys.path_importer_cache.pop(self._folder, None)
        for name, _ in sorted(self._known - before):
            site.addpackage(self._folder, name, None)

    def _time_of(self, name: str) -> int:
        try:
            return os.stat(os.path.join(self._folder, name)).st_mtime_ns
        except OSError:
            return 0

    def _path_files(self) -> set[tuple[str, int]]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return {(name, self._time_of(name)) for name in names if name.endswith(".pth")}


class _Watcher:
    def __init__(self) -> None:
        self._user_site = _UserSite()

    def find_spec(self, name: str, path: Any = None, target: object = None) -> Any:
        if path is None:
            self._user_site.refresh()
        spec: Any = PathFinder.find_spec(name, path) if name in _callbacks else None
        if spec and hasattr(spec.loader, "exec_module"):
            load = spec.loader.exec_module

            def load_and_call_back(module: object) -> None:
                load(module)
                _callbacks[name](module)

            spec.loader.exec_module = load_and_call_back
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Watcher())
