"""Sets a run's variables for the length of that run."""

from __future__ import annotations

import os
import sys
import time


class variables_set:  # noqa: N801 - it is used like a function, and contextlib is slow to import
    """Python reads some variables only once, so those are applied here too."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._replaced = {name: os.environ.get(name) for name in variables}
        self._paths = [os.path.abspath(path) for path in variables.get("PYTHONPATH", "").split(":") if path]

    def __enter__(self) -> None:
        os.environ.update(self._variables)
        sys.path[1:1] = self._paths
        self._apply()

    def __exit__(self, *_: object) -> None:
        for name, value in self._replaced.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        for path in self._paths:
            if path in sys.path:
                sys.path.remove(path)
        self._apply()

    def _apply(self) -> None:
        if "TZ" in self._variables:
            time.tzset()
        if "TMPDIR" in self._variables and "tempfile" in sys.modules:
            vars(sys.modules["tempfile"])["tempdir"] = None
