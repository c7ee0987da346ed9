"""Widens pandas's tables in cells. Its defaults suit a terminal, and hide columns from a reader who cannot scroll."""

from __future__ import annotations

import sys

from sandboxrun_kernel.imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Each option's default in pandas, and its value in a cell. A value that the code has chosen stays.
OPTIONS = {
    "display.max_columns": (0, 100),
    "display.width": (80, 10_000),
    "display.max_colwidth": (50, 200),
}
_in_cell = False
_replaced: dict[str, object] = {}


def widen() -> None:
    global _in_cell
    if not _in_cell:
        _in_cell = True
        after_import("pandas", _set_options)


def restore() -> None:
    global _in_cell
    _in_cell = False
    while _replaced and (pandas := sys.modules.get("pandas")):
        name, value = _replaced.popitem()
        if pandas.get_option(name) == OPTIONS[name][1]:
            pandas.set_option(name, value)


def _set_options(pandas: Any) -> None:
    # The module may be a file of the user's with that name.
    if not (_in_cell and hasattr(pandas, "set_option")):
        return
    for name, (default, wide) in OPTIONS.items():
        if (value := pandas.get_option(name)) == default:
            _replaced[name] = value
            pandas.set_option(name, wide)
